"""Preprocessed expression that stays sparse.

Centring and batch correction shift every value, zeros too. They are kept as one row of offsets for
each group of cells, and applied to a block only when it is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import sparse

from genepanel.data.matrix import spans

DENSE_ENOUGH = 0.2  # above this share of stored values, a dense product is faster
MOST_HELD_TWICE, FEW_GENES = 20_000_000, 500  # stored values, and columns that are quicker to take by gene


@dataclass(frozen=True)
class Moments:
    """For each group of cells (rows) and each gene (columns)."""

    sizes: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    """Sums of squared deviations from `means`."""


@dataclass(frozen=True)
class Expression:
    """Cells by genes. Cell i is `stored[rows[i]] + offsets[groups[i]] + shift`."""

    stored: sparse.csr_matrix
    rows: np.ndarray
    offsets: np.ndarray
    groups: np.ndarray
    shift: np.ndarray | float = 0.0
    """Kept separate from the offsets, which are large for many batches, so that all views can share the offsets."""
    _shared: dict[str, sparse.csr_matrix] = field(default_factory=dict, repr=False, compare=False)
    """What is derived from `stored`, for every view of it."""

    @classmethod
    def of(cls, stored: sparse.csr_matrix) -> "Expression":
        cells, genes = stored.shape
        return cls(stored, np.arange(cells), np.zeros((1, genes), np.float32), np.zeros(cells, int))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.stored.shape[1]

    def __getitem__(self, cells: np.ndarray | slice) -> "Expression":
        return replace(self, rows=self.rows[cells], groups=self.groups[cells])

    def of_genes(self, genes: np.ndarray) -> "Expression":
        return Expression(self.stored[:, genes], self.rows, self.offsets[:, genes], self.groups, self._shifts[genes])

    def columns(self, genes: np.ndarray | list[int]) -> np.ndarray:
        dense = np.empty((len(self.rows), len(genes)), np.float32)
        if not len(genes):
            return dense
        offsets = (self.offsets[:, genes] + self._shifts[genes]).astype(np.float32)
        if (
            len(genes) <= FEW_GENES
            and (self._is_most or "by gene" in self._shared)
            and (by_gene := self._by_gene()) is not None
        ):
            return np.add(by_gene[genes].toarray().T[self.rows], offsets[self.groups], out=dense)
        for span, block in self._sparse_blocks():
            block[:, genes].astype(np.float32, copy=False).toarray(out=dense[span])
            dense[span] += offsets[self.groups[span] if len(offsets) > 1 else 0]
        return dense

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for span in spans(*self.shape):
            block = self.stored[self.rows[span]].toarray()
            block += self.offsets[self.groups[span] if len(self.offsets) > 1 else 0] + self._shifts.astype(np.float32)
            yield span, block

    def times(self, right: np.ndarray) -> np.ndarray:
        """X @ right"""
        if self._is_dense():
            return np.vstack([block @ right for _, block in self.dense_blocks()])
        product = np.vstack([_product(block, right) for _, block in self._sparse_blocks()])
        return product + (self.offsets @ right + self._shifts.astype(np.float32) @ right)[self.groups]

    def transposed_times(self, right: np.ndarray) -> np.ndarray:
        """Xᵀ @ right"""
        if self._is_dense():
            return np.sum([block.T @ right[span] for span, block in self.dense_blocks()], 0)
        sums = _members(self.groups, len(self.offsets)) @ right
        if len(sums) == 1:
            product = (self.offsets + self._shifts.astype(np.float32)).T * sums
        else:
            product = self.offsets.T @ sums + np.outer(self._shifts.astype(np.float32), sums.sum(0))
        if self._is_most and (by_gene := self._by_gene()) is not None:
            product += _product(by_gene, _members(self.rows, by_gene.shape[1]) @ right)
            return product.astype(np.float32, copy=False)
        for span, block in self._sparse_blocks():
            product += _product(block.T.tocsr(), right[span])
        return product.astype(np.float32)

    def moments(self, codes: np.ndarray | None = None, count: int = 1, weights: np.ndarray | None = None) -> Moments:
        """By the group that `codes` gives each cell. Cells with a negative code are left out."""
        codes = np.zeros(len(self.rows), int) if codes is None else codes
        sums, squares = self._stored_sums(codes, count, weights)
        floor = np.zeros_like(sums)
        shared = (
            (_members(codes, count, weights) @ _members(self.groups, len(self.offsets)).T).toarray().astype(np.float64)
        )
        for span in spans(*self.offsets.shape):
            offsets = self.offsets[span].astype(np.float64) + self._shifts
            sums += shared[:, span] @ offsets
            floor += shared[:, span] @ offsets**2
        squares += floor
        sizes = shared.sum(1)
        means = sums / np.maximum(sizes, 1)[:, None]
        deviations = squares - sums * means
        # What is left at this size is rounding, and would make a constant gene seem to vary.
        floor = 1e-12 * (np.abs(squares) + floor)
        return Moments(sizes, means, np.where(deviations > floor, deviations, 0))

    def _stored_sums(self, codes: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
        """Sums of the stored values, and of (stored + offset)² − offset², which is zero where nothing is stored."""
        order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
        cells, sums = self[order], np.zeros((2, count, self.shape[1]))
        for span, block in cells._sparse_blocks():
            lengths, values = np.diff(block.indptr), block.data.astype(np.float64)
            weighted = factor = values
            if weights is not None and (weights != 1).any():
                weighted = values * np.repeat(weights[order[span]], lengths)
            if len(self.offsets) > 1:
                offsets = self.offsets[np.repeat(cells.groups[span], lengths), block.indices]
                factor = values + 2 * (offsets + self._shifts[block.indices])
            # A group's rows are joined into one, whose repeated entries add up.
            starts = block.indptr[np.searchsorted(codes[order[span]], np.arange(count + 1))]
            for total, terms in zip(sums, (weighted, weighted * factor), strict=True):
                total += sparse.csr_matrix((terms, block.indices, starts), total.shape).toarray()
        if len(self.offsets) == 1:
            sums[1] += 2 * (self.offsets[0] + self._shifts) * sums[0]
        return sums

    def variances(self) -> np.ndarray:
        return self.moments().squares[0] / len(self.rows)

    def shifted(self, shift: np.ndarray) -> "Expression":
        return replace(self, shift=self.shift + shift)

    @property
    def _shifts(self) -> np.ndarray:
        return np.broadcast_to(self.shift, self.shape[1])

    @property
    def _is_most(self) -> bool:
        return 2 * len(self.rows) > self.stored.shape[0]

    def _by_gene(self) -> sparse.csr_matrix | None:
        """`stored` transposed, unless it is too large to hold twice."""
        if "by gene" not in self._shared and self.stored.nnz <= MOST_HELD_TWICE:
            self._shared["by gene"] = self.stored.T.tocsr()
        return self._shared.get("by gene")

    def _is_dense(self) -> bool:
        return np.diff(self.stored.indptr)[self.rows].mean() > DENSE_ENOUGH * self.shape[1]

    def _sparse_blocks(self) -> Iterator[tuple[slice, sparse.csr_matrix]]:
        values_each = np.diff(self.stored.indptr)[self.rows].sum() / max(len(self.rows), 1)
        return ((span, self.stored[self.rows[span]]) for span in spans(len(self.rows), values_each))


def _product(left: sparse.csr_matrix, right: np.ndarray) -> np.ndarray:
    """A weighted sum of rows is what torch's embedding bag does, four times faster than scipy's product."""
    arrays = (
        left.indices,
        np.ascontiguousarray(right, np.float32),
        left.indptr,
        left.data.astype(np.float32, copy=False),
    )
    columns, rows, starts, values = map(torch.from_numpy, arrays)
    bags = torch.nn.functional.embedding_bag(
        columns, rows, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )
    return bags.numpy()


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
    return Expression(scaled, np.arange(stored.shape[0]), offsets.astype(np.float32, copy=False), groups)
