"""How well a panel tells cell types apart from what the assay will see."""

import numpy as np
import torch
from torch import Tensor

from genepanel.data.batches import correct_batches
from genepanel.data.components import leading_axes
from genepanel.data.expression import Expression, adjusted
from genepanel.feedback import Messages
from genepanel.models.logistic import Logistic
from genepanel.readers.columns import Groups
from genepanel.readers.matrix import as_csr
from genepanel.selection.problem import Problem

CELLS = 4000  # shared equally between the types, so only abundant types are thinned out
FEWEST_OF_A_TYPE = 150
SCREENED = 1200
RIDGE = 20.0  # firm, or a type with six cells would choose genes by its noise


class Discrimination:
    """Gains are falls in the cross-entropy of a classifier to which every type matters equally.

    Cells that the panel already gets right have no gradient, so the pairs still confused decide.
    """

    def __init__(self, problem: Problem, types: Groups, priorities: np.ndarray, seed: int) -> None:
        present = np.flatnonzero(types.sizes())
        rows = types.at_most(max(FEWEST_OF_A_TYPE, CELLS // len(present)), seed)
        sizes = types[rows].sizes()[present]
        self.cells = int(sizes.sum())
        shares = priorities[present] / priorities[present].sum()
        weights = problem.tensor(np.repeat(self.cells * shares / sizes, sizes).astype(np.float32))[:, None]
        truth = problem.tensor(np.repeat(np.eye(len(present), dtype=np.float32), sizes, 0))
        self.model = Logistic(truth, weights, min(RIDGE, max(2, self.cells / 50)))

        values = _as_assayed(problem, rows, seed)
        values -= weights.T @ values / self.cells
        self.inputs, given = values[:, : len(problem.candidates)], values[:, len(problem.candidates) :]
        if (width := problem.given.shape[1]) < given.shape[1]:
            given = given @ leading_axes(given, width, problem.seed)
        self.fixed = torch.cat([torch.ones_like(weights), given], 1)
        self.fixed_coefficients = self.fixed.new_zeros(self.fixed.shape[1], len(present))
        self.coefficients: dict[int, Tensor] = {}
        # Genes whose means hardly differ between types are not worth screening.
        sums = (truth * weights).T @ self.inputs
        between = (sums**2 / (weights.T @ truth).T).sum(0) / (weights.T @ self.inputs**2 + 1)[0]
        self.focus(between.topk(min(SCREENED + 2 * problem.k, len(between))).indices)

    def focus(self, genes: Tensor) -> None:
        """Screen only these candidates from now on."""
        self.screened, self.screened_inputs = genes, self.inputs[:, genes]
        self.screened_squares = self.screened_inputs.square()

    def screen(self, panel: list[int]) -> Tensor:
        """For every candidate, a score test of adding it."""
        features = torch.cat([self.fixed, self.inputs[:, panel]], 1)
        new = torch.zeros_like(self.fixed_coefficients[0])
        start = torch.vstack([self.fixed_coefficients, *(self.coefficients.get(gene, new) for gene in panel)])
        cold = not self.coefficients or any(gene not in self.coefficients for gene in panel)
        fitted = self.model.fit(features, start, 16 if cold else 6)
        self.fixed_coefficients = fitted[: self.fixed.shape[1]]
        self.coefficients.update(zip(panel, fitted[self.fixed.shape[1] :], strict=True))
        self.logits = features @ fitted

        chances = self.logits.softmax(1)
        residual, curvature = self.model.residual(chances), self.model.curvature(chances)
        gradient, moment = (torch.cat([residual, curvature], 1).T @ self.screened_inputs).T.chunk(2, 1)
        centre = moment / (curvature.sum(0) + 1e-3)
        hessian = ((curvature.T @ self.screened_squares).T - centre * moment).clamp_min(0) + self.model.ridge
        step = (gradient - centre * residual.sum(0)) / hessian
        gains = self.inputs.new_zeros(self.inputs.shape[1])
        # The quadratic overstates long steps, and counts a pair of types from both sides.
        gains[self.screened] = 0.35 * (step**2 * hessian / (1 + step.abs() / 3)).sum(1) / self.cells
        return gains

    def refit(self, rivals: list[int]) -> Tensor:
        """The gain of each rival over the panel last screened."""
        gains, coefficients = self.model.try_features(self.logits, self.inputs[:, rivals].T)
        self.coefficients.update(zip(rivals, coefficients, strict=True))
        return gains / self.cells


def _as_assayed(problem: Problem, rows: np.ndarray, seed: int) -> Tensor:
    """Candidates, then included genes: log counts with no library size, or values of a like spread."""
    cells, columns = problem.cells[rows], np.concatenate([problem.candidates, problem.included])
    if cells.counts is None:
        values = problem.tensor(cells.expression.columns(columns))
        return 0.7 * values / values.std(0).clamp_min(1e-4 * values.std() + 1e-12)
    logs = np.log1p(problem.assay.measure(cells.counts.columns(columns), columns, seed))
    if cells.batches:  # or a gene that marks a batch would mark the types that are common in it
        stored, train = as_csr(logs), np.ones(len(rows), bool)
        correction = correct_batches(Expression.of(stored), cells.batches, cells.labels, train, Messages())
        logs = adjusted(stored, *correction).columns(np.arange(len(columns)))
    return problem.tensor(logs)
