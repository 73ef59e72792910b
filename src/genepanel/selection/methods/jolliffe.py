"""Method B4 of Jolliffe (1972): for each leading component, the new gene with the largest loading."""

import numpy as np
from pydantic import Field

from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest


class Jolliffe(Selector):
    refits = True

    max_cells: int = Field(default=5000, ge=10, description="Cells in the decomposition.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        data = Capped.of(problem, k, seed, self.max_cells)
        panel: list[int] = []
        for loadings in np.abs(data.loadings(k)).T:
            loadings[panel] = np.nan
            panel += highest(loadings, 1)
        return data.ranking(panel)
