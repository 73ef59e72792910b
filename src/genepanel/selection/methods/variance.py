"""The genes of highest variance, measured before any scaling."""

from genepanel.runners import Tick
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest


class Variance(Selector):
    refits = True

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        return Ranking(highest(problem.variances, k))
