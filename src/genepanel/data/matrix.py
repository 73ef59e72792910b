"""Cells × genes matrices that return rows on request, so that no file is made dense all at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from genepanel.errors import GenepanelError

BLOCK_VALUES = 1 << 23
PIECES = 16  # of a block. Work on single values is quicker in pieces that fit the processor's cache.
FAR_APART = 100  # rows


class Tile(NamedTuple):
    """A block of a matrix, in whichever sparse form is cheapest to read."""

    rows: slice
    columns: np.ndarray
    """The gene of each column, or -1 for a feature that is not in use."""
    values: sparse.csr_matrix | sparse.csc_matrix


class Matrix(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        """These rows, given in ascending order, as float32. Missing values are NaN."""

    @property
    def on_disk(self) -> bool: ...

    def tile_readers(self) -> list[Callable[[], Tile]]:
        """Tiles that together read every value once. Tiles of a matrix on disk can be sent to another process."""


def as_csr(values: Any) -> sparse.csr_matrix:
    """One canonical form, so that every file format leads to the same arithmetic."""
    matrix = sparse.csr_matrix(values if sparse.issparse(values) else np.asarray(values, np.float32))
    matrix = matrix.astype(np.float32)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def gaps_by_row(values: sparse.csr_matrix) -> np.ndarray:
    return np.diff(np.searchsorted(np.flatnonzero(np.isnan(values.data)), values.indptr))


def spans(length: int, values_each: float) -> Iterator[slice]:
    """Cut an axis into blocks of bounded size."""
    step = max(1, int(BLOCK_VALUES / max(values_each, 1)))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


@dataclass(frozen=True)
class MemoryMatrix:
    values: Any
    """A NumPy array or a CSR or CSC matrix. It is never changed."""
    on_disk: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        if sparse.issparse(self.values):
            return as_csr(self.values[rows])
        return _stack([as_csr(self.values[rows[s]]) for s in spans(len(rows), self.shape[1])], self.shape[1])

    def tile_readers(self) -> list[Callable[[], Tile]]:
        cells, genes = self.shape
        values_each = self.values.nnz / max(cells, 1) if sparse.issparse(self.values) else genes
        return [partial(self._tile, span) for span in spans(cells, values_each)]

    def _tile(self, span: slice) -> Tile:
        return Tile(span, np.arange(self.shape[1]), as_csr(self.values[span]))


Layout = Literal["csr", "csc", "dense", "dense by gene"]


@dataclass(frozen=True)
class StoredMatrix:
    """An array in an HDF5 file or a zarr store, streamed along the axis on which it is stored."""

    open: Callable[[Path], AbstractContextManager[Any]]
    path: Path
    key: str
    layout: Layout
    shape: tuple[int, int]
    on_disk: bool = True

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        blocks = []
        with self._opened() as (read, pieces):
            for span in pieces:
                if not self.by_cell:
                    blocks.append(as_csr(read(span.start, span.stop)[:, rows]))
                    continue
                wanted = rows[np.searchsorted(rows, span.start) : np.searchsorted(rows, span.stop)]
                # Far-apart rows are read apart, so that a look at a few does not cost the whole file.
                for run in np.split(wanted, np.flatnonzero(np.diff(wanted) > FAR_APART) + 1):
                    if len(run):
                        blocks.append(as_csr(read(run[0], run[-1] + 1)[run - run[0]]))
        return _stack(blocks, self.shape[1]) if self.by_cell else _stack(blocks, len(rows)).T.tocsr()

    def tile_readers(self) -> list[Callable[[], Tile]]:
        anywhere = replace(self, path=self.path.absolute())
        with self._opened() as (_, pieces):
            return [partial(anywhere._tile, span) for span in pieces]

    def _tile(self, span: slice) -> Tile:
        with self._opened() as (read, _):
            block = read(span.start, span.stop)
        block = block if sparse.issparse(block) else as_csr(block)
        if self.by_cell:
            return Tile(span, np.arange(self.shape[1]), block)
        return Tile(slice(0, self.shape[0]), np.arange(span.start, span.stop), block.T)

    @property
    def by_cell(self) -> bool:
        return self.layout in ("csr", "dense")

    @contextmanager
    def _opened(self) -> Iterator[tuple[Callable[[int, int], Any], Iterator[slice]]]:
        """A reader of ranges of the stored axis, and that axis cut into blocks."""
        length, width = self.shape if self.by_cell else self.shape[::-1]
        try:
            with self.open(self.path) as root:
                node = root[self.key]
                if self.layout in ("csr", "csc"):
                    pointers = node["indptr"][:].astype(np.int64)
                    marks = np.searchsorted(pointers, np.arange(BLOCK_VALUES, pointers[-1], BLOCK_VALUES))
                    edges = np.unique([0, *marks, length]).tolist()
                    read = partial(_read_sparse, node["data"], node["indices"], pointers, width)
                    yield read, (slice(*edge) for edge in pairwise(edges))
                else:
                    yield (lambda start, stop: node[int(start) : int(stop)]), spans(length, width)
        except (OSError, ValueError, KeyError, IndexError, RuntimeError) as error:
            raise GenepanelError(f"{self.path} is damaged ({error}). Copy or export it again.") from error


def _read_sparse(data: Any, indices: Any, pointers: np.ndarray, width: int, start: int, stop: int) -> sparse.csr_matrix:
    stored = slice(int(pointers[start]), int(pointers[stop]))
    parts = data[stored].astype(np.float32, copy=False), indices[stored], pointers[start : stop + 1] - stored.start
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

    @property
    def on_disk(self) -> bool:
        return self.matrix.on_disk

    def tile_readers(self) -> list[Callable[[], Tile]]:
        position = np.full(self.matrix.shape[1] + 1, -1, np.int32)  # the last entry keeps -1 as it is
        position[self.columns] = np.arange(len(self.columns))
        return [partial(_renumbered, read, position) for read in self.matrix.tile_readers()]


def _renumbered(read: Callable[[], Tile], position: np.ndarray) -> Tile:
    tile = read()
    return tile._replace(columns=position[tile.columns])


def _lowered(read: Callable[[], Tile], start: int) -> Tile:
    tile = read()
    return tile._replace(rows=slice(start + tile.rows.start, start + tile.rows.stop))


@dataclass(frozen=True)
class RowStack:
    """Matrices with the same genes, one under another."""

    parts: Sequence[Matrix]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.shape[0] for part in self.parts), self.parts[0].shape[1]

    def take(self, rows: np.ndarray) -> sparse.csr_matrix:
        own = ((part, rows[(rows >= start) & (rows < start + part.shape[0])] - start) for start, part in self._placed())
        return _stack([part.take(wanted) for part, wanted in own if len(wanted)], self.shape[1])

    @property
    def on_disk(self) -> bool:
        return all(part.on_disk for part in self.parts)

    def tile_readers(self) -> list[Callable[[], Tile]]:
        return [partial(_lowered, read, start) for start, part in self._placed() for read in part.tile_readers()]

    def _placed(self) -> Iterator[tuple[int, Matrix]]:
        return zip(accumulate((part.shape[0] for part in self.parts), initial=0), self.parts, strict=False)


def transposed(matrix: Matrix) -> Matrix:
    """Transpose a matrix that a reader returned."""
    if isinstance(matrix, StoredMatrix):
        turned: dict[Layout, Layout] = {"csr": "csc", "csc": "csr", "dense": "dense by gene", "dense by gene": "dense"}
        return replace(matrix, layout=turned[matrix.layout], shape=(matrix.shape[1], matrix.shape[0]))
    assert isinstance(matrix, MemoryMatrix)
    return MemoryMatrix(matrix.values.T.tocsr() if sparse.issparse(matrix.values) else matrix.values.T)


def _stack(blocks: list[sparse.csr_matrix], width: int) -> sparse.csr_matrix:
    return sparse.vstack(blocks, "csr") if blocks else sparse.csr_matrix((0, width), dtype=np.float32)


def peek(matrix: Matrix, columns: np.ndarray) -> sparse.csr_matrix:
    """Enough of these columns to judge their values, and quick to read."""
    cells = matrix.shape[0]
    if isinstance(matrix, StoredMatrix) and not matrix.by_cell:  # any row would cost the whole file
        tiles = (read() for read in matrix.tile_readers())
        tile = next(tile for tile in tiles if np.isin(tile.columns, columns).any())
        return as_csr(tile.values[:, np.isin(tile.columns, columns)])
    rows = (np.linspace(0, cells, 10, endpoint=False, dtype=int)[:, None] + np.arange(50)).ravel()
    return matrix.take(np.unique(rows[rows < cells]))[:, columns]
