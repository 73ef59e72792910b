"""Multi-cluster feature selection (Cai, Zhang and He 2010): sparse regressions on a spectral embedding."""

import warnings

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest


class Mcfs(Selector):
    refits = True
    nested = False

    neighbours: int = Field(default=5, ge=1, description="Neighbours of each cell in the 0-1 graph.")
    clusters: int = Field(default=10, ge=1, description="Dimensions of the spectral embedding.")
    max_cells: int = Field(default=3000, ge=10, description="Cells in the graph.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import Lars

        data = Capped.of(problem, k, seed, self.max_cells)
        embedding = spectral_embedding(data.graph(self.neighbours), min(self.clusters, len(data.rows) - 1))
        tick(0.5)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # it drops copied genes, and says so
            path = Lars(n_nonzero_coefs=k, precompute=False, fit_path=False)
            path.fit(data.values, embedding / embedding.std(0))
        tick(1)
        return data.ranking(highest(np.abs(np.atleast_2d(path.coef_)).max(0), k))


def spectral_embedding(graph: sparse.csr_matrix, dimensions: int) -> np.ndarray:
    """The solutions of Ly = λDy with the lowest λ, after the constant one."""
    root = np.sqrt(np.asarray(graph.sum(1)).ravel())
    # A graph in pieces has λ = 0 many times, so the constant is moved away and not skipped.
    affinity = graph.toarray() / np.outer(root, root) - 3 * np.outer(root, root) / (root @ root)
    return linalg.eigh(affinity, subset_by_index=(len(root) - dimensions, len(root) - 1))[1] / root[:, None]
