"""Unsupervised discriminative feature selection (Yang, Shen, Ma, Huang and Zhou 2011).

Minimise Tr(WᵀMW) + γ‖W‖₂,₁ with WᵀW = I, and rank genes by the norms of the rows of W.
"""

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest

ITERATIONS = 15


class Udfs(Selector):
    refits = True

    neighbours: int = Field(default=5, ge=1, description="Neighbours in each local set.")
    clusters: int = Field(default=10, ge=1, description="Columns of W.")
    gamma: float = Field(default=0.1, gt=0, description="γ, the weight of the row sparsity.")
    ridge: float = Field(default=1e-3, gt=0, description="λ, which makes the local scatter invertible.")
    max_cells: int = Field(default=5000, ge=10, description="Cells in the graph.")
    max_genes: int = Field(default=800, ge=1, description="Candidates in the eigenproblem.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        # With more genes than cells M has a null space, whose directions would win trivially.
        data = Capped.of(problem, k, seed, self.max_cells, min(self.max_genes, len(problem.cells) - 1))
        scatter = local_scatter(data.values, data.neighbours(self.neighbours), self.ridge)
        columns = min(self.clusters, max(1, len(scatter) // 2))
        reweighting = np.ones(len(scatter))
        for iteration in range(ITERATIONS):
            basis = linalg.eigh(scatter + self.gamma * np.diag(reweighting), subset_by_index=(0, columns - 1))[1]
            norms = np.linalg.norm(basis, axis=1)
            reweighting = 1 / (2 * norms.clip(1e-8))
            tick((iteration + 1) / ITERATIONS)
        return data.ranking(highest(np.where(data.standardised().any(0), norms, np.nan), k))


def local_scatter(values: np.ndarray, neighbours: sparse.csr_matrix, ridge: float) -> np.ndarray:
    """M = Xᵀ [Σᵢ Sᵢ H (X̃ᵢX̃ᵢᵀ + λI)⁻¹ H Sᵢᵀ] X, where set i is cell i with its neighbours."""
    cells = len(values)
    sets = np.column_stack([np.arange(cells), neighbours.indices.reshape(cells, -1)])
    size = sets.shape[1]
    centring = np.eye(size) - 1 / size
    grams = centring @ np.array([values[members] @ values[members].T for members in sets]) @ centring
    blocks = centring @ np.linalg.inv(grams + ridge * np.eye(size)) @ centring
    places = np.repeat(sets, size, 1).ravel(), np.tile(sets, size).ravel()
    return values.T @ (sparse.csr_matrix((blocks.ravel(), places), (cells, cells)) @ values)
