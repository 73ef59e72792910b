"""A few linear combinations of the genes that stand in for all of them in a sum of squared errors.

The first are the principal axes, along which most of what a panel predicts lies. Random combinations keep the squared
length of the rest in expectation (Johnson and Lindenstrauss 1984).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

RANDOM_COLUMNS = 128
MOST_EXACT = 512  # so few genes are kept as they are


@dataclass(frozen=True)
class Sketch:
    axes: np.ndarray
    """Genes × components."""

    @cached_property
    def columns(self) -> np.ndarray:
        """Genes × combinations. They are only a way to compute, and so take no seed."""
        if self._keeps_genes:
            return np.eye(len(self.axes), dtype=np.float32)
        signs = np.random.default_rng(0).integers(2, size=(len(self.axes), RANDOM_COLUMNS), dtype=np.int8)
        return np.hstack([self.axes, (2 * signs - 1) * np.float32(RANDOM_COLUMNS**-0.5)])

    @cached_property
    def of_axes(self) -> np.ndarray:
        """Components × combinations."""
        return self.axes.T @ self.columns

    def of_axes_without(self, genes: list[int]) -> np.ndarray:
        return self.of_axes - self.axes[genes].T @ self.columns[genes]

    def components(self, sketched: np.ndarray) -> np.ndarray:
        return sketched @ self.axes if self._keeps_genes else sketched[:, : self.exact]

    def coordinates_without(self, genes: list[int]) -> np.ndarray:
        """Turns the sketch of a row that lacks these genes into coordinates with about the same squared length.

        The first `exact` lie along what is left of the axes. The random combinations measure only the remainder.
        """
        change = np.eye(self.columns.shape[1])
        if (count := self.exact) < len(change):
            gram, overlaps = np.hsplit(self.of_axes_without(genes).astype(float), [count])
            inverse = np.linalg.inv(gram + 1e-4 * np.eye(count))  # a panel may hold nearly all of an axis
            change[:count] = np.hstack([np.linalg.cholesky((inverse + inverse.T) / 2), -inverse @ overlaps])
        return change.astype(np.float32)

    @property
    def exact(self) -> int:
        """How many of the combinations are not random."""
        return len(self.axes) if self._keeps_genes else self.axes.shape[1]

    @property
    def _keeps_genes(self) -> bool:
        return len(self.axes) <= MOST_EXACT
