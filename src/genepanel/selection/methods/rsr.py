"""Regularised self-representation (Zhu, Zuo, Zhang, Hu and Shiu 2015).

Minimise ‖X − XW‖₂,₁ + C‖W‖₂,₁ by reweighted least squares, and rank genes by the norms of the rows of W.
"""

import numpy as np
from pydantic import Field
from scipy import linalg

from genepanel.runners import Tick, no_tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest

SHARE_OF_LARGEST_C = 0.25


class Rsr(Selector):
    refits = True

    c: float | None = Field(default=None, gt=0, description="C. Default: a quarter of the C that zeroes W.")
    iterations: int = Field(default=20, ge=1, description="Rounds of reweighting.")
    max_cells: int = Field(default=3000, ge=10, description="Cells in the regression.")
    max_genes: int = Field(default=600, ge=1, description="Candidates in the regression.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        data = Capped.of(problem, k, seed, self.max_cells, self.max_genes)
        values = data.standardised()
        directions = values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-8)
        c = self.c or SHARE_OF_LARGEST_C * float(np.linalg.norm(values.T @ directions, axis=1).max())
        weights = self_representation(values, c, self.iterations, tick)
        return data.ranking(highest(np.linalg.norm(weights, axis=1), k), f"rsr used C = {c:.3g}.")


def self_representation(values: np.ndarray, c: float, iterations: int, tick: Tick = no_tick) -> np.ndarray:
    errors, norms = np.linalg.norm(values, axis=1), np.ones(values.shape[1])
    for iteration in range(iterations):
        gram = values.T @ (values / errors.clip(1e-6)[:, None])
        weights = linalg.cho_solve(linalg.cho_factor(gram + np.diag(c / norms.clip(1e-8))), gram)
        errors, norms = np.linalg.norm(values - values @ weights, axis=1), np.linalg.norm(weights, axis=1)
        tick((iteration + 1) / iterations)
    return weights
