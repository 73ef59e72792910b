"""U-FS-ELM (Kanouté et al.): rank genes by their weights α in an extreme learning machine.

With labels among the targets it is the supervised FS-ELM.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from genepanel.data.components import singular_vectors
from genepanel.models.elm import Elm
from genepanel.runners import Tick
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector

RIDGES = (1.0, 10.0, 100.0)
PAPER_GRID = tuple(10.0**power for power in range(-4, 5))
PAPER_ERROR_BOUND, PAPER_FOLDS = 0.1, 5
SEARCH_ITERATIONS, FULL_ITERATIONS = 10, 60
MOST_TARGETS = 100
MOST_STEPS, MOST_BISECTIONS = 40, 4


@dataclass(frozen=True)
class Solution:
    c: float
    alpha: np.ndarray
    earlier: tuple[np.ndarray, ...] = ()
    """The α on the way here. A gene at zero is ranked by how long it lasted."""

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.alpha))

    def at(self, machine: Elm, c: float, iterations: int) -> "Solution":
        return Solution(c, machine.fit(self.alpha, c, iterations), (*self.earlier, self.alpha))

    def ranked(self) -> list[int]:
        return np.lexsort([-alpha for alpha in (*self.earlier, self.alpha)]).tolist()


class UFsElm(Selector):
    labels = "on request"
    included = "regressed out"
    nested = False

    units: int = Field(default=400, ge=1, le=10_000, description="Hidden units.")
    c: float | None = Field(default=None, gt=0, description="C. Default: the value that leaves k genes above zero.")
    ridge: float | None = Field(default=None, gt=0, description="λ. Default: the best of 1, 10, 100 on validation.")
    cross_validate: bool = Field(default=False, description="Choose C and λ on the paper's 5-fold grid. Slow.")

    @model_validator(mode="after")
    def _leave_something_to_choose(self) -> "UFsElm":
        if self.cross_validate and self.c is not None and self.ridge is not None:
            raise ValueError("cross_validate has nothing to choose when c and ridge are both set")
        return self

    def needs_validation(self) -> bool:
        return True

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        targets, held_targets = _own_targets(problem, seed)
        machine = Elm.draw(problem.standardised, targets, self.units, self.ridge or RIDGES[0], seed)
        c, ridges = self.c, RIDGES if self.ridge is None else (self.ridge,)
        if self.cross_validate:
            c, ridge = self._cross_validate(machine, len(problem.candidates), seed, tick)
            ridges = (ridge,)
        start = Solution(_first_c(machine), machine.start())
        if c is None:
            start = _thin_out(machine, start, 3 * k)  # the costly part, which every λ shares
        fits = []
        for index, ridge in enumerate(ridges):
            machine = replace(machine, ridge=ridge)
            solution = _search_c(machine, start, k) if c is None else _fit_at(machine, start, c)
            top = np.isin(np.arange(len(solution.alpha)), solution.ranked()[:k])
            fits.append(
                (machine.mean_squared_error(solution.alpha * top, problem.held_out[0], held_targets), ridge, solution)
            )
            tick((index + 1) / len(ridges))
        _, ridge, solution = min(fits, key=lambda fit: fit[0])
        note = f"u-fs-elm used C = {solution.c:.3g} and λ = {ridge:g}, which left {solution.size} genes above zero."
        if solution.size < k:
            note += " The other genes are those that reached zero last. A lower C would keep more."
        return Ranking(solution.ranked()[:k], (note,))

    def _cross_validate(self, machine: Elm, genes: int, seed: int, tick: Tick) -> tuple[float, float]:
        """Equation 12, read as: the largest C whose error is under the bound, or else the lowest error."""
        penalties = PAPER_GRID if self.c is None else (self.c,)
        ridges = PAPER_GRID if self.ridge is None else (self.ridge,)
        folds = torch.from_numpy(np.random.default_rng(seed).permutation(len(machine.inputs)) % PAPER_FOLDS)
        errors = dict.fromkeys(((c, ridge) for c in penalties for ridge in ridges), 0.0)
        for fold in range(PAPER_FOLDS):
            inside, outside = folds != fold, folds == fold
            mean = machine.targets[inside].mean(0)
            for ridge in ridges:
                part = replace(
                    machine, inputs=machine.inputs[inside], targets=machine.targets[inside] - mean, ridge=ridge
                )
                alpha = part.start()
                for c in penalties:
                    alpha = part.fit(alpha, c, SEARCH_ITERATIONS)
                    error = part.mean_squared_error(alpha, machine.inputs[outside], machine.targets[outside] - mean)
                    errors[c, ridge] += error / PAPER_FOLDS
            tick((fold + 1) / (PAPER_FOLDS + 1))
        # Variance outside the components is never predicted, and counts as error.
        unreachable = max(0.0, genes - float(machine.targets.square().sum(1).mean()))
        passing = [pair for pair, error in errors.items() if (error + unreachable) / genes < PAPER_ERROR_BOUND]
        if passing:
            return min(passing, key=lambda pair: (-pair[0], errors[pair]))
        return min(errors, key=errors.__getitem__)


def _own_targets(problem: Problem, seed: int) -> tuple[Tensor, ...]:
    """Y = X at unit variance, for training and validation cells. Many genes are compressed first."""
    train, held_out = problem.standardised, problem.held_out[0]
    if train.shape[1] > MOST_TARGETS:
        axes = singular_vectors(train, MOST_TARGETS)[1]
        train, held_out = train @ axes, held_out @ axes
    labelled = (
        problem.with_labels(train, problem.cells, train),
        problem.with_labels(held_out, problem.held_out_cells, train),
    )
    return problem.beyond_included(*labelled)


def _first_c(machine: Elm) -> float:
    """The typical pull on an α at the start: a C of that size begins to zero genes, and no more."""
    return float(np.abs(machine.loss_and_gradient(machine.start())[1]).mean()) + 1e-9


def _fit_at(machine: Elm, solution: Solution, c: float) -> Solution:
    """Raise C in steps, since a leap can land on α = 0, which is a stationary point."""
    while solution.c * 4 < c:
        solution = solution.at(machine, solution.c * 4, SEARCH_ITERATIONS)
    return solution.at(machine, c, FULL_ITERATIONS)


def _thin_out(machine: Elm, solution: Solution, goal: int) -> Solution:
    """Raise C while more than `goal` genes would stay above zero."""
    factor = 3.0
    for _ in range(MOST_STEPS):
        if solution.size <= 1.5 * goal or factor < 1.1:
            break
        trial = solution.at(machine, solution.c * factor, SEARCH_ITERATIONS)
        solution, factor = (trial, factor) if trial.size >= goal else (solution, factor**0.5)
    return solution


def _search_c(machine: Elm, solution: Solution, k: int) -> Solution:
    """The sparsest solution found that still has k genes."""
    factor, overshoots = 3.0, 0
    for _ in range(MOST_STEPS):
        trial = solution.at(machine, solution.c * factor, SEARCH_ITERATIONS)
        if trial.size >= k:
            solution = trial
        elif not overshoots and not solution.earlier:
            solution = replace(solution, c=solution.c / 10)  # even the first C was too high
            continue
        else:
            factor, overshoots = factor**0.5, overshoots + 1
        if trial.size == k or overshoots > MOST_BISECTIONS:
            break
    return solution
