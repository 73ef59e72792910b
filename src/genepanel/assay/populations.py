"""Groups of cells that the reference has no type for. Shapes: N cells, K clusters, T profiles, G genes.

One cell is too noisy to judge, so the tissue is first cut into small clusters.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import kmeans2

from genepanel.assay.likelihood import as_shares
from genepanel.assay.profiles import MOST_GENES
from genepanel.assay.settings import Regime, Settings

CELLS_PER_CLUSTER, MOST_CLUSTERS, DIMENSIONS = 25, 200, 50
FEWEST_CELLS = 10
SAME_POPULATION = 0.6  # the cosine of two clusters' marker patterns


@dataclass(frozen=True)
class Clusters:
    genes: np.ndarray
    """A mask of the genes used for clustering."""
    mean: np.ndarray
    axes: np.ndarray
    """Projects the square roots of the genes' shares into the space of the centres."""
    centres: np.ndarray

    @classmethod
    def fit(cls, counts: np.ndarray, seed: int) -> "Clusters":
        roots = np.sqrt(as_shares(counts))
        # By the tissue's own variable genes, since the reference does not know the markers of a type that it lacks.
        excess = roots.var(0) * (counts.var(0) / counts.mean(0).clip(1e-9) - 1)
        genes = np.isin(np.arange(counts.shape[1]), np.argsort(-excess, kind="stable")[:MOST_GENES])
        mean, spread = roots.mean(0)[genes], roots.std(0)[genes]
        scales = 1 / (spread + spread.mean() / 2 + 1e-9)
        scaled = (roots.compress(genes, 1) - mean) * scales
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -DIMENSIONS:]
        points = _unit(scaled @ axes)
        count = int(np.clip(len(counts) // CELLS_PER_CLUSTER, 1, min(MOST_CLUSTERS, 2 * genes.sum())))
        with warnings.catch_warnings(action="ignore"):  # of clusters that end up empty
            centres, _ = kmeans2(points, points[_spread_out(points, count, seed)], 10, minit="matrix")
        return cls(genes, mean, scales[:, None] * axes, centres)

    def assign(self, counts: np.ndarray) -> np.ndarray:
        roots = np.sqrt(counts if self.genes.all() else counts.compress(self.genes, 1))
        sizes = np.sqrt(counts.sum(1, keepdims=True)).clip(1e-15)
        closeness = _unit(roots @ self.axes / sizes - self.mean @ self.axes) @ self.centres.T
        closeness -= np.square(self.centres).sum(1) / 2
        return closeness.argmax(1)


def find_populations(
    codes: np.ndarray, counts: np.ndarray, foreseen: np.ndarray, means: np.ndarray, regime: Regime, settings: Settings
) -> np.ndarray:
    """For each cluster, the population that it belongs to, or -1 if it matches a type.

    `codes` gives each cell its cluster, `foreseen` is the shares that its types predict, and `means` is T × G.
    """
    present, places, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    totals = counts.sum(1)
    weights = totals / (totals + np.median(totals))
    members = sparse.csr_matrix((weights, (places, np.arange(len(places)))))
    found, foreseen = as_shares(members @ as_shares(counts)), as_shares(members @ foreseen)

    reference = means / np.sqrt(means.sum(1, keepdims=True)).clip(1e-9)
    patterns = _marker_patterns(found, settings.tissue_dimness, settings)
    matches = (patterns @ _marker_patterns(reference, settings.reference_dimness, settings).T).max(1)
    # Relative to the typical cell, because all matches are poorer on a distant platform.
    unmatched = matches < np.median(matches[places]) - settings.poor_match
    # The cosine ignores size, so a cluster must also differ from its type by more than noise and by a real amount.
    noise = (found > 0).sum(1) / (8 * np.bincount(places, totals))
    hellinger = np.square(np.sqrt(found) - np.sqrt(foreseen)).sum(1) / 2
    new = np.flatnonzero(unmatched & (hellinger - noise > regime.least_difference) & (sizes >= FEWEST_CELLS))

    populations = np.full(codes.max() + 1, -1)
    if len(new) > 1:
        tree = linkage(patterns[new] + 1e-9, "average", "cosine")
        populations[present[new]] = fcluster(tree, 1 - SAME_POPULATION, "distance") - 1
    elif len(new):
        populations[present[new]] = 0
    return populations


def _marker_patterns(levels: np.ndarray, dimness: float, settings: Settings) -> np.ndarray:
    """Each row's raised genes as a unit vector. Scaling a gene by its own peak removes its efficiency."""
    peaks = levels.max(0)
    raised = (levels - np.quantile(levels, settings.pattern_floor, axis=0)).clip(0)
    return _unit((raised / (peaks + dimness * np.median(peaks) + 1e-12)) ** settings.pattern_power)


def _spread_out(points: np.ndarray, count: int, seed: int) -> list[int]:
    """The initial centres of k-means++. SciPy's version takes time quadratic in their number."""
    random = np.random.default_rng(seed)
    chosen, distances = [int(random.integers(len(points)))], np.full(len(points), 4.0)
    while len(chosen) < count:
        distances = np.minimum(distances, (2 - 2 * (points @ points[chosen[-1]])).clip(1e-9))
        running = distances.cumsum()
        chosen.append(int(running.searchsorted(random.random() * running[-1])))
    return chosen


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
