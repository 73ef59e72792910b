"""Use the types of neighbouring cells as a prior on a cell's type."""

import numpy as np
from scipy.spatial import KDTree

from genepanel.assay.shortlist import by_column
from genepanel.data.matrix import spans
from genepanel.data.reference import Positions

NEIGHBOURS = 10


def neighbour_log_odds(posterior: np.ndarray, profiles: np.ndarray, positions: Positions) -> np.ndarray:
    """What the neighbours add to the log odds of each cell's shortlisted `profiles`, which have this `posterior`.

    If no neighbour has a type, its log odds fall by at most about 1, and less if its cells are not clustered. So a
    cell with clear markers keeps its type in any location. Cells of different sections are never neighbours.
    """
    rows, neighbours = _find_neighbours(positions.places, positions.sections)
    width = int(profiles.max()) + 1
    of_all = by_column(posterior, profiles, width)
    shares = np.ravel(of_all.sum(0)) / len(posterior)
    around, blocks = np.zeros(posterior.shape, np.float32), list(spans(len(rows), 2 * width))
    together, placed = np.zeros((2, width))
    for span in blocks:
        own, listed = posterior[rows[span]], profiles[rows[span]]
        near = by_column(np.full(neighbours[span].shape, 1 / NEIGHBOURS, np.float32), neighbours[span], len(posterior))
        around[rows[span]] = found = np.take_along_axis((near @ of_all).toarray(), listed, 1)
        together += np.bincount(listed.ravel(), (own * found).ravel(), width)
        placed += np.bincount(listed.ravel(), own.ravel(), width)
    # How far each type has gone from an even scatter towards pure patches. A tenth of the way counts in full.
    clustering = np.clip(10 * (together / placed.clip(1e-9) - shares) / (1 - shares).clip(1e-9), 0, 1)
    for span in blocks:
        listed = profiles[rows[span]]
        share = shares[listed]
        around[rows[span]] = clustering[listed] * np.log((around[rows[span]] + share / 2 + 0.01) / (1.5 * share + 0.01))
    return around


def _find_neighbours(places: np.ndarray, sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that have neighbours, and the neighbours of each."""
    placed = np.flatnonzero(np.isfinite(places).all(1))
    placed = placed[np.argsort(sections[placed], kind="stable")]
    groups = [g for g in np.split(placed, np.flatnonzero(np.diff(sections[placed])) + 1) if len(g) > 2 * NEIGHBOURS]
    found = [np.zeros((0, NEIGHBOURS), np.int32)]
    for group in groups:
        tree = KDTree(places[group], balanced_tree=False)
        for span in spans(len(group), 8 * NEIGHBOURS):
            found.append(group[tree.query(tree.data[span], NEIGHBOURS + 1)[1][:, 1:]].astype(np.int32))
    return np.concatenate([placed[:0], *groups]), np.vstack(found)
