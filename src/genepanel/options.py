"""Every option, defined once for the command line, the Python API and report.json."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from genepanel.errors import UsageError, suggestion

MOST_PANEL_GENES = 20_000
PAPER_TEST_FRACTION = 0.2
NONE = BY_CELL = "none"
LIST_OPTIONS = ("include", "exclude", "candidates", "prefer", "focus", "stock", "gene_sets")
"""Those that take gene lists. Each may be repeated, and its lists are joined."""

Values = Literal["counts", "linear", "log", "scaled"]
PanelSize = Annotated[int, Field(ge=1, le=MOST_PANEL_GENES)]
Recipe = Literal["fast", "paper"]
ChemistryName = Literal["merfish", "smfish", "hcr"]
GenesIn = Literal["rows", "columns"]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator(
        *("exclude_pattern", "type_weight", "set", "drop", "add", "labels", "target_type", "annotation", "pilot"),
        *("transcripts", "site_rule", "primers"),
        *LIST_OPTIONS,
        mode="before",
        check_fields=False,
    )
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        """From Python, one item or a dict is the natural way to give a repeatable option."""
        if isinstance(given, Mapping):
            return [f"{name}={value}" for name, value in given.items()]
        return [given] if isinstance(given, str | Path) else [] if given is None else given

    @field_serializer("labels", "pilot", *LIST_OPTIONS, check_fields=False)
    def _one_as_text(self, items: list[str] | list[Path]) -> list[str] | str | None:
        texts = [str(item) for item in items]
        return texts if len(texts) > 1 else next(iter(texts), None)


class NamingOptions(Options):
    """Naming genes"""

    annotation: list[Path] = Field(
        default=[], description="A GTF, GFF3 or gene table, for IDs, current symbols and aliases. Repeatable."
    )


class ReadOptions(NamingOptions):
    """Reading the data"""

    layer: str | None = Field(default=None, description="Matrix or assay to use. Default: counts if any.")
    genes_in: GenesIn | None = Field(
        default=None, description="Whether genes are rows or columns. Default: from the names."
    )
    values: Values | None = Field(default=None, description="The kind of values to use. Default: counts if any.")
    metadata: Path | None = Field(default=None, description="Table with a row for each cell or sample.")

    @property
    def columns(self) -> list[str]:
        """The metadata columns that the options name."""
        return []

    @property
    def withheld(self) -> float | None:
        """The share of cells in the test part of one split, or None for folds."""
        return None


class CellOptions(ReadOptions):
    """The measured cells"""

    cell_id: str | None = Field(default=None, description="Column that names the cells. Default: from the values.")
    coordinates: list[str] = Field(default=[], description="Columns as X,Y, a key of obsm, or none. Default: found.")
    sections: list[str] = Field(
        default=[], description="Column of tissue sections that have their own coordinates, or none. Default: found."
    )
    samples: str | None = Field(default=None, description="Column that says which sample a cell is from, or none.")

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *filter(None, (self.cell_id, *self.coordinates, *self.sections, self.samples))]

    @field_validator("coordinates", "sections", mode="before")
    @classmethod
    def _split_columns(cls, given: Any) -> list[str]:
        parts = [given] if isinstance(given, str) else given
        return [name.strip() for part in parts for name in str(part).split(",") if name.strip()]


class InputOptions(ReadOptions):
    """Types, batches and donors"""

    labels: list[str] = Field(default=[], description="Column that holds cell types. Repeat it for finer levels.")
    condition: str | None = Field(default=None, description="Column of a treatment or disease to detect in each type.")
    target_type: list[str] = Field(default=[], description="Design the panel only to find this type. Repeatable.")
    batch: str | None = Field(default=None, description="Column that holds batches, to correct with ComBat.")
    split_by: str | None = Field(
        default=None,
        description="Column of groups to hold out together in testing, or none. Default: 5 or more donors.",
    )

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *filter(None, (*self.labels, self.condition, self.batch, self.split_by))]

    @model_validator(mode="after")
    def _targets_are_types(self) -> "InputOptions":
        if self.target_type and not self.labels:
            raise ValueError("--target-type needs --labels")
        return self


class InspectOptions(InputOptions, CellOptions):
    """All that says how a reference or a measurement is read."""


class PrepareOptions(Options):
    """Preprocessing"""

    seed: int = Field(default=0, ge=0, description="Seed for all random choices.")
    test_fraction: float | None = Field(
        default=None, ge=0, le=0.8, description="Test on this share of cells, in one split. Default: cross-validation."
    )
    max_cells: int = Field(
        default=20_000, ge=100, description="Use a sample of this many cells. Over 1,000 types may need more."
    )
    normalise: bool | None = Field(default=None, description="Equalise library sizes. Default: for counts.")
    log: bool | None = Field(default=None, description="Take log1p. Default: for counts and linear values.")
    scale: bool = Field(default=False, description="Scale every gene to unit variance.")


class MachineOptions(Options):
    """Computing"""

    device: Literal["auto", "cpu", "cuda", "mps"] = Field(default="auto", description="auto uses CUDA if present.")
    threads: int | None = Field(default=None, ge=1, le=1024, description="CPU threads. Default: every core.")


class ReplaceOptions(MachineOptions, NamingOptions):
    """All that can change when genes of a run are replaced."""


class ReviseOptions(ReplaceOptions):
    """The revision"""

    drop: list[str] = Field(default=[], description="Genes to take out, or a file that lists them.")
    add: list[str] = Field(default=[], description="Genes to put in, or a file that lists them.")
    k: PanelSize | None = Field(default=None, description="Fill or trim the panel to this size. Default: neither.")
    budget: float | None = Field(default=None, gt=0, description="A new --budget. Default: that of the run.")
    min_markers: int | None = Field(default=None, ge=0, description="A new --min-markers. Default: that of the run.")
    ignore_missing: bool = Field(default=False, description="Add genes even if the reference lacks them.")


class DataOptions(PrepareOptions, InputOptions):
    """All that leads from a file to preprocessed cells."""

    @property
    def withheld(self) -> float | None:
        return self.test_fraction


class EvaluateOptions(MachineOptions, DataOptions):
    """Scoring"""

    recipe: Recipe = Field(default="fast", description="paper trains the RAEs and the evaluators as published.")
    in_situ: bool | None = Field(
        default=None,
        description="The reference was measured in situ, on your platform. Default: if it has coordinates.",
    )
    detection: float = Field(
        default=0.5,
        gt=0,
        le=1,
        description="Share of the counts that the platform will detect. 1 for an in situ reference.",
    )

    @property
    def withheld(self) -> float | None:
        return PAPER_TEST_FRACTION if self.test_fraction is None and self.recipe == "paper" else self.test_fraction


class ConstraintOptions(Options):
    """Constraints"""

    include: list[Path] = Field(
        default=[], description="Genes that must be in the panel. They count towards k. Repeatable."
    )
    stock: list[Path] = Field(
        default=[], description="A stock panel to add to. Its genes do not count towards k, and are not printed."
    )
    gene_sets: list[Path] = Field(
        default=[], description="Pathways or ligand-receptor pairs that must each have genes in the panel. Repeatable."
    )
    min_per_set: int = Field(
        default=1, ge=1, description="Minimum number of detectable genes from each of the --gene-sets."
    )
    exclude: list[Path] = Field(default=[], description="Genes that must not be in the panel. Repeatable.")
    exclude_pattern: list[str] = Field(default=[], description="Exclude by a pattern, such as 'HLA-*'. Repeatable.")
    candidates: list[Path] = Field(default=[], description="Choose only among these genes. Repeatable.")
    ignore_missing: bool = Field(default=False, description="Continue without listed genes that the data lacks.")
    keep_abundant: bool = Field(
        default=False, description="Allow genes that are excluded by default, such as ribosomal ones."
    )
    min_mean: float | None = Field(
        default=None, ge=0, description="Lower limit on a gene's mean count, in its highest type."
    )
    max_mean: float | None = Field(
        default=None, gt=0, description="Upper limit on a gene's mean count, in any cell type."
    )
    min_length: int | None = Field(
        default=None, gt=0, description="Minimum transcript length in bases. Needs --annotation."
    )
    budget: float | None = Field(
        default=None, gt=0, description="Upper limit on the panel's total counts per cell, in any cell type."
    )
    min_markers: int = Field(default=0, ge=0, description="Minimum number of markers for each type.")
    type_weight: list[str] = Field(default=[], description="TYPE=WEIGHT for a type that matters more. Repeatable.")
    prefer: list[Path] = Field(default=[], description="Genes to prefer when others are about as good. Repeatable.")
    focus: list[Path] = Field(default=[], description="Genes that the panel should predict well. Repeatable.")

    @property
    def largest_k(self) -> int:
        """How many genes the default rules must leave room for."""
        return 1

    @model_validator(mode="after")
    def _means_leave_room(self) -> "ConstraintOptions":
        if self.min_mean is not None and self.max_mean is not None and self.min_mean > self.max_mean:
            raise ValueError(f"--min-mean {self.min_mean:g} is above --max-mean {self.max_mean:g}")
        return self


CHOOSING_LISTS = ("include", "candidates", "prefer", "focus", "stock")
"""Those that bring genes into a panel, and would inflate its score if they were made from the scored cells."""
PLANNING_OPTIONS = ("budget", "min_markers", "type_weight", "prefer", "focus", "gene_sets")


class SearchOptions(ConstraintOptions, EvaluateOptions):
    """Choosing genes"""

    trials: int = Field(
        default=5, ge=1, le=1000, description="Repeats of the search, each tested on another part (fold) of the cells."
    )
    label_weight: float | None = Field(
        default=None, ge=0, description="Weight of cell types against expression. Default: 1 for forward-rae, else 0."
    )
    scheduler: str | None = Field(default=None, description="Address of a dask scheduler, or local.")
    max_candidates: int = Field(default=3000, ge=1, description="Choose among this many genes of highest variance.")
    set: list[str] = Field(
        default=[], description="A method's setting, as NAME=VALUE or METHOD.NAME=VALUE. Repeatable."
    )


class SiteOptions(Options):
    """Probe sites"""

    transcripts: list[Path] = Field(default=[], description="FASTA files of the species' transcripts: cDNA and ncRNA.")
    chemistry: ChemistryName | None = Field(
        default=None, description="The kind of probes, which sets the rules for a site."
    )
    min_probes: int | None = Field(
        default=None, ge=0, description="Minimum probes for a gene. Default: 48 (merfish), 25 (smfish), 10 pairs (hcr)."
    )
    site_rule: list[str] = Field(default=[], description="Change a rule, as in min_gc=40 or wanted=30. Repeatable.")

    @model_validator(mode="after")
    def _transcripts_have_a_chemistry(self) -> "SiteOptions":
        if (self.transcripts or self.chemistry or self.min_probes is not None or self.site_rule) and not (
            self.transcripts and self.chemistry
        ):
            raise ValueError("counting probe sites needs both --transcripts and --chemistry")
        return self


class SelectOptions(SiteOptions, SearchOptions):
    """Choosing genes"""

    k: PanelSize | Literal["auto"] = Field(description="Number of genes in the panel, or auto.")
    method: str = Field(default="forward-rae", description="The selection method. See `genepanel methods`.")
    pilot: list[Path] = Field(
        default=[],
        description="In situ counts of this tissue, to learn which genes work. Repeatable.",
    )

    @property
    def largest_k(self) -> int:
        return 1 if self.k == "auto" else self.k


class CodeOptions(Options):
    """Codewords and rounds"""

    bits: int | None = Field(default=None, ge=4, le=64, description="Codebook length. Default: the fewest that fit.")
    codebook: Path | None = Field(
        default=None, description="A codebook that was ordered earlier, whose genes keep their codewords."
    )
    channels: int | None = Field(
        default=None, ge=1, le=64, description="Colours in a round. Default: 3, or 2 for starfish."
    )
    channel_names: list[str] = Field(default=[], description="Your names of a round's channels, such as 488,546,647.")
    autofluorescent: str | None = Field(default=None, description="The channel that should get only bright genes.")

    @property
    def channel_count(self) -> int | None:
        return self.channels or len(self.channel_names) or None

    @field_validator("bit_names", "channel_names", "amplifiers", mode="before", check_fields=False)
    @classmethod
    def _split_at_commas(cls, given: Any) -> list[str]:
        parts = [given] if isinstance(given, str) else given
        return [name.strip() for part in parts for name in str(part).split(",") if name.strip()]

    @model_validator(mode="after")
    def _channels_agree(self) -> "CodeOptions":
        if self.channel_names and len(set(self.channel_names)) != self.channel_count:
            raise ValueError("--channel-names needs one distinct name for each of the --channels")
        if self.autofluorescent and self.autofluorescent not in self.channel_names:
            raise ValueError("--autofluorescent must be one of --channel-names")
        return self


class ProbeOptions(CodeOptions, SiteOptions, NamingOptions):
    """Oligos"""

    readouts: Path | None = Field(default=None, description="Your labelled readout probes, in the order of the bits.")
    primers: list[Path] = Field(default=[], description="A forward and a reverse primer, in one file or in two.")
    amplifiers: list[str] = Field(default=[], description="HCR: the amplifier of each channel. Default: B1,B2,B3.")
    only_new: bool = Field(default=False, description="Write only the oligos of genes that --codebook lacks.")
    labels: list[str] = Field(default=[], description="Column of --data that holds cell types.")

    @model_validator(mode="after")
    def _options_suit_the_chemistry(self) -> "ProbeOptions":
        if not self.chemistry:
            raise ValueError("probes needs --transcripts and --chemistry")
        if self.chemistry == "merfish" and not self.readouts:
            raise ValueError("--chemistry merfish needs your --readouts")
        for name, chemistries in {
            "bits": ["merfish"],
            "readouts": ["merfish", "smfish"],
            "amplifiers": ["hcr"],
            **{name: ["smfish", "hcr"] for name in ("channels", "channel_names")},
        }.items():
            if getattr(self, name) and self.chemistry not in chemistries:
                raise ValueError(f"{flag(name)} is for --chemistry {' or '.join(chemistries)}")
        if self.only_new and not self.codebook:
            raise ValueError("--only-new needs the codebook.csv or rounds.tsv of the earlier order, as --codebook")
        if self.primers and not self.readouts:
            raise ValueError("--primers needs --readouts, as only a library with readouts is amplified")
        return self


class ExportOptions(CodeOptions, DataOptions):
    """Exporting"""

    format: Literal["list", "xenium", "xenium-reference", "merscope", "cosmx", "merlin", "starfish", "rounds"] = Field(
        default="list", description="What to write."
    )
    candidates: list[Path] = Field(
        default=[], description="A vendor's list of genes with probes, for its names. Repeatable."
    )
    exclude: list[Path] = Field(
        default=[], description="Genes to leave out of an order, such as a stock panel. Repeatable."
    )
    ids: bool = Field(default=False, description="list: Ensembl IDs in place of symbols.")
    bit_names: list[str] = Field(default=[], description="merlin: your readoutName of each bit, with commas between.")
    ignore_missing: bool = Field(default=False, description="Keep genes that the data lacks, as if unexpressed.")

    @property
    def coded(self) -> bool:
        """Whether genes are given codewords or rounds."""
        return self.format in ("merlin", "starfish", "rounds")

    @model_validator(mode="after")
    def _options_suit_the_format(self) -> "ExportOptions":
        for name, formats in {
            "ids": ["list"],
            "bits": ["merlin", "starfish"],
            "bit_names": ["merlin"],
            "channel_names": ["rounds"],
            "codebook": ["merlin", "starfish", "rounds"],
            "channels": ["starfish", "rounds"],
        }.items():
            if getattr(self, name) and self.format not in formats:
                raise ValueError(f"{flag(name)} is for --format {' or '.join(formats)}")
        if len({"name", "id", *self.bit_names}) < len(self.bit_names) + 2:
            raise ValueError("--bit-names must differ from each other, and from name and id")
        return self


class ImputeOptions(MachineOptions, CellOptions):
    """Imputing"""

    seed: int = Field(default=0, ge=0, description="Seed of the sample of cells that detection is estimated from.")
    correct_efficiency: bool | None = Field(
        default=None, description="Correct for each gene's detection efficiency. Default: yes, for counts."
    )
    drop: list[str] = Field(default=[], description="A panel gene whose probe failed, to refit without. Repeatable.")


class AnnotateOptions(MachineOptions, CellOptions):
    """The reference"""

    labels: list[str] = Field(default=[], description="Column of the reference that holds cell types. Repeatable.")
    condition: str | None = Field(default=None, description="The reference's column of treatments, if it has one.")
    reference_layer: str | None = Field(default=None, description="The reference's matrix. Default: counts if any.")
    reference_metadata: Path | None = Field(default=None, description="Table with a row for each reference cell.")
    seed: int = Field(default=0, ge=0, description="Seed of the samples of cells that the fit uses.")


Experiment = Literal["simulated", "linear-models", "elimination", "spread", "error-curve"]


class CompareOptions(SearchOptions):
    """Comparing"""

    k: list[PositiveInt] = Field(min_length=1, description="Panel sizes, such as 5,10,20.")
    method: list[str] = Field(default=["all"], min_length=1, description="Methods with commas between, or all.")
    random_panels: int = Field(default=10, ge=2, le=1000, description="Random panels of each size, as a baseline.")
    experiment: list[Experiment] = Field(
        default=[], description=f"Further experiments, or all: {', '.join(get_args(Experiment))}."
    )
    experiment_k: int | None = Field(default=None, description="The size for the experiments. Default: the middle one.")
    tasks: int = Field(default=250, ge=1, le=2000, description="Simulated tasks of each kind.")

    @property
    def largest_k(self) -> int:
        return max(self.k)

    @field_validator("k", "method", "experiment", mode="before")
    @classmethod
    def _split_at_commas(cls, given: Any, info: ValidationInfo) -> list[str]:
        parts = [given] if isinstance(given, str | int) else given
        items = list(dict.fromkeys(item for part in parts for item in str(part).replace(",", " ").split()))
        return list(get_args(Experiment)) if info.field_name == "experiment" and "all" in items else items

    @model_validator(mode="after")
    def _experiment_size_is_compared(self) -> "CompareOptions":
        if self.experiment_k is not None and self.experiment_k not in self.k:
            raise ValueError(f"--experiment-k {self.experiment_k} must be one of --k")
        return self


Model = TypeVar("Model", bound=BaseModel)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validated(model: type[Model], given: Mapping[str, Any], spell: Callable[[str], str] = flag) -> Model:
    """Build options from what a user gave, with an error in the user's terms."""
    try:
        return model(**given)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise UsageError(f"{first['ctx']['error']}.") from None
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise UsageError(f"{spell(name)} is unknown. {suggestion(name, model.model_fields)}") from None
        if first["type"] == "missing":
            raise UsageError(f"{spell(name)} is required.") from None
        shown = (
            first["input"] if isinstance(first["input"], str | int | float) else f"(a {type(first['input']).__name__})"
        )
        reason = first["msg"].replace("Input should", "it must")
        if (model, name) == (SelectOptions, "k"):
            reason = f"it must be auto, or a whole number from 1 to {MOST_PANEL_GENES:,}"
        raise UsageError(f"{spell(name)} {shown}: {reason}.") from None
