"""Use the types of neighbouring cells as a prior on a cell's type."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from genepanel.data.matrix import spans
from genepanel.data.reference import Positions

NEIGHBOURS = 10


def neighbour_log_odds(posterior: np.ndarray, positions: Positions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks: the rows of cells that have neighbours, and what the neighbours add to each type's log odds.

    If no neighbour has a type, its log odds fall by at most about 1, and less if its cells are not clustered. So a
    cell with clear markers keeps its type in any location. Cells of different sections are never neighbours.
    """
    rows, neighbours = _find_neighbours(positions.places, positions.sections)
    shares, blocks = posterior.mean(0, np.float64), list(spans(len(rows), NEIGHBOURS * posterior.shape[1]))
    together, placed = np.zeros((2, len(shares)))
    for span in blocks:
        together += (posterior[rows[span]] * posterior[neighbours[span]].mean(1, np.float32)).sum(0)
        placed += posterior[rows[span]].sum(0, np.float64)
    # How far each type has gone from an even scatter towards pure patches. A tenth of the way counts in full.
    own = together / placed.clip(1e-9)
    clustering = np.clip(10 * (own - shares) / (1 - shares).clip(1e-9), 0, 1)
    for span in blocks:
        around = posterior[neighbours[span]].mean(1, np.float32)
        yield rows[span], clustering * np.log((around + shares / 2 + 0.01) / (1.5 * shares + 0.01))


def _find_neighbours(places: np.ndarray, sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that have neighbours, and the neighbours of each."""
    placed = np.flatnonzero(np.isfinite(places).all(1))
    placed = placed[np.argsort(sections[placed], kind="stable")]
    groups = [g for g in np.split(placed, np.flatnonzero(np.diff(sections[placed])) + 1) if len(g) > 2 * NEIGHBOURS]
    found = [np.zeros((0, NEIGHBOURS), np.int32)]
    for group in groups:
        tree = KDTree(places[group])
        for span in spans(len(group), 8 * NEIGHBOURS):
            found.append(group[tree.query(tree.data[span], NEIGHBOURS + 1)[1][:, 1:]].astype(np.int32))
    return np.concatenate([placed[:0], *groups]), np.vstack(found)
