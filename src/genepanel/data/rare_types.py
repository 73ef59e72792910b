"""Types too rare for a clustering to find, known by genes that are on together and in hardly any other cell."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

RARE_SHARE = 0.005  # of the reference's cells
FEWEST_CELLS, FEWEST_GENES, MOST_TYPES = 8, 2, 10
OWN_SHARE = 0.5  # of a gene's molecules, which must lie in the cells where it is on
TOGETHER = 0.5  # the Jaccard index of two genes' cells


@dataclass(frozen=True)
class RareTypes:
    codes: np.ndarray
    """For each cell, its rare type or -1."""
    markers: np.ndarray

    def added_to(self, clusters: np.ndarray) -> np.ndarray:
        """With each as a cluster of its own."""
        return np.unique(np.where(self.codes < 0, clusters, clusters.max() + 1 + self.codes), return_inverse=True)[1]


def find_rare_types(values: sparse.csr_matrix, stray: float, weights: np.ndarray) -> RareTypes:
    """`values` is cells × genes. A gene is on where it passes `stray`."""
    on = values.multiply(values > stray).tocsr()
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
