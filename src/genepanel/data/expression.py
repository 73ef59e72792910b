"""Preprocessed expression that stays sparse.

Centring and batch correction shift every value, zeros too. They are kept as one row of offsets for
each group of cells, and applied to a block only when it is used.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import sparse

from genepanel.data.matrix import PIECES, spans

DENSE_ENOUGH = 0.2  # above this share of stored values, a dense product is faster
MOST_HELD_TWICE = 40_000_000  # stored values
MOST_PRECISE = 1000  # groups. The moments of more are kept in float32, to halve their memory.
COLUMNS_AT_ONCE = 64  # of a product, so that they fit the processor's cache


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
    _shared: dict[bytes, list[tuple[slice, sparse.csr_matrix]]] = field(default_factory=dict, repr=False, compare=False)
    """Transposed blocks of `stored`, by their rows, for every view of it."""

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
        """Holds only its own cells."""
        blocks = [block[:, genes] for _, block in self._sparse_blocks(PIECES)]
        stored = sparse.vstack(blocks, "csr") if blocks else self.stored[:0, genes]
        return Expression(stored, np.arange(len(self.rows)), self.offsets[:, genes], self.groups, self._shifts[genes])

    def columns(self, genes: np.ndarray | list[int]) -> np.ndarray:
        dense = np.empty((len(self.rows), len(genes)), np.float32)
        if not len(genes):
            return dense
        offsets = (self.offsets[:, genes] + self._shifts[genes]).astype(np.float32)
        if by_gene := self._shared.get(self.rows.tobytes()):
            blocks = ((span, block[genes].T) for span, block in by_gene)
        else:
            blocks = ((span, block[:, genes]) for span, block in self._sparse_blocks(PIECES))
        for span, block in blocks:
            block.astype(np.float32, copy=False).toarray(out=dense[span])
            dense[span] += offsets[self.groups[span] if len(offsets) > 1 else 0]
        return dense

    def by_gene(self) -> "Expression":
        """The same values, also held gene by gene if there is room. That is quicker where columns are taken often."""
        self._transposed_blocks()
        return self

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for span in spans(*self.shape):
            block = self.stored[self.rows[span]].toarray()
            block += self.offsets[self.groups[span] if len(self.offsets) > 1 else 0] + self._shifts.astype(np.float32)
            yield span, block

    def times(self, right: np.ndarray) -> np.ndarray:
        """X @ right"""
        if self._is_dense():
            return np.vstack([block @ right for _, block in self.dense_blocks()])
        product = np.vstack([_product(block, right) for _, block in self._sparse_blocks(2)])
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
        for span, block in self._transposed_blocks():
            product += _product(block, right[span])
        return product.astype(np.float32, copy=False)

    def row_squares(self) -> np.ndarray:
        """Each cell's sum of squares."""
        offsets, totals = self.offsets + self._shifts.astype(np.float32), np.empty(len(self.rows))
        for span, block in self._sparse_blocks(PIECES):
            values = block.data.astype(np.float64)
            block.data = values * (values + 2 * _at(offsets, self.groups[span], block.indptr, block.indices))
            totals[span] = np.ravel(block.sum(1))
        return (totals + np.square(offsets, dtype=np.float64).sum(1)[self.groups]).clip(0)

    def moments(self, codes: np.ndarray | None = None, count: int = 1, weights: np.ndarray | None = None) -> Moments:
        """By the group that `codes` gives each cell. Cells with a negative code are left out."""
        codes = np.zeros(len(self.rows), int) if codes is None else codes
        weights = np.ones(len(codes)) if weights is None else weights
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], np.arange(count + 1))
        sizes = np.empty(count, np.float64 if count <= MOST_PRECISE else np.float32)
        means, squares = (np.empty((count, self.shape[1]), sizes.dtype) for _ in range(2))
        for span in spans(count, PIECES * self.shape[1]):
            rows = order[starts[span.start] : starts[span.stop]]
            found = self[rows]._sorted_moments(codes[rows] - span.start, span.stop - span.start, weights[rows])
            sizes[span], means[span], squares[span] = found.sizes, found.means, found.squares
        return Moments(sizes, means, squares)

    def _sorted_moments(self, codes: np.ndarray, count: int, weights: np.ndarray) -> Moments:
        sums, squares = self._stored_sums(codes, count, weights)
        floor = np.zeros_like(sums)
        shared = (_members(codes, count, weights) @ _members(self.groups, len(self.offsets)).T).toarray()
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

    def _stored_sums(self, codes: np.ndarray, count: int, weights: np.ndarray) -> np.ndarray:
        """Sums of the stored values, and of (stored + offset)² − offset², which is zero where nothing is stored."""
        sums, plain = np.zeros((2, count, self.shape[1])), (weights == 1).all()
        for span, block in self._sparse_blocks(PIECES):
            lengths, values = np.diff(block.indptr), block.data.astype(np.float64)
            weighted = values if plain else values * np.repeat(weights[span], lengths)
            factor = values
            if len(self.offsets) > 1:
                offsets = _at(self.offsets, self.groups[span], block.indptr, block.indices)
                factor = values + 2 * (offsets + self._shifts[block.indices])
            # A group's rows are joined into one, whose repeated entries add up.
            first, last = codes[span][[0, -1]]
            starts = block.indptr[np.searchsorted(codes[span], np.arange(first, last + 2))]
            for total, terms in zip(sums[:, first : last + 1], (weighted, weighted * factor), strict=True):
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

    def _transposed_blocks(self) -> Iterable[tuple[slice, sparse.csr_matrix]]:
        """Those of the latest two sets of cells are kept, unless they are too large to hold twice."""
        blocks = ((span, block.T.tocsr()) for span, block in self._sparse_blocks(2))
        if np.diff(self.stored.indptr)[self.rows].sum() > MOST_HELD_TWICE:
            return blocks
        if (kept := self._shared.get(key := self.rows.tobytes())) is None:
            for oldest in list(self._shared)[:-1]:
                self._shared.pop(oldest, None)
            kept = self._shared[key] = list(blocks)
        return kept

    def _is_dense(self) -> bool:
        return np.diff(self.stored.indptr)[self.rows].mean() > DENSE_ENOUGH * self.shape[1]

    def _sparse_blocks(self, pieces: int = 1) -> Iterator[tuple[slice, sparse.csr_matrix]]:
        values_each = np.diff(self.stored.indptr)[self.rows].sum() / max(len(self.rows), 1)
        return ((span, self.stored[self.rows[span]]) for span in spans(len(self.rows), pieces * values_each))


