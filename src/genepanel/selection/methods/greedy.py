"""Greedy feature selection (Farahat, Ghodsi and Kamel 2011).

With E the candidates and R all genes, both less their best linear fit from the panel, each step adds
the candidate with the largest ‖Rᵀe‖² / ‖e‖². Numerators and denominators follow by recursion, so
neither residual is ever formed.
"""

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import precise
from genepanel.data.matrix import spans
from genepanel.runners import Tick
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector


class Greedy(Selector):
    included = "regressed out"
    refits = True

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        inputs = precise(problem.inputs)  # cells × candidates
        reach = precise(_covariance_times_inputs(problem))  # XXᵀ · inputs
        explained, unexplained = (inputs * reach).sum(0), inputs.square().sum(0)
        floor = 1e-7 * len(inputs) * problem.spread**2
        basis, basis_reach = inputs.new_zeros(2, k, len(inputs))  # rows q, and rows XXᵀq
        free = torch.ones_like(floor, dtype=torch.bool)
        panel: list[int] = []
        for step in range(k):
            gains = torch.where(unexplained > floor, explained / unexplained, 0)
            gene = int(gains.masked_fill(~free, -torch.inf).argmax())
            panel.append(gene)
            free[gene] = False
            overlap = basis @ inputs[:, gene]
            residual = inputs[:, gene] - overlap @ basis
            length = residual.norm().clamp_min(floor[gene].sqrt() + 1e-30)
            q, q_reach = residual / length, (reach[:, gene] - overlap @ basis_reach) / length
            along, cross = torch.stack([q, q_reach - (basis @ q_reach) @ basis]) @ inputs
            explained = explained - 2 * along * cross + along.square() * (q @ q_reach)
            unexplained = unexplained - along.square()
            basis[step], basis_reach[step] = q, q_reach
            tick((step + 1) / k)
        return Ranking(panel)


def _covariance_times_inputs(problem: Problem) -> Tensor:
    """XXᵀ · inputs, a few genes of X at a time."""
    cells, genes = problem.cells.centred.shape
    by_cells = cells < 2 * len(problem.candidates)  # which order of multiplying is cheaper
    total = problem.inputs.new_zeros(cells, cells if by_cells else len(problem.candidates))
    for span in spans(genes, cells):
        block = problem.tensor(problem.cells.centred.columns(np.arange(span.start, span.stop)))
        total.addmm_(block, block.T if by_cells else block.T @ problem.inputs)
    return total @ problem.inputs if by_cells else total
