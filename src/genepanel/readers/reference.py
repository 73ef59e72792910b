"""What a reader returns, and what the rest of the program knows of the input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from genepanel.options import GenesIn, Values
from genepanel.readers.gene_records import UNKNOWN
from genepanel.readers.matrix import Matrix, transposed
from genepanel.readers.names import ENSEMBL
from genepanel.readers.nomenclature import Nomenclature

Slots = Callable[[], dict[str, dict[str, Any]]]
"""Reads what a file holds about its cells beyond their table: `obsm`, `obsp` and `uns`, where it has them."""


@dataclass(frozen=True)
class Layer:
    """One of a file's matrices, as samples × features, with both as the file describes them."""

    format: str
    name: str
    """With the assay, modality or table in front, as in RNA/counts, if the file can hold several."""
    matrix: Matrix
    features: pd.DataFrame
    samples: pd.DataFrame
    """Indexed by sample name, or by a RangeIndex where the file names none."""
    genes_in: GenesIn = "columns"
    """Where the features lie in the file."""
    declared: bool = True
    """Whether the format says which axis is the genes, as a plain table does not."""
    slots: Slots = dict

    def turned(self) -> "Layer":
        """With the samples and the features exchanged."""
        axes = {"features": self.samples, "samples": self.features}
        genes_in: GenesIn = "rows" if self.genes_in == "columns" else "columns"
        return replace(self, matrix=transposed(self.matrix), genes_in=genes_in, slots=dict, **axes)


@dataclass(frozen=True)
class Genes:
    names: np.ndarray
    """Symbols where the file gives them. They may repeat."""
    ids: np.ndarray
    """Empty text where the file gives none."""
    nomenclature: Nomenclature | None = None
    described: np.ndarray | None = None
    """Each one's record in the nomenclature."""

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, columns: np.ndarray) -> "Genes":
        described = None if self.described is None else self.described[columns]
        return Genes(self.names[columns], self.ids[columns], self.nomenclature, described)

    @property
    def records(self) -> np.ndarray:
        return np.full(len(self), UNKNOWN) if self.described is None else self.described

    @property
    def symbols(self) -> np.ndarray:
        """The current ones, where they are known."""
        return np.array([record.symbol or name for record, name in zip(self.records, self.names, strict=True)], object)

    def described_by(self, nomenclature: Nomenclature | None) -> "Genes":
        """A gene keeps its name, so that it can be found in the data. Only a bare ID gives way to a symbol."""
        if nomenclature is None:
            return self
        records = nomenclature.describe(list(self.names), list(self.ids))
        names, ids = self.names.copy(), self.ids.copy()
        for column, (name, record) in enumerate(zip(self.names, records, strict=True)):
            if ENSEMBL.fullmatch(name) and record.symbol:
                names[column], ids[column] = record.symbol, ids[column] or name
            ids[column] = ids[column] or record.id
        return Genes(names, ids, nomenclature, np.array(records, object))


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
    """Of joined references, the one that each sample came from."""
