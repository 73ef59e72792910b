"""Candidates drawn at random: what every other method must beat."""

import numpy as np

from genepanel.runners import Tick
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector


class Random(Selector):
    resamples = False
    refits = True  # a fresh draw, as the best of several would no longer be random

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        return Ranking(np.random.default_rng(seed).permutation(len(problem.candidates))[:k].tolist())
