"""Weighted multinomial logistic regression, on any device.

Shapes: N cells, F features of which the first is constant, T types. Cells run along the last axis, since a softmax
over a short last axis is ten times slower.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from genepanel.models.solves import eigen, gram_of

LONGEST_STEP = 4.0  # in logits: beyond it a quadratic says nothing about the loss
ROUNDS, STEPS = 20, 8
LAST_STEPS, TOLERANCE = 3, 1e-3  # it ends when these gain less than this for each cell


@dataclass(frozen=True)
class Logistic:
    truth: Tensor
    """T × N, one-hot."""
    weights: Tensor
    """N"""
    ridge: float

    @torch.inference_mode()
    def fit(self, features: Tensor, tolerance: float = TOLERANCE) -> Tensor:
        """T × F coefficients, from F × N features."""
        fitted = features.new_zeros(len(self.truth), len(features))
        for _ in range(ROUNDS):
            fitted, falls = self._descend(features, fitted)
            if float(sum(falls[-LAST_STEPS:])) < tolerance * len(self.weights):
                break
        return fitted

    def _descend(self, features: Tensor, coefficients: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A few steps of conjugate gradients. Also gives the fall in the loss that each promised."""
        logits, ridge = coefficients @ features, torch.full_like(coefficients[0], self.ridge)
        ridge[0] = 1e-3
        # The Hessian is near (one matrix for all types) ⊗ (a size for each type), which is cheap to invert.
        chances = logits.softmax(0)
        curvature = chances * (1 - chances) * self.weights
        values, vectors = eigen(gram_of((features * curvature.sum(0).sqrt()).T))
        damping = values * curvature.sum(1, keepdim=True) / curvature.sum().clamp_min(1e-9) + self.ridge
        direction = previous = torch.zeros_like(coefficients)
        progress, falls = coefficients.new_ones(()), []
        for _ in range(STEPS):
            chances = logits.softmax(0)
            gradient = (self.truth - chances) * self.weights @ features.T - ridge * coefficients
            descent = gradient @ vectors / damping @ vectors.T
            direction = descent + (((gradient - previous) * descent).sum() / progress).clamp_min(0) * direction
            previous, progress = gradient, (gradient * descent).sum().clamp_min(1e-12)
            change, slope = direction @ features, (gradient * direction).sum()
            step = self._step(slope, (ridge * direction**2).sum(), chances, change)
            coefficients, logits = coefficients + step * direction, logits + step * change
            falls.append(step * slope / 2)
        return coefficients, falls

    def _step(self, slope: Tensor, penalty: Tensor, chances: Tensor, change: Tensor) -> Tensor:
        """Newton's step along a direction that moves the logits by `change`."""
        moved = chances * change
        bend = ((moved * change).sum(0) - moved.sum(0).square()) @ self.weights + penalty
        return torch.minimum(slope / bend.clamp_min(1e-12), LONGEST_STEP / change.abs().max().clamp_min(1e-12))
