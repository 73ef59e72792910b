"""What each gene of a panel is worth, and how much of that a backup restores.

All of it follows from one linear fit. With u the part of a panel gene that the others do not explain,
dropping the gene loses ‖Yᵀu‖², and a candidate x then has the residual e + (uᵀx)u.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from genepanel.data.split import Cells
from genepanel.models.linalg import gram_of
from genepanel.selection.problem import Problem

RIDGE = 1e-3  # times the number of cells


@dataclass(frozen=True)
class Importance:
    """In shares of the variance of all genes. Labels count as further genes when they guide the choice."""

    loss_without: float
    swap_costs: list[float]
    """What stays lost with each backup in its place."""


def linear_gains(cells: Cells, panel: list[int]) -> np.ndarray:
    """The share of all variance that each gene adds, in a linear fit, to the genes ranked above it."""
    gram = gram_of(torch.from_numpy(cells.centred.columns(panel)).double())
    lengths = gram.diagonal()
    # The factor orthogonalises the genes in their order. A copy of earlier genes is left with only the ridge.
    factor = torch.linalg.cholesky(gram + torch.diag(1e-7 * lengths + 1e-30))
    whitened = torch.linalg.solve_triangular(factor, torch.from_numpy(cells.products(panel)).double(), upper=False)
    adds = (factor.diagonal().square() > 1e-6 * lengths) & (lengths > 0)
    return (whitened.square().sum(1) * adds).numpy() / cells.moments.squares.sum()


def gene_importances(problem: Problem, panel: list[int], backups: list[list[int]]) -> list[Importance]:
    """`panel` and each gene's `backups` hold candidates."""
    problem = replace(problem, device=torch.device("cpu"))  # these few genes need float64
    fit = _LinearFit(problem, panel)
    targets = torch.cat([problem.with_focus(problem.components), problem.targets[:, problem.components.shape[1] :]], 1)
    lost, regained, unrelated = fit.swap(targets)
    private = torch.minimum(problem.private, fit.lengths * problem.spread**2)
    own = private[torch.arange(len(panel)), panel][:, None]
    # A backup gets no credit for what it would add anyway, and restores unique variance as far as it follows it.
    lost, regained = lost + own, regained - unrelated + own * fit.along**2 / (fit.lengths + fit.ridge)
    total = problem.total_variance * len(problem.cells)
    losses, costs = (lost[:, 0] / total).numpy(), ((lost - regained) / total).numpy()
    return [
        Importance(float(loss), cost[others].clip(0, loss).tolist())
        for loss, cost, others in zip(losses, costs, backups, strict=True)
    ]


class _LinearFit:
    def __init__(self, problem: Problem, panel: list[int]) -> None:
        self.inputs, self.genes = problem.standardised, problem.standardised[:, panel]
        # A stock panel can outnumber the cells, and then needs a strong ridge to leave anything unexplained.
        self.ridge = RIDGE * len(self.inputs) + len(panel) ** 2 / len(self.inputs)
        gram = (self.genes.T @ self.genes).double() + self.ridge * torch.eye(len(panel))
        self.inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        overlaps = (self.genes.T @ self.inputs).double()
        weights, self.size = self.inverse @ overlaps, self.inverse.diagonal()[:, None].sqrt().float()
        self.unexplained = (
            (self.inputs.square().sum(0) - torch.linalg.vecdot(overlaps, weights, dim=0)).clamp_min(0).float()
        )
        self.weights = weights.float()  # panel × candidates, which is large for a stock panel
        self.along = self.weights / self.size  # uᵀx
        self.lengths = self.unexplained + self.along**2

    def swap(self, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What dropping each gene loses, what each candidate then gains, and what it would gain anyway."""
        explained = self.genes.T @ targets
        leftover = self.inputs.T @ targets - self.weights.T @ explained  # Yᵀe
        unique = (self.inverse @ explained.double()).float() / self.size  # Yᵀu
        lost, anyway = unique.square().sum(1, keepdim=True), leftover.square().sum(1)
        regained = (anyway + 2 * self.along * (unique @ leftover.T) + self.along**2 * lost) / (
            self.lengths + self.ridge
        )
        return lost, regained, anyway / (self.unexplained + self.ridge)
