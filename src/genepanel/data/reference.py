"""A data set as it was read: its matrix, its genes, and its table of cells."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from genepanel.data.matrix import Matrix
from genepanel.errors import GenepanelError, suggestion
from genepanel.genes.features import Genes
from genepanel.options import Values

# Whole names, so that donor_age and patient_group are not read as donors.
DONOR = re.compile(
    r"(characteristics|external|orig(inal)?|unique|source|sample)?"
    r"(donor|subj(ect)?|patient|participant|ind(iv(idual)?)?|volunteer|animal|mouse|mice|rat|fish|monkey|embryo)s?"
    r"(id(ent(ifier)?)?|uuid|name|label|num(ber)?|no|nr|code|ch1)*"
)

CONTROLS = ("blanks", "control probes")
"""The kinds of feature that show the background of an in situ measurement."""

Slots = Callable[[], dict[str, dict[str, Any]]]
"""Reads what a file holds about its cells beyond their table: `obsm`, `obsp` and `uns`, where it has them."""


@dataclass(frozen=True)
class Features:
    """Every feature of a matrix, before those that are not genes were left out."""

    matrix: Matrix
    genes: Genes
    kinds: np.ndarray
    """For each feature, what it is if it is not a gene, such as "blanks". Empty text for a gene."""


@dataclass(frozen=True)
class Reference:
    name: str
    format: str
    layer: str
    reason: str
    """Why this matrix was chosen."""
    values: Values
    matrix: Matrix
    genes: Genes
    samples: pd.DataFrame
    dropped: dict[str, int] = field(default_factory=dict)
    """How many features of each kind were left out as not being genes."""
    partial: bool = False
    """Whether the values are only a part of each cell's counts."""
    slots: Slots = dict
    files: np.ndarray | None = None
    """For joined references, the reference that each cell came from."""
    log_base: float | None = None
    """The base of log values, if it can be detected."""
    features: Features | None = None
    """None for joined references."""


def column_key(name: str) -> str:
    """A header as it is compared with known ones: "Gene Symbol" is "genesymbol"."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_donor_column(name: str) -> bool:
    return DONOR.fullmatch(column_key(name)) is not None


def find_column(reference: Reference, option: str, name: str) -> pd.Series:
    columns = [str(column) for column in reference.samples.columns]
    matches = [i for i, column in enumerate(columns) if column == name] or [
        i for i, column in enumerate(columns) if _words(column) == _words(name)
    ]
    if len(matches) > 1:
        raise GenepanelError(f"{option} {name} matches {len(matches)} columns of {reference.name}. Rename one.")
    if not matches:
        advice = suggestion(name, columns) if columns else "It has no cell metadata. Add it with --metadata."
        raise GenepanelError(f"{option} {name} is not a column of {reference.name}. {advice}")
    return reference.samples.iloc[:, matches[0]]


def _words(name: str) -> list[str]:
    return name.casefold().replace("_", " ").split()


@dataclass(frozen=True)
class Positions:
    places: np.ndarray
    """Cells × 2 or 3. NaN where unknown."""
    sections: np.ndarray
    section_columns: list[str]

    def __getitem__(self, cells: np.ndarray) -> "Positions":
        return Positions(self.places[cells], self.sections[cells], self.section_columns)
