"""Telling cell types from a panel by multinomial logistic regression, with every type counting equally.

Shapes: N cells, F features of which the first is constant, T types. Cells run along the last axis, since a softmax
over a short last axis is ten times slower.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.data.groups import Groups
from genepanel.data.split import Split
from genepanel.models.linalg import eigen, gram_of, like
from genepanel.models.networks import Schedule, StackedNetwork, cross_entropy, train_stack
from genepanel.options import Recipe
from genepanel.seeds import derive_seed

LONGEST_STEP = 4.0  # in logits: beyond it, the quadratic approximation is poor
ROUNDS, STEPS = 20, 8
LAST_STEPS, TOLERANCE = 3, 1e-3  # it ends when these gain less than this for each cell

RIDGE, FEW_GENES = 3.0, 20  # beyond them the ridge grows, or a larger panel would seem no better
CELLS, FEWEST_OF_A_TYPE = 8000, 400  # only abundant types are thinned out
NEVER = -1e4  # the logit of a type without training cells
# Table 6 of the RAE paper
PAPER_CELL_TYPES = Schedule((100, 100), 1e-3, 64, patience=5, most_checks=2000)
PAPER_CLASSIFIERS = 10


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
        probabilities = logits.softmax(0)
        curvature = probabilities * (1 - probabilities) * self.weights
        values, vectors = eigen(gram_of((features * curvature.sum(0).sqrt()).T))
        damping = values * curvature.sum(1, keepdim=True) / curvature.sum().clamp_min(1e-9) + self.ridge
        direction = previous = torch.zeros_like(coefficients)
        progress, falls = coefficients.new_ones(()), []
        for _ in range(STEPS):
            probabilities = logits.softmax(0)
            gradient = (self.truth - probabilities) * self.weights @ features.T - ridge * coefficients
            descent = gradient @ vectors / damping @ vectors.T
            direction = descent + (((gradient - previous) * descent).sum() / progress).clamp_min(0) * direction
            previous, progress = gradient, (gradient * descent).sum().clamp_min(1e-12)
            change, slope = direction @ features, (gradient * direction).sum()
            step = self._step(slope, (ridge * direction**2).sum(), probabilities, change)
            coefficients, logits = coefficients + step * direction, logits + step * change
            falls.append(step * slope / 2)
        return coefficients, falls

    def _step(self, slope: Tensor, penalty: Tensor, probabilities: Tensor, change: Tensor) -> Tensor:
        """Newton's step along a direction that moves the logits by `change`."""
        moved = probabilities * change
        bend = ((moved * change).sum(0) - moved.sum(0).square()) @ self.weights + penalty
        return torch.minimum(slope / bend.clamp_min(1e-12), LONGEST_STEP / change.abs().max().clamp_min(1e-12))


PAPER_SUBTYPES = Schedule((16,), 1e-3, 32, patience=5, most_checks=2000)


def fit_classifier(split: Split, inputs: Tensor, recipe: Recipe, level: str | None = None) -> StackedNetwork | None:
    """From the training cells' inputs to logits. Only the paper's recipe gives a stack of more than one.

    `level` names a column of labels other than the finest.
    """
    labels, seed = (
        split.train.design.levels[level] if level else split.train.labels,
        derive_seed(split.seed, "classifier"),
    )
    if labels is None or not labels.sizes().any():
        return None
    if recipe == "paper":
        return _follow_paper(split, labels, inputs, seed)
    return fit_logistic(inputs, labels, split.train.weights, seed)


def fit_logistic(inputs: Tensor, labels: Groups, cell_weights: np.ndarray, seed: int) -> StackedNetwork:
    present = np.flatnonzero(labels.sizes())
    rows = labels.at_most(max(FEWEST_OF_A_TYPE, CELLS // len(present)), seed)
    codes, weights = np.searchsorted(present, labels.codes[rows]), cell_weights[rows]
    weights = weights / np.bincount(codes, weights)[codes] * len(rows) / len(present)
    truth, balance = (like(torch.from_numpy(x), inputs) for x in (np.eye(len(present))[:, codes], weights))
    ridge = RIDGE * max(1, inputs.shape[1] / FEW_GENES) ** 1.5
    fitted = (
        Logistic(truth.contiguous(), balance, ridge).fit(torch.cat([torch.ones_like(balance)[None], inputs[rows].T])).T
    )
    coefficients = fitted.new_zeros(len(fitted), len(labels.names))
    coefficients[0], coefficients[:, present] = NEVER, fitted
    return StackedNetwork([coefficients[None, 1:]], [coefficients[None, :1]])


def _follow_paper(split: Split, labels: Groups, inputs: Tensor, seed: int) -> StackedNetwork:
    # The loss on a type that training lacks only grows, and would stop it early.
    known = np.isin(labels.codes, np.flatnonzero(labels[~split.validation].sizes()))
    train, validation = (
        (inputs[rows].expand(PAPER_CLASSIFIERS, -1, -1), torch.from_numpy(labels.codes[rows]).to(inputs.device))
        for rows in (known & ~split.validation, known & split.validation)
    )
    schedule = PAPER_CELL_TYPES if split.sample.values == "counts" else PAPER_SUBTYPES
    seeds = [derive_seed(seed, "member", index) for index in range(PAPER_CLASSIFIERS)]
    return train_stack(
        train, validation if len(validation[1]) else train, len(labels.names), cross_entropy, schedule, seeds
    )
