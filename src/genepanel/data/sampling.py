"""Drawing a bounded sample from an atlas that keeps its rare types and all its batches.

Each part is sampled by itself, so test cells decide nothing about the training cells.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from genepanel.data.design import Design
from genepanel.data.folds import TEST, TRAIN, VALIDATION
from genepanel.data.groups import Groups
from genepanel.data.matrix import Matrix, Tile
from genepanel.messages import Progress
from genepanel.runners import SERIAL, Runner, Tick
from genepanel.seeds import derive_seed

PILOT_RUNS, PILOT_RUN = 200, 25
USUAL = 0.995  # the quantile of a gene's values that ordinary cells reach
STRIKING = 2.0  # times that, in any gene, marks a cell as unusual
FEWEST_ALIKE = 5  # unusual cells; fewer with the same gene are noise
SHARES = {"labels": 0.3, "batches": 0.1, "unusual": 0.15}  # of the sample; the rest is drawn evenly
FEWEST_OF_A_GROUP = 3
MANY_TYPES, FEWEST_OF_MANY = 1000, 10  # an equal share would leave each of so many types too few cells for the folds
ROOM = 1.2  # times what those types need, so that other cells are drawn too


@dataclass(frozen=True)
class Survey:
    """Statistics of every cell, from one pass over the matrix."""

    values: np.ndarray
    """The number of stored values."""
    infinite: np.ndarray
    unusual_gene: np.ndarray
    """The gene that it expresses furthest beyond ordinary cells, or -1."""
    fingerprint: str


def survey_cells(
    matrix: Matrix, genes: Sequence[str], parts: np.ndarray, seed: int, runner: Runner, progress: Progress
) -> Survey:
    cells = matrix.shape[0]
    values, infinite = np.zeros(cells, np.int64), np.zeros(cells, bool)
    checksums, best = np.zeros(cells, np.uint64), np.zeros(cells, np.uint64)
    runner, readers = runner if matrix.on_disk else SERIAL, matrix.tile_readers()
    bars = _bars(matrix, parts, seed)
    for _, (rows, found) in runner.map(
        _survey_tile, bars, readers, lambda share: progress("Scanning the cells", share)
    ):
        values[rows] += found[0]
        infinite[rows] |= found[1]
        checksums[rows] += found[2]
        best[rows] = np.maximum(best[rows], found[3])
    digest = hashlib.sha256("\n".join(genes).encode() + checksums.tobytes())
    return Survey(values, infinite, (best & np.uint64(0xFFFFFFFF)).astype(np.int64) - 1, digest.hexdigest())


def _bars(matrix: Matrix, parts: np.ndarray, seed: int) -> np.ndarray:
    """For each gene, the value above which a cell is unusual. From short runs of cells, which are quick to read."""
    train = np.flatnonzero(parts == TRAIN)
    starts = np.random.default_rng(derive_seed(seed, "pilot")).integers(len(train), size=PILOT_RUNS)
    pilot = matrix.take(train[np.unique((starts[:, None] + np.arange(PILOT_RUN)) % len(train))]).tocsc()
    above = max(1, round((1 - USUAL) * pilot.shape[0]))
    columns = np.split(np.nan_to_num(pilot.data), pilot.indptr[1:-1])
    usual = np.array([np.partition(column, -above)[-above] if len(column) >= above else 0 for column in columns])
    # The typical stored value stands for one count, whatever the scale.
    return (STRIKING * np.maximum(usual, np.nanmedian(np.abs(pilot.data)) if pilot.nnz else 1)).astype(np.float32)


def _survey_tile(bars: np.ndarray, read: Callable[[], Tile], tick: Tick) -> tuple[slice, tuple[np.ndarray, ...]]:
    """Whole-number sums and maxima, so that the order of the tiles cannot matter."""
    tile = read()
    block = tile.values.tocsr()
    if (tile.columns < 0).any():
        block = block[:, tile.columns >= 0]
    block.eliminate_zeros()
    genes = tile.columns[tile.columns >= 0].astype(np.uint32)[block.indices]
    values, cells = np.diff(block.indptr), block.shape[0]
    checksums, infinite, best = np.zeros(cells, np.uint64), np.zeros(cells, bool), np.zeros(cells, np.uint64)
    if block.nnz:
        mixed = block.data.view(np.uint32) ^ (genes * np.uint32(2654435761))
        checksums[values > 0] = np.add.reduceat(mixed, block.indptr[:-1][values > 0], dtype=np.uint64)
    infinite[np.searchsorted(block.indptr, np.flatnonzero(np.isinf(block.data)), "right") - 1] = True
    striking = np.flatnonzero(block.data > bars[genes])
    # Positive floats sort as their bits do, so one maximum finds the highest ratio and its gene.
    ratios = (block.data[striking] / bars[genes[striking]]).view(np.uint32).astype(np.uint64)
    np.maximum.at(
        best, np.searchsorted(block.indptr, striking, "right") - 1, ratios << np.uint64(32) | (genes[striking] + 1)
    )
    return tile.rows, (values, infinite, checksums, best)


def draw_sample(
    survey: Survey, parts: np.ndarray, design: Design, batches: Groups | None, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in ascending order, and how many cells each represents."""
    probabilities, states = np.zeros(len(parts)), design.states
    groupings = {"batches": batches.codes if batches else None, "labels": states.codes if states else None}
    needed = cells_for_many_types(design)
    size = max(size, round(ROOM * needed))
    each = needed / max(1, int(np.count_nonzero(states.sizes()))) if states else 0
    for part in (TRAIN, VALIDATION, TEST):
        rows = np.flatnonzero((parts == part) & (survey.values > 0))
        if not len(rows):
            continue
        unusual = survey.unusual_gene[rows]
        unusual[np.bincount(unusual + 1)[unusual + 1] < FEWEST_ALIKE] = -1
        groups = {name: codes[rows] for name, codes in groupings.items() if codes is not None} | {"unusual": unusual}
        share = np.mean(parts == part)
        fewest = {"batches": FEWEST_OF_A_GROUP, "labels": max(FEWEST_OF_A_GROUP, share * each), "unusual": 0}
        probability = _sampling_probabilities(groups, fewest, max(2, round(size * share)))
        # Systematic sampling along the groups gives each its share, to within one cell.
        random = np.random.default_rng(derive_seed(seed, "sample", part))
        order = np.lexsort([random.random(len(rows)), *reversed(groups.values())])
        drawn = order[np.diff(np.floor(probability[order].cumsum() + random.random()), prepend=0) > 0]
        probabilities[rows[drawn]] = probability[drawn]
    rows = np.flatnonzero(probabilities)
    return rows, 1 / probabilities[rows]


def cells_for_many_types(design: Design) -> int:
    """The cells that a large taxonomy needs in a sample, whatever size was asked for. 0 for a small one."""
    types = len(design.labels.names) if design.labels else 0
    return FEWEST_OF_MANY * types if types > MANY_TYPES else 0


def _sampling_probabilities(groups: dict[str, np.ndarray], fewest: dict[str, float], size: int) -> np.ndarray:
    """Each cell's sampling probability. Every group of a grouping gets an equal part of that grouping's share."""
    cells = len(groups["unusual"])
    claims, floor = np.full(cells, (1 - sum(SHARES[name] for name in groups)) / cells), np.zeros(cells)
    for name, codes in groups.items():
        sizes = np.bincount(codes + 1)
        each = (codes >= 0) / sizes[codes + 1]
        claims += SHARES[name] * each / max(1, np.count_nonzero(sizes[1:]))
        floor = np.maximum(floor, fewest[name] * each)
    scale = float(size)
    for _ in range(8):  # what a small group cannot use goes to the others
        probabilities = np.maximum(scale * claims, floor).clip(max=1)
        scale *= size / probabilities.sum()
    return probabilities
