"""What each gene of a panel is worth, and which genes could take its place.

All of it follows from one linear fit. With u the part of a panel gene that the others do not explain,
dropping the gene loses ‖Yᵀu‖², and a candidate x then has the residual e + (uᵀx)u.
"""

from dataclasses import dataclass

import numpy as np
import torch

from genepanel.compute import precise
from genepanel.selectors.problem import Problem

BACKUPS = 3
RIDGE = 1e-3  # times the number of cells


@dataclass(frozen=True)
class Worth:
    """In shares of the variance of all genes. Labels count as further genes when they guide the choice."""

    loss_without: float
    backups: list[int]
    swap_costs: list[float]


def find_backups(problem: Problem, panel: list[int], eligible: np.ndarray) -> list[Worth]:
    """`panel` holds candidates, and `eligible` flags those that may be backups."""
    inputs, targets = problem.standardised, problem.with_focus(problem.targets)
    total = problem.gene_variance * len(inputs) * problem.expression.shape[1]
    # A stock panel can outnumber the cells, and then needs a firm ridge to leave anything unexplained.
    ridge, genes = RIDGE * len(inputs) + len(panel) ** 2 / len(inputs), inputs[:, panel]
    gram = precise(genes.T @ genes) + ridge * torch.eye(len(panel), device=inputs.device)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    overlaps, explained = precise(genes.T @ inputs), precise(genes.T @ targets)
    weights = inverse @ overlaps
    unexplained = (precise(inputs.square().sum(0)) - (overlaps * weights).sum(0)).clamp_min(0)
    leftover = precise(inputs.T @ targets) - weights.T @ explained  # candidates × targets: Yᵀe

    size = inverse.diagonal()[:, None].sqrt()
    along, unique = weights / size, inverse @ explained / size  # uᵀx and Yᵀu
    lost, lengths = unique.square().sum(1, keepdim=True), unexplained + along**2
    regained = (leftover.square().sum(1) + 2 * along * (unique @ leftover.T) + along**2 * lost) / (lengths + ridge)
    private = torch.minimum(precise(problem.private), lengths * problem.spread**2)
    own = private[torch.arange(len(panel)), panel][:, None]
    # A gene's private part comes back only as far as the backup follows it.
    followed = own * along**2 / (lengths + ridge)
    losses = ((lost + own)[:, 0] / total).cpu().numpy()
    costs = ((lost + own - regained - private - followed) / total).cpu().numpy()
    costs[:, panel] = np.inf
    costs[:, ~eligible] = np.inf

    worths = []
    for gene, loss, cost in zip(panel, losses, costs, strict=True):
        if limits := problem.limits:
            slack = limits.room - limits.uses[:, panel].sum(1) + limits.uses[:, gene]
            cost[(limits.uses > slack[:, None]).any(0)] = np.inf
        best = [int(backup) for backup in np.argsort(cost, kind="stable")[:BACKUPS] if cost[backup] < np.inf]
        worths.append(Worth(float(loss), best, cost[best].tolist()))
    return worths
