"""Autoencoder feature selection (Han, Wang, Zhang, Li and Xu 2018): equation 5 of the ELM paper."""

from pydantic import Field

from genepanel.runners import Tick
from genepanel.selection.methods.row_sparse import best_on_validation, row_norms
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest

GRID = (0.003, 0.03, 0.3)  # times the root of the number of genes, as the error is summed over them


class Aefs(Selector):
    labels = "on request"
    included = "regressed out"

    units: int = Field(default=100, ge=1, description="Hidden units. Kept below the number of candidates.")
    c: float | None = Field(default=None, gt=0, description="C. Default: the best of three on validation cells.")
    ridge: float = Field(default=1e-4, ge=0, description="λ, the weight decay.")
    steps: int = Field(default=400, ge=10, description="Training steps.")

    def needs_validation(self) -> bool:
        return self.c is None

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        penalties = [c * problem.cells.centred.shape[1] ** 0.5 for c in GRID] if self.c is None else [self.c]
        units = max(1, min(self.units, len(problem.candidates) - 1))
        targets = problem.targets / (problem.total_variance / problem.cells.centred.shape[1]) ** 0.5
        norms = row_norms(
            problem.standardised, targets, units, "sigmoid", penalties, self.ridge, self.steps, seed, tick
        )
        best = best_on_validation(problem, norms, seed)
        return Ranking(highest(norms[best], k), (f"aefs used C = {penalties[best]:.3g}.",))
