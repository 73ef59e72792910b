"""Each type's top genes against the rest, taken in turn, as in a typical marker list."""

from genepanel.runners import Tick
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector
from genepanel.selection.top_markers import top_markers


class Markers(Selector):
    labels = "required"
    refits = True

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        return Ranking(top_markers(problem.cells, problem.candidates, k))
