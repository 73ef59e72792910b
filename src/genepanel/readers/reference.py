"""What a reader returns, and what the rest of the program knows of the input."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from genepanel.options import Values
from genepanel.readers.matrix import Matrix


@dataclass(frozen=True)
class StoredLayer:
    """One of a file's matrices, with its features as the file describes them."""

    name: str
    matrix: Matrix
    features: pd.DataFrame


@dataclass(frozen=True)
class Contents:
    format: str
    layers: list[StoredLayer]
    samples: pd.DataFrame
    """Indexed by sample name, or by a RangeIndex where the file names none."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Genes:
    names: np.ndarray
    """Symbols where the file gives them. They may repeat."""
    ids: np.ndarray
    """Empty text where the file gives none."""

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, columns: np.ndarray) -> "Genes":
        return Genes(self.names[columns], self.ids[columns])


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
    files: np.ndarray | None = None
    """Of joined references, the one that each sample came from."""