def _product(left: sparse.csr_matrix, right: np.ndarray) -> np.ndarray:
    """A weighted sum of rows is what torch's embedding bag does, four times faster than scipy's product."""
    columns, starts, values = map(
        torch.from_numpy, (left.indices, left.indptr, left.data.astype(np.float32, copy=False))
    )
    bags = (
        torch.nn.functional.embedding_bag(
            columns, rows.contiguous(), starts, mode="sum", per_sample_weights=values, include_last_offset=True
        )
        for rows in torch.from_numpy(right.astype(np.float32, copy=False)).split(COLUMNS_AT_ONCE, 1)
    )
    return torch.cat(list(bags), 1).numpy()


def _at(table: np.ndarray, groups: np.ndarray, pointers: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """For each stored value of some cells, the entry of its cell's group and its gene."""
    return table[0].take(genes) if len(table) == 1 else table[np.repeat(groups, np.diff(pointers)), genes]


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
    for span in spans(stored.shape[0], PIECES * stored.nnz / max(stored.shape[0], 1)):
        pointers = stored.indptr[span.start : span.stop + 1]
        inside = slice(pointers[0], pointers[-1])
        values[inside] *= _at(scales, groups[span], pointers, stored.indices[inside])
    scaled = sparse.csr_matrix((values, stored.indices, stored.indptr), stored.shape)
    return Expression(scaled, np.arange(stored.shape[0]), offsets.astype(np.float32, copy=False), groups)
