"""Letting the cells around a cell sway its type."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from genepanel.data.matrix import spans

NEIGHBOURS = 10


def with_neighbours(log_odds: np.ndarray, places: np.ndarray, sections: np.ndarray, weight: float) -> np.ndarray:
    """Cells × types, changed in place. `places` may hold NaN, and cells of two sections are never neighbours.

    A type that no neighbour has loses at most a nat, and only as far as its cells do keep together. So a cell that
    shows its markers keeps its type wherever it lies.
    """
    rows, neighbours = _find_neighbours(places, sections)
    if not len(rows):
        return log_odds
    chances = softmax(log_odds, 1)
    shares, around = chances.mean(0), np.empty((len(rows), log_odds.shape[1]), np.float32)
    for span in spans(len(rows), NEIGHBOURS * len(shares)):
        around[span] = chances[neighbours[span]].mean(1)
    # How much of the way from an even scatter to pure patches each type has gone.
    own = np.einsum("ct,ct->t", chances[rows], around) / chances[rows].sum(0).clip(1e-9)
    clustering = np.clip(10 * (own - shares) / (1 - shares).clip(1e-9), 0, 1)
    around += shares / 2 + 0.01
    around /= 1.5 * shares + 0.01
    log_odds[rows] += (weight * clustering).astype(np.float32) * np.log(around, out=around)
    return log_odds


def _find_neighbours(places: np.ndarray, sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that have neighbours, and those of each."""
    placed = np.flatnonzero(np.isfinite(places).all(1))
    placed = placed[np.argsort(sections[placed], kind="stable")]
    groups = [g for g in np.split(placed, np.flatnonzero(np.diff(sections[placed])) + 1) if len(g) > 2 * NEIGHBOURS]
    found = [np.zeros((0, NEIGHBOURS), np.int32)]
    for group in groups:
        tree = KDTree(places[group])
        for span in spans(len(group), 8 * NEIGHBOURS):
            found.append(group[tree.query(tree.data[span], NEIGHBOURS + 1)[1][:, 1:]].astype(np.int32))
    return np.concatenate([placed[:0], *groups]), np.vstack(found)
