"""How often a panel is expected to confuse the cell types in tissue.

With d² the Mahalanobis distance between two types over the panel's genes, the pair adds its weight times
(1 + d² / SCALE)^-TAIL. That falls like the error rate between two Gaussians, but with a longer tail, because the true
noise is not known. A gene adds to d² only what the panel does not predict of it.

Shapes: T groups, P pairs of them, G genes in the pool.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.moments import TypeMoments
from genepanel.assay.settings import Allowance
from genepanel.data.matrix import spans
from genepanel.models.linalg import whitener
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import highest
from genepanel.selection.type_pairs import TypePairs

SCALE, TAIL = 32.0, 4
POOL, MOST_INCLUDED = 800, 500  # genes whose covariance is formed
FEWEST_PAIRS, PAIRS_PER_GROUP = 400, 6  # a screen looks at the pairs that are most confused


@dataclass(frozen=True)
class _Remainder:
    """What the genes of a panel leave unexplained of the others."""

    panel: list[int]
    means: Tensor
    """T × G"""
    variances: Tensor
    basis: Tensor
    """Rows of the Cholesky factor: their cross product is the covariance that is explained."""
    distances: Tensor
    """T × T: d² over the panel."""

    def given(self, genes: list[int], covariance: Tensor) -> "_Remainder":
        if not genes:
            return self
        taken = torch.tensor(genes, device=covariance.device)
        rows = covariance[taken] - self.basis[:, taken].T @ self.basis
        whiten = whitener(rows[:, taken], 0)
        basis, points = whiten @ rows, self.means[:, taken] @ whiten.T
        lengths = points.square().sum(1)
        return _Remainder(
            [*self.panel, *genes],
            self.means - points @ basis,
            (self.variances - basis.square().sum(0)).clamp_min(1e-4),
            torch.cat([self.basis, basis]),
            self.distances + (lengths[:, None] + lengths - 2 * points @ points.T).clamp_min(0),
        )


class Confusion:
    """Gains are falls in the expected confusion. A candidate outside the pool tells no types apart, and gains 0."""

    def __init__(self, problem: Problem, pairs: TypePairs, allowance: Allowance, k: int) -> None:
        columns = np.concatenate([problem.candidates, problem.included])
        moments = TypeMoments.expected(problem.cells, columns, pairs.groups, pairs.conditions, allowance)
        moments, weights = problem.pilot.inform(columns, moments, pairs) if problem.pilot else (moments, pairs.weights)
        spread = np.sqrt(moments.variances)
        means = (moments.means - moments.means.mean(0)) / spread
        candidates, included = np.split(np.arange(len(spread)), [len(problem.candidates)])
        # In a fixed random order, so that the pairs that tie are a fair sample.
        first, second = np.random.default_rng(0).permutation(np.argwhere(np.triu(weights))).T
        usefulness = _usefulness(means, weights)
        self.pool = np.sort(highest(usefulness[candidates], max(POOL, 2 * k))).astype(int)
        genes = np.concatenate([self.pool, included[highest(usefulness[included], MOST_INCLUDED)]])

        self.problem, self.places = problem, {gene: place for place, gene in enumerate(self.pool.tolist())}
        self.first, self.second = problem.tensor(first.copy()), problem.tensor(second.copy())
        self.weights = problem.tensor(weights[first, second])
        self.covariance = problem.tensor(moments.covariance(genes) / np.outer(spread[genes], spread[genes]))
        centres = problem.tensor(means[:, genes])
        nothing = _Remainder(
            [], centres, self.covariance.diagonal(), centres[:0], centres.new_zeros(len(centres), len(centres))
        )
        self.start = self.latest = nothing.given(list(range(len(self.pool), len(genes))), self.covariance)
        self.focus(None)

    def focus(self, genes: np.ndarray | None) -> None:
        """Screen only these candidates from now on, or with None all."""
        places = np.arange(len(self.pool)) if genes is None else np.flatnonzero(np.isin(self.pool, genes))
        self.screened_places, self.screened = self.problem.tensor(places), self.problem.tensor(self.pool[places])

    def screen(self, panel: list[int]) -> Tensor:
        """For every candidate, the gain from adding it."""
        left = self._given(panel)
        distances = left.distances[self.first, self.second]
        count = min(len(distances), max(FEWEST_PAIRS, PAIRS_PER_GROUP * len(left.means)))
        costs, worst = (self.weights * _confusion(distances.clone())).topk(count, sorted=False)
        means = left.means[:, self.screened_places] / left.variances[self.screened_places].sqrt()
        after = (means[self.first[worst]] - means[self.second[worst]]).square_().add_(distances[worst, None])
        self.gains = costs.new_zeros(len(self.problem.candidates))
        self.gains[self.screened] = self.weights[worst] @ (_confusion(distances[worst, None]) - _confusion(after))
        return self.gains

    def refit(self, rivals: list[int]) -> Tensor:
        """The gain of each rival over the panel last screened."""
        return self.gains[rivals]

    def _given(self, panel: list[int]) -> _Remainder:
        genes = [*self.start.panel, *(self.places[gene] for gene in panel if gene in self.places)]
        known = self.latest if genes[: len(self.latest.panel)] == self.latest.panel else self.start
        self.latest = known.given(genes[len(known.panel) :], self.covariance)
        return self.latest


def _confusion(distances: Tensor) -> Tensor:
    """In place."""
    return distances.div_(SCALE).add_(1).pow_(-TAIL)


def _usefulness(means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each gene, the most that it does for a pair of near groups, as a share of what the pair's best gene does."""
    lengths = np.square(means).sum(1)
    distances = np.where(weights > 0, lengths[:, None] + lengths - 2 * means @ means.T, np.inf)
    rivals = np.argsort(distances, 1)[:, : max(PAIRS_PER_GROUP, FEWEST_PAIRS // len(means))]
    first, ranks = np.nonzero(np.isfinite(np.take_along_axis(distances, rivals, 1)))
    second, usefulness = rivals[first, ranks], np.zeros(means.shape[1], np.float32)
    for span in spans(len(first), means.shape[1]):
        squares = np.square(means[first[span]] - means[second[span]])
        usefulness = np.maximum(usefulness, (squares / squares.max(1, keepdims=True).clip(1e-12)).max(0))
    return usefulness
