"""Preprocessed expression that stays sparse.

Centring and batch correction shift every value, zeros too. They are kept as one row of offsets for
each group of cells, and applied to a block only when it is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from genepanel.readers.matrix import spans

DENSE_ENOUGH = 0.2  # above this share of stored values, a dense product is faster


@dataclass(frozen=True)
class Moments:
    """For each group of cells (rows) and each gene (columns)."""

    sizes: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    """Sums of squared deviations from `means`."""


@dataclass(frozen=True)
class Expression:
    """Cells by genes. Cell i is `stored[rows[i]] + offsets[groups[i]]`."""

    stored: sparse.csr_matrix
    rows: np.ndarray
    offsets: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, stored: sparse.csr_matrix) -> "Expression":
        cells, genes = stored.shape
        return cls(stored, np.arange(cells), np.zeros((1, genes), np.float32), np.zeros(cells, int))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.stored.shape[1]

    def __getitem__(self, cells: np.ndarray | slice) -> "Expression":
        return replace(self, rows=self.rows[cells], groups=self.groups[cells])

    def columns(self, genes: np.ndarray | list[int]) -> np.ndarray:
        dense = np.empty((len(self.rows), len(genes)), np.float32)
        if not len(genes):
            return dense
        offsets = self.offsets[:, genes]
        for span, block in self._sparse_blocks():
            dense[span] = block[:, genes].toarray() + offsets[self.groups[span]]
        return dense

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for span in spans(*self.shape):
            block = self.stored[self.rows[span]].toarray()
            block += self.offsets[self.groups[span]]
            yield span, block

    def times(self, right: np.ndarray) -> np.ndarray:
        """X @ right"""
        if self._is_dense():
            return np.vstack([block @ right for _, block in self.dense_blocks()])
        product = np.vstack([block @ right for _, block in self._sparse_blocks()])
        return product + (self.offsets @ right)[self.groups]

    def transposed_times(self, right: np.ndarray) -> np.ndarray:
        """Xᵀ @ right"""
        if self._is_dense():
            return np.sum([block.T @ right[span] for span, block in self.dense_blocks()], 0)
        product = self.offsets.T @ (_members(self.groups, len(self.offsets)) @ right)
        for span, block in self._sparse_blocks():
            product += block.T @ right[span]
        return product.astype(np.float32)

    def moments(self, codes: np.ndarray | None = None, count: int = 1, weights: np.ndarray | None = None) -> Moments:
        """By the group that `codes` gives each cell. Cells with a negative code are left out."""
        codes = np.zeros(len(self.rows), int) if codes is None else codes
        sums, squares = np.zeros((2, count, self.shape[1]))
        offsets = self.offsets.astype(np.float64)
        for span, stored in self._sparse_blocks():
            block, members = (
                stored.astype(np.float64),
                _members(codes[span], count, None if weights is None else weights[span]),
            )
            sums += (members @ block).toarray()
            # (stored + offset)² − offset², which is zero wherever nothing is stored
            groups = np.repeat(self.groups[span], np.diff(block.indptr)) if len(offsets) > 1 else 0
            block.data *= block.data + 2 * offsets[groups, block.indices]
            squares += (members @ block).toarray()
        shared = (_members(codes, count, weights) @ _members(self.groups, len(offsets)).T).toarray().astype(np.float64)
        sums += shared @ offsets
        squares += shared @ offsets**2
        sizes = shared.sum(1)
        means = sums / np.maximum(sizes, 1)[:, None]
        deviations = squares - sums * means
        # What is left at this size is rounding, and would make a constant gene seem to vary.
        floor = 1e-12 * (np.abs(squares) + shared @ offsets**2)
        return Moments(sizes, means, np.where(deviations > floor, deviations, 0))

    def variances(self) -> np.ndarray:
        return self.moments().squares[0] / len(self.rows)

    def shifted(self, shift: np.ndarray) -> "Expression":
        return replace(self, offsets=(self.offsets + shift).astype(np.float32))

    def _is_dense(self) -> bool:
        return np.diff(self.stored.indptr)[self.rows].mean() > DENSE_ENOUGH * self.shape[1]

    def _sparse_blocks(self) -> Iterator[tuple[slice, sparse.csr_matrix]]:
        values_each = np.diff(self.stored.indptr)[self.rows].sum() / max(len(self.rows), 1)
        return ((span, self.stored[self.rows[span]]) for span in spans(len(self.rows), values_each))


def _members(codes: np.ndarray, count: int, weights: np.ndarray | None = None) -> sparse.csr_matrix:
    """Groups by cells, with its weight, or 1, where the cell is in the group."""
    cells = np.flatnonzero(codes >= 0)
    return sparse.csr_matrix(
        (np.ones(len(cells), np.float32) if weights is None else weights[cells], (codes[cells], cells)),
        (count, len(codes)),
    )


def adjusted(stored: sparse.csr_matrix, groups: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> Expression:
    """`stored × scales[groups] + offsets[groups]`, for every cell."""
    values = stored.data.copy()
    for span in spans(stored.shape[0], stored.nnz / max(stored.shape[0], 1)):
        pointers = stored.indptr[span.start : span.stop + 1]
        inside = slice(pointers[0], pointers[-1])
        values[inside] *= scales[np.repeat(groups[span], np.diff(pointers)), stored.indices[inside]]
    scaled = sparse.csr_matrix((values, stored.indices, stored.indptr), stored.shape)
    return Expression(scaled, np.arange(stored.shape[0]), offsets.astype(np.float32), groups)
