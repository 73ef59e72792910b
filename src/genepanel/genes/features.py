"""The genes of a data set: their names, IDs and annotation."""

from dataclasses import dataclass

import numpy as np

from genepanel.genes.names import ENSEMBL
from genepanel.genes.nomenclature import Nomenclature
from genepanel.genes.records import UNKNOWN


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
        """A gene keeps its name, so that it can be found in the data. Only a bare ID is replaced by a symbol."""
        if nomenclature is None:
            return self
        records = nomenclature.describe(list(self.names), list(self.ids))
        names, ids = self.names.copy(), self.ids.copy()
        for column, (name, record) in enumerate(zip(self.names, records, strict=True)):
            if ENSEMBL.fullmatch(name) and record.symbol:
                names[column], ids[column] = record.symbol, ids[column] or name
            ids[column] = ids[column] or record.id
        return Genes(names, ids, nomenclature, np.array(records, object))
