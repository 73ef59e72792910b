"""Orthogonal principal feature selection (Cui and Dy 2008).

Take the gene most correlated with the first principal component, project it out of all, and repeat.
"""

import numpy as np
from pydantic import Field
from scipy.sparse.linalg import svds

from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest


class Pfs(Selector):
    refits = True

    max_cells: int = Field(default=5000, ge=10, description="Cells in the decompositions.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        data = Capped.of(problem, k, seed, self.max_cells)
        residual = data.values.astype(np.float32)
        floor = 1e-4 * np.linalg.norm(residual, axis=0) + 1e-20
        start = np.random.default_rng(seed).normal(size=min(residual.shape)).astype(np.float32)
        panel: list[int] = []
        for step in range(k):
            lengths = np.linalg.norm(residual, axis=0)
            live = lengths > floor
            component = svds(residual, 1, tol=1e-3, v0=start)[0][:, 0] if live.sum() > 1 else residual.sum(1)
            correlations = live * np.abs(component @ residual) / np.maximum(lengths, floor)
            correlations[panel] = np.nan
            panel += highest(correlations, 1)
            direction = residual[:, panel[-1]] / max(lengths[panel[-1]], floor[panel[-1]])
            residual -= np.outer(direction, direction @ residual)
            tick((step + 1) / k)
        return data.ranking(panel)
