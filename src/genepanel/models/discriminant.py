"""Linear discriminant analysis, with every type counting equally. Shapes: N cells, F inputs, T types.

A cell is its type's mean times a strength near 1, plus noise with one covariance for all types. The strength makes
the rule agree with logistic regression on sparse counts, where a type's markers are faint in many of its cells.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from genepanel.data.groups import Groups
from genepanel.models.linalg import gram_of, like, on_host, solve_ridge

STRENGTH_VARIANCE = 0.1
FEW_CELLS = 20  # a type with this many has half the weight in the covariance
COVARIANCE_CELLS = 8000  # only abundant types are thinned out
MOST_TRUST, CELLS_PER_INPUT = 0.85, 4  # in the correlations. With this many cells per input, it is halved.
LEAST_NOISE = 0.01  # of an input's variance between types
NEVER = -1e6  # the logit of a type without training cells


@dataclass(frozen=True)
class Discriminant:
    centre: Tensor
    """F: the mean of the types' means."""
    weights: Tensor
    """F × T"""
    lengths: Tensor
    """T: the squared Mahalanobis distance of each mean from the centre."""
    offsets: Tensor
    temperature: float = 1.0

    def __call__(self, inputs: Tensor) -> Tensor:
        """N × F to N × T logits."""
        along = torch.addmm(-self.lengths, inputs - self.centre, self.weights)
        bend = STRENGTH_VARIANCE / (2 + 2 * STRENGTH_VARIANCE * self.lengths)
        return along.addcmul_(along * bend, along).add_(self.offsets).div_(self.temperature)


@dataclass(frozen=True)
class TypeStatistics:
    """All that the rule needs of the training cells, for these inputs and so for any part of them."""

    sizes: np.ndarray
    """The cells of every type, also of those that have none."""
    means: Tensor
    """Of the types that have cells."""
    covariance: Tensor
    cells: float
    """The effective number behind the covariance."""

    @classmethod
    def of(cls, inputs: Tensor, labels: Groups, weights: np.ndarray | None = None) -> "TypeStatistics":
        present, rows = labels.present(), np.flatnonzero(labels.codes >= 0)
        codes, sizes = present.codes[rows], present.sizes()
        shares = np.ones(len(rows)) if weights is None else weights[rows]
        shares = shares / np.bincount(codes, shares)[codes]
        members = sparse.csr_matrix((shares, (codes, rows)), (len(sizes), len(inputs)), np.float32)
        means = like(torch.from_numpy(members @ inputs.cpu().numpy()), inputs)
        rows = present.at_most(max(FEW_CELLS, COVARIANCE_CELLS // len(sizes)), seed=0)
        codes = present.codes[rows]
        say = sizes / (sizes + FEW_CELLS)
        shares = np.ones(len(rows)) if weights is None else weights[rows]
        shares = shares / np.bincount(codes, shares)[codes] * (say / say.sum())[codes]
        residuals = inputs.index_select(0, torch.from_numpy(rows).to(inputs.device))
        residuals -= means.index_select(0, torch.from_numpy(codes).to(inputs.device))
        residuals *= like(torch.from_numpy(np.sqrt(shares)), inputs)[:, None]
        return cls(labels.sizes(), means, gram_of(residuals), 1 / (shares @ shares))

    def part(self, places: np.ndarray) -> "TypeStatistics":
        return TypeStatistics(self.sizes, self.means[:, places], self.covariance[places][:, places], self.cells)

    def discriminant(self) -> Discriminant:
        centre, count = self.means.mean(0), self.means.shape[1]
        means, trust = self.means - centre, MOST_TRUST * self.cells / (self.cells + CELLS_PER_INPUT * count)
        covariance, floor = on_host(self.covariance), LEAST_NOISE * on_host(means.square().mean(0))
        covariance = trust * covariance + torch.diag((1 - trust) * covariance.diagonal() + floor)
        present = np.flatnonzero(self.sizes)
        weights, lengths = means.new_zeros(count, len(self.sizes)), means.new_zeros(len(self.sizes))
        weights[:, present] = solve_ridge(covariance, means.T, 1e-6)
        lengths[present] = (means.T * weights[:, present]).sum(0)
        # The noise in the mean of a small type moves it away from all cells, its own too. Half of that is given back.
        allowance = np.where(self.sizes > 0, trust * count / self.sizes.clip(1) / 4, NEVER)
        offsets = (lengths - torch.log1p(STRENGTH_VARIANCE * lengths)) / 2 + like(torch.from_numpy(allowance), means)
        return Discriminant(centre, weights, lengths, offsets)


def classify(known: np.ndarray, codes: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """The most likely of these codes for each row of `unknown`, for small questions that stay on the host."""
    centre = known.mean(0)
    known_inputs, inputs = (torch.from_numpy((values - centre).astype(np.float32)) for values in (known, unknown))
    rule = TypeStatistics.of(known_inputs, Groups([""] * (codes.max() + 1), codes)).discriminant()
    return rule(inputs).argmax(1).numpy()


def most_telling(values: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """The columns that differ most between the groups, in rising order."""
    if values.shape[1] <= count:
        return np.arange(values.shape[1])
    _, places, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(values[np.argsort(places, kind="stable")], sizes.cumsum() - sizes)
    means = (sums / sizes[:, None]).astype(values.dtype)
    noise = (values - means[places]).var(0) + LEAST_NOISE * means.var(0) + 1e-6
    return np.sort(np.argsort(-means.var(0) / noise, kind="stable")[:count])
