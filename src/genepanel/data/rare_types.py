"""Types too rare for a clustering to find, known by genes that are on together and in hardly any other cell."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

RARE_SHARE = 0.005  # of the reference's cells
FEWEST_CELLS, FEWEST_GENES, MOST_TYPES = 8, 2, 20
TOGETHER = 0.5  # the Jaccard index of two genes' cells


@dataclass(frozen=True)
class RareTypes:
    codes: np.ndarray
    """For each cell, its rare type or -1."""
    markers: np.ndarray

    def added_to(self, clusters: np.ndarray) -> np.ndarray:
        """With each as a cluster of its own."""
        return np.unique(np.where(self.codes < 0, clusters, clusters.max() + 1 + self.codes), return_inverse=True)[1]


def find_rare_types(on: sparse.csr_matrix, weights: np.ndarray) -> RareTypes:
    """`on` is cells × genes: whether a gene is clearly expressed."""
    cells, shares = on.getnnz(0), on.T @ weights / weights.sum()
    genes = np.flatnonzero((cells >= FEWEST_CELLS) & (shares <= RARE_SHARE))
    codes, markers = np.full(len(weights), -1), [genes[:0]]
    if len(genes) < FEWEST_GENES:
        return RareTypes(codes, genes[:0])
    rare, cells = on[:, genes].astype(np.float32).tocsc(), cells[genes]
    both = (rare.T @ rare).tocoo()
    both.data = both.data >= TOGETHER * (cells[both.row] + cells[both.col] - both.data)
    both.eliminate_zeros()
    modules = connected_components(both, directed=False)[1]
    sizes = np.bincount(modules)
    for module in np.argsort(-sizes, kind="stable")[: min(MOST_TYPES, (sizes >= FEWEST_GENES).sum())]:
        members = (rare[:, modules == module].getnnz(1) > sizes[module] / 2) & (codes < 0)
        if members.sum() >= FEWEST_CELLS:
            codes[members] = codes.max() + 1
            markers.append(genes[modules == module])
    return RareTypes(codes, np.concatenate(markers))
