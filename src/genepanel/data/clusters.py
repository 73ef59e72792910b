"""Clusters that replace cell types when there are no labels, including types too rare for clustering to find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from genepanel.data.components import singular_vectors

DIMENSIONS = 30
INFORMATIVE_GENES = 1000
MOST_CELLS = 5000  # Ward's linkage is quadratic; the other cells join the nearest cluster

RARE_SHARE = 0.005  # of the reference's cells
FEWEST_CELLS, FEWEST_GENES, MOST_TYPES = 8, 2, 10
OWN_SHARE = 0.5  # of a gene's molecules, which must lie in the cells where it is on
TOGETHER = 0.5  # the Jaccard index of two genes' cells


def cluster_cells(values: Tensor, counts: Sequence[int], seed: int) -> list[np.ndarray]:
    """For each number of clusters, a cluster for each cell, counted from 0. Overwrites `values`, to spare memory.

    `values` has genes at unit variance, so the few markers of a rare type weigh as much as abundant genes do.
    """
    values.clamp_(-6, 6)
    values -= values.mean(0)
    shared = (values.T @ _leading_directions(values, 20)).square().sum(1)
    values = values[:, shared.topk(min(INFORMATIVE_GENES, len(shared))).indices.sort().values]
    directions = _leading_directions(values, DIMENSIONS)
    points = (directions * (values.T @ directions).norm(dim=0)).cpu().numpy()
    del values  # the linkage needs the memory
    rows = np.sort(np.random.default_rng(seed).permutation(len(points))[:MOST_CELLS])
    tree = linkage(points[rows], "ward")
    return [_refined(points, points[rows], fcluster(tree, count, "maxclust")) for count in counts]


def _refined(points: np.ndarray, members: np.ndarray, codes: np.ndarray) -> np.ndarray:
    for _ in range(5):  # k-means steps correct the early merges that Ward cannot undo
        centres = np.array([members[codes == code].mean(0) for code in np.unique(codes)])
        codes, members = (points @ centres.T - np.square(centres).sum(1) / 2).argmax(1), points
    return np.unique(codes, return_inverse=True)[1]


def _leading_directions(values: Tensor, count: int) -> Tensor:
    """The codebooks of format 1 runs without labels depend on these settings."""
    return singular_vectors(values, count, oversampling=count, iterations=6)[0]


@dataclass(frozen=True)
class RareTypes:
    codes: np.ndarray
    """For each cell, its rare type or -1."""
    markers: np.ndarray

    def added_to(self, clusters: np.ndarray) -> np.ndarray:
        """Add each rare type as a separate cluster."""
        return np.unique(np.where(self.codes < 0, clusters, clusters.max() + 1 + self.codes), return_inverse=True)[1]


def find_rare_types(values: sparse.csr_matrix, background: float, weights: np.ndarray) -> RareTypes:
    """`values` is cells × genes. A gene is on where it exceeds `background`."""
    on = values.multiply(values > background).tocsr()
    cells, within = on.getnnz(0), on.T @ weights
    rare = (on.sign().T @ weights <= RARE_SHARE * weights.sum()) & (within >= OWN_SHARE * (values.T @ weights))
    genes = np.flatnonzero(rare & (cells >= FEWEST_CELLS))
    codes, markers = np.full(len(weights), -1), [genes[:0]]
    if len(genes) < FEWEST_GENES:
        return RareTypes(codes, genes[:0])
    on, cells = on[:, genes].tocsc(), cells[genes]
    both = (on.sign().T @ on.sign()).tocoo()
    both.data = both.data >= TOGETHER * (cells[both.row] + cells[both.col] - both.data)
    both.eliminate_zeros()
    modules = connected_components(both, directed=False)[1]
    sizes = np.bincount(modules)
    brightness = np.bincount(modules, np.ravel(on.sum(0)) / cells) * (sizes >= FEWEST_GENES)
    for module in np.argsort(-brightness, kind="stable")[: min(MOST_TYPES, np.count_nonzero(brightness))]:
        members = (on[:, modules == module].getnnz(1) > sizes[module] / 2) & (codes < 0)
        if members.sum() >= FEWEST_CELLS:
            codes[members] = codes.max() + 1
            markers.append(genes[modules == module])
    return RareTypes(codes, np.concatenate(markers))
