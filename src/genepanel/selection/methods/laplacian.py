"""The Laplacian score (He, Cai and Niyogi 2005): genes that vary least between neighbouring cells."""

import numpy as np
from pydantic import Field

from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest


class Laplacian(Selector):
    refits = True

    neighbours: int = Field(default=5, ge=1, description="Neighbours of each cell in the 0-1 graph.")
    max_cells: int = Field(default=5000, ge=10, description="Cells in the graph.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        data = Capped.of(problem, k, seed, self.max_cells)
        graph = data.graph(self.neighbours)
        degrees = np.asarray(graph.sum(1)).ravel()
        genes = data.values - degrees @ data.values / degrees.sum()
        spread = degrees @ genes**2
        # fᵀLf / fᵀDf = 1 − fᵀSf / fᵀDf, so the lowest score is the highest ratio.
        smoothness = (genes * (graph @ genes)).sum(0) / np.where(spread > 1e-10 * spread.max(), spread, np.nan)
        return data.ranking(highest(smoothness, k))
