"""Every option, defined once for the command line, the Python API and report.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from genepanel.errors import UsageError, suggestion

Values = Literal["counts", "linear", "log", "scaled"]
Recipe = Literal["fast", "paper"]
GenesIn = Literal["rows", "columns"]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class InputOptions(Options):
    """Reading the data"""

    layer: str | None = Field(default=None, description="Matrix to use: X, raw or a layer. Default: counts if any.")
    genes_in: GenesIn | None = Field(default=None, description="Orientation of a table. Default: from its names.")
    values: Values | None = Field(default=None, description="What the values are. Default: judged from the values.")
    metadata: Path | None = Field(default=None, description="Table with a row for each cell or sample.")
    labels: str | None = Field(default=None, description="Column that holds cell types.")
    batch: str | None = Field(default=None, description="Column that holds batches, to correct with ComBat.")
    split_by: str | None = Field(default=None, description="Column whose groups (donors, say) are never split.")


class PrepareOptions(Options):
    """Preprocessing"""

    test_fraction: float = Field(default=0.2, ge=0, le=0.8, description="Share of cells kept for the final score.")
    normalise: bool | None = Field(default=None, description="Equalise library sizes. Default: for counts.")
    log: bool | None = Field(default=None, description="Take log1p. Default: for counts and linear values.")
    scale: bool = Field(default=False, description="Scale every gene to unit variance.")


class ComputeOptions(Options):
    """Computing"""

    seed: int = Field(default=0, ge=0, description="Seed of the split and of every random choice.")
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(default="auto", description="auto takes CUDA if present.")
    threads: int | None = Field(default=None, ge=1, le=1024, description="CPU threads. Default: every core.")


class DataOptions(ComputeOptions, PrepareOptions, InputOptions):
    """The options that mean the same in every command."""


class SearchOptions(Options):
    """Choosing genes"""

    trials: int = Field(default=5, ge=1, le=1000, description="Searches to run. Validation cells pick the best.")
    recipe: Recipe = Field(default="fast", description="paper trains the RAEs exactly as published.")
    label_weight: float | None = Field(
        default=None, ge=0, description="Weight of cell types against expression. Default: 1 for forward-rae, else 0."
    )
    max_candidates: int = Field(default=3000, ge=1, description="Choose among this many genes of highest variance.")


class SelectOptions(SearchOptions, DataOptions):
    """Choosing genes"""

    k: int = Field(ge=1, description="Number of genes in the panel.")
    method: str = Field(default="forward-rae", description="How to choose them; see docs/methods.md.")


Model = TypeVar("Model", bound=BaseModel)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validated(model: type[Model], given: Mapping[str, Any]) -> Model:
    """Build options from what a user gave, with an error in the user's terms."""
    try:
        return model(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise UsageError(f"{name} is not an option. {suggestion(name, model.model_fields)}") from None
        if first["type"] == "missing":
            raise UsageError(f"{flag(name)} is required.") from None
        reason = first["msg"].replace("Input should", "it must")
        raise UsageError(f"{flag(name)} {first['input']}: {reason}.") from None
