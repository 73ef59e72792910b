"""A confusion matrix that stays sparse, as most pairs of thousands of types are never confused."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Confusions:
    names: list[str]
    cells: sparse.csr_array
    """True types × predicted types."""

    @classmethod
    def of(cls, names: list[str], truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> "Confusions":
        """`predicted` is classifiers × cells, and the result is their mean."""
        places = np.tile(truth, len(predicted)), predicted.ravel()
        cells = sparse.csr_array((np.tile(weights, len(predicted)), places), (len(names), len(names)))
        return cls(names, cells / len(predicted))

    def rounded(self) -> "Confusions":
        return Confusions(self.names, self.cells.rint().astype(int))

    @property
    def mistakes(self) -> sparse.csr_array:
        """Without the diagonal."""
        wrong = sparse.csr_array(sparse.triu(self.cells, 1) + sparse.tril(self.cells, -1))
        wrong.eliminate_zeros()
        return wrong

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.cells.astype(np.float32).toarray(), self.names, self.names, copy=False)
