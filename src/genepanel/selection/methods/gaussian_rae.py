"""The Gaussian RAE (equation 9): each gene gets noise of a learned deviation σ."""

from collections.abc import Sequence

import torch
from torch import Tensor

from genepanel.selection.methods.elimination import RestrictedAutoencoder
from genepanel.selection.problem import Problem


class GaussianRae(RestrictedAutoencoder):
    def draw(self, shape: Sequence[int], stream: torch.Generator, device: torch.device) -> Tensor:
        return torch.randn(shape, generator=stream, device=device)

    def corrupt(self, inputs: Tensor, noise: Tensor, draws: Tensor) -> Tensor:
        return torch.addcmul(inputs, noise.exp(), draws)

    def regulariser(self, noise: Tensor) -> Tensor:
        """log(1 + 1/σ²)"""
        return torch.nn.functional.softplus(-2 * noise)

    def paper_penalty(self, single_cell: bool) -> float:
        return 0.1 if single_cell else 10.0

    def noise_goal(self, excess: float) -> float:
        # Correlated genes average out each other's noise, and a gene that predicts only itself cannot. Under weak
        # noise that gene gets the lower σ and displaces the markers, so the goal must stay high.
        # It eases among the last genes, because noise as strong as the signal hides nonlinear relations.
        return 0.5 if excess > 2 else 0.45

    def fast_inputs(self, problem: Problem) -> Tensor:
        # At unit variance, a gene that is nearly always zero would exceed any noise where it is expressed.
        typical = problem.spread.topk(min(200, len(problem.spread))).values.mean()
        return problem.standardised * (problem.spread / typical).sqrt()
