"""Weighted multinomial logistic regression, on any device.

Shapes: N cells, F features of which the first is constant, T types.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from genepanel.compute import precise

LONGEST_STEP = 4.0  # in logits: beyond it a quadratic says nothing about the loss


@dataclass(frozen=True)
class Logistic:
    truth: Tensor
    """N × T, one-hot."""
    weights: Tensor
    """N × 1"""
    ridge: float

    def fit(self, features: Tensor, start: Tensor, iterations: int) -> Tensor:
        """F × T coefficients, by conjugate gradients."""
        coefficients, logits = start, features @ start
        ridge = torch.full_like(start[:, :1], self.ridge)
        ridge[0] = 1e-3
        # The Hessian is near (one matrix for all types) ⊗ (a size for each type), which is cheap to invert.
        curvature = self.curvature(logits.softmax(1))
        values, vectors = torch.linalg.eigh(precise(features.T @ (features * curvature.sum(1, keepdim=True))))
        vectors = vectors.float()
        damping = values.float().clamp_min(0)[:, None] * curvature.sum(0) / curvature.sum().clamp_min(1e-9) + self.ridge
        direction = previous = torch.zeros_like(start)
        progress = start.new_ones(())
        for _ in range(iterations):
            chances = logits.softmax(1)
            gradient = features.T @ self.residual(chances) - ridge * coefficients
            descent = vectors @ (vectors.T @ gradient / damping)
            direction = descent + (((gradient - previous) * descent).sum() / progress).clamp_min(0) * direction
            previous, progress = gradient, (gradient * descent).sum().clamp_min(1e-12)
            change = features @ direction
            step = self._step((gradient * direction).sum(), (ridge * direction**2).sum(), chances, change)
            coefficients, logits = coefficients + step * direction, logits + step * change
        return coefficients

    def loss(self, logits: Tensor) -> Tensor:
        return -(logits.log_softmax(-1) * self.truth).sum(-1) @ self.weights[:, 0]

    def residual(self, chances: Tensor) -> Tensor:
        return (self.truth - chances) * self.weights

    def curvature(self, chances: Tensor) -> Tensor:
        return chances * (1 - chances) * self.weights

    def _step(self, slope: Tensor, penalty: Tensor, chances: Tensor, change: Tensor) -> Tensor:
        """Newton's step along a direction that moves the logits by `change`."""
        moved = chances * change
        bend = ((moved * change).sum(-1) - moved.sum(-1).square()) @ self.weights[:, 0] + penalty
        return torch.minimum(slope / bend.clamp_min(1e-12), LONGEST_STEP / change.abs().amax((-2, -1)).clamp_min(1e-12))
