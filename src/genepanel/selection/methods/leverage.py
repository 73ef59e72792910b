"""Leverage scores (Papailiopoulos, Kyrillidis and Boutsidis 2014): each gene's weight in the top subspace."""

from pydantic import Field

from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest


class Leverage(Selector):
    refits = True

    dimensions: int = Field(default=25, ge=1, description="Rank of the subspace.")
    max_cells: int = Field(default=5000, ge=10, description="Cells in the decomposition.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        data = Capped.of(problem, k, seed, self.max_cells)
        dimensions, notes = min(self.dimensions, len(data.rows) - 1), []
        if dimensions >= len(data.genes):  # in the full space every gene scores 1
            dimensions = max(1, len(data.genes) // 2)
        if dimensions < self.dimensions:
            notes.append(f"The data is small, so leverage used {dimensions} dimensions.")
        return data.ranking(highest((data.loadings(dimensions) ** 2).sum(1), k), *notes)
