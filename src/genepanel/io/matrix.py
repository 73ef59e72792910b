"""Matrices of cells by genes that hand out rows on request, so that no file is densified whole."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from scipy import sparse

from genepanel.errors import GenepanelError

BLOCK_VALUES = 1 << 23


class Matrix(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        """These rows, given in rising order, as float32. Gaps are NaN."""


def as_csr(values: Any) -> sparse.csr_matrix:
    """One canonical form, so that every file format leads to the same arithmetic."""
    matrix = sparse.csr_matrix(values if sparse.issparse(values) else np.asarray(values, np.float32))
    matrix = matrix.astype(np.float32)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def spans(length: int, values_each: float) -> Iterator[slice]:
    """Cut an axis into blocks of bounded size."""
    step = max(1, int(BLOCK_VALUES / max(values_each, 1)))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


@dataclass(frozen=True)
class MemoryMatrix:
    values: Any
    """A NumPy array or a CSR or CSC matrix. It is never changed."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        if sparse.issparse(self.values):
            return as_csr(self.values[rows])
        return _stack([as_csr(self.values[rows[s]]) for s in spans(len(rows), self.shape[1])], self.shape[1])


Layout = Literal["csr", "csc", "dense", "dense by gene"]


@dataclass(frozen=True)
class StoredMatrix:
    """An array in an HDF5 file or a zarr store, streamed along the axis on which it is stored."""

    open: Callable[[Path], AbstractContextManager[Any]]
    path: Path
    key: str
    layout: Layout
    shape: tuple[int, int]

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        try:
            with self.open(self.path) as root:
                return self._take(root[self.key], rows)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise GenepanelError(f"{self.path} is damaged ({error}). Copy or export it again.") from error

    def _take(self, node: Any, rows: np.ndarray) -> sparse.csr_matrix:
        cells, genes = self.shape
        by_cell = self.layout in ("csr", "dense")
        length, width = (cells, genes) if by_cell else (genes, cells)
        pointers = node["indptr"][:].astype(np.int64) if self.layout in ("csr", "csc") else None
        blocks = []
        for span in spans(length, width if pointers is None else pointers[-1] / max(length, 1)):
            if by_cell:
                wanted = rows[np.searchsorted(rows, span.start) : np.searchsorted(rows, span.stop)]
                if len(wanted):
                    block = self._read(node, pointers, wanted[0], wanted[-1] + 1, width)
                    blocks.append(as_csr(block[wanted - wanted[0]]))
            else:
                blocks.append(as_csr(self._read(node, pointers, span.start, span.stop, width)[:, rows]))
        return _stack(blocks, genes) if by_cell else _stack(blocks, len(rows)).T.tocsr()

    def _read(self, node: Any, pointers: np.ndarray | None, start: int, stop: int, width: int) -> Any:
        if pointers is None:
            return node[int(start) : int(stop)]
        stored = slice(int(pointers[start]), int(pointers[stop]))
        values = node["data"][stored].astype(np.float32, copy=False)
        parts = values, node["indices"][stored], pointers[start : stop + 1] - stored.start
        block = sparse.csr_matrix(parts, shape=(stop - start, width))
        block.check_format()  # scipy would otherwise follow a damaged index out of bounds
        return block


@dataclass(frozen=True)
class ColumnSubset:
    matrix: Matrix
    columns: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], len(self.columns)

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        return self.matrix.take(rows)[:, self.columns].sorted_indices()


def _stack(blocks: list[sparse.csr_matrix], width: int) -> sparse.csr_matrix:
    return sparse.vstack(blocks, "csr") if blocks else sparse.csr_matrix((0, width), dtype=np.float32)


def peek(matrix: Matrix) -> sparse.csr_matrix:
    """A few runs of rows from across the matrix: enough to judge its values, and quick to read."""
    cells = matrix.shape[0]
    rows = (np.linspace(0, cells, 4, endpoint=False, dtype=int)[:, None] + np.arange(100)).ravel()
    return matrix.take(np.unique(rows[rows < cells]))
