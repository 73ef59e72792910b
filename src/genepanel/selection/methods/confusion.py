"""How often a panel is expected to confuse the cell types in tissue.

With d² the Mahalanobis distance between two types over the panel's genes, the pair adds its weight times
(1 + d² / SCALE)⁻⁴. That falls like the error rate between two Gaussians, but with a longer tail, because the true
noise is not known. A gene adds to d² only what the panel does not predict of it.

Shapes: T groups, P pairs of them, G genes in the pool.
"""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import chain
from math import ceil

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.moments import TypeMoments
from genepanel.assay.settings import Allowance
from genepanel.data.matrix import PIECES, spans
from genepanel.models.linalg import whitener
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import highest
from genepanel.selection.type_pairs import Rivals, TypePairs

SCALE, LEAST_VARIANCE = 32.0, 1e-4
POOL, MOST_INCLUDED = 800, 500  # genes whose covariance is formed
FEWEST_PAIRS, PAIRS_PER_GROUP, MOST_PAIRS = 400, 6, 5000  # a screen looks at the pairs that are most confused


@dataclass(frozen=True)
class _Remainder:
    """What the genes of a panel leave unexplained of the others."""

    panel: list[int]
    means: Tensor
    """T × G"""
    variances: Tensor
    basis: Tensor
    """Rows of the Cholesky factor: their cross product is the covariance that is explained."""
    pairs: tuple[Tensor, Tensor]
    distances: Tensor
    """P: d² over the panel."""

    def given(self, genes: list[int], covariance: Tensor) -> "_Remainder":
        if not genes:
            return self
        taken = torch.tensor(genes, device=covariance.device)
        rows = covariance[taken] - self.basis[:, taken].T @ self.basis
        whiten = whitener(rows[:, taken], 0)
        basis, points = whiten @ rows, self.means[:, taken] @ whiten.T
        return _Remainder(
            [*self.panel, *genes],
            torch.addmm(self.means, points, basis, alpha=-1),
            (self.variances - basis.square().sum(0)).clamp_min(LEAST_VARIANCE),
            torch.cat([self.basis, basis]),
            self.pairs,
            self.distances + _differences(points, *self.pairs).square_().sum(1),
        )


class Confusion:
    """Gains are falls in the expected confusion. A candidate outside the pool tells no types apart, and gains 0."""

    def __init__(self, problem: Problem, pairs: TypePairs, allowance: Allowance, k: int) -> None:
        columns = np.union1d(problem.candidates, problem.included)
        # A search and the genes that extend its panel start from the same.
        arrays = columns, pairs.groups.codes, pairs.conditions, pairs.within_type, *chain(*pairs.levels)
        key = *(array.tobytes() for array in arrays), allowance, problem.pilot
        moments, rivals, usefulness = problem.cells.once(key, lambda: _contrasts(problem, columns, pairs, allowance))
        spread = np.sqrt(moments.variances)
        candidates, included = (np.searchsorted(columns, own) for own in (problem.candidates, problem.included))
        self.pool = np.sort(highest(usefulness[candidates], max(POOL, 2 * k))).astype(int)
        genes = np.concatenate([candidates[self.pool], included[highest(usefulness[included], MOST_INCLUDED)]])

        self.problem, self.places = problem, {gene: place for place, gene in enumerate(self.pool.tolist())}
        self.first, self.second, self.weights = map(problem.tensor, (rivals.first, rivals.second, rivals.weights))
        self.covariance = problem.tensor(moments.covariance(genes) / np.outer(spread[genes], spread[genes]))
        centres = problem.tensor(_standardised(moments.means.take(genes, 1), spread[genes]))
        nothing = _Remainder(
            [], centres, self.covariance.diagonal(), centres[:0], (self.first, self.second), 0 * self.weights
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
        self.worst, self.worst_weights = self._most_confused(left)
        means = left.means.index_select(1, self.screened_places).div_(left.variances[self.screened_places].sqrt())
        self.gains = means.new_zeros(len(self.problem.candidates))
        squares = _differences(means, self.first[self.worst], self.second[self.worst]).square_()
        self.gains[self.screened] = _gains(self.worst_weights, left.distances[self.worst], squares)
        return self.gains

    def refit(self, rivals: list[int]) -> Tensor:
        """The gain of each rival over the panel last screened."""
        return self.gains[rivals]

    def in_turn(self, shortlist: list[int]) -> Generator[np.ndarray, int, None]:
        """The gains of these candidates over the panel last screened, and again each time that one of them is taken.

        Only the pairs of that screen are followed, on the host, so that a step takes no pass over the pool.
        """
        left, pooled = self.latest, [place for place, gene in enumerate(shortlist) if gene in self.places]
        places = self.problem.tensor(np.array([self.places[shortlist[place]] for place in pooled], int))
        basis = left.basis[:, places]
        covariance = (self.covariance[places][:, places] - basis.T @ basis).cpu()
        differences = _differences(left.means[:, places], self.first[self.worst], self.second[self.worst]).cpu()
        weights, distances = self.worst_weights.cpu(), left.distances[self.worst].cpu()
        gains = np.zeros(len(shortlist))
        while True:
            variances = covariance.diagonal().clamp_min(LEAST_VARIANCE)
            gains[pooled] = _gains(weights, distances, differences.square().div_(variances)).numpy()
            place = yield gains
            while place not in pooled:  # a gene outside the pool changes no gain
                place = yield gains
            taken = pooled.index(place)
            own, slopes = differences[:, taken].clone(), covariance[taken] / variances[taken]
            distances = distances + own.square() / variances[taken]
            differences.addr_(own, slopes, alpha=-1)
            covariance.addr_(slopes, slopes, alpha=-float(variances[taken]))

    def _most_confused(self, left: _Remainder) -> tuple[Tensor, Tensor]:
        """Pairs and their weights. Among many groups they are a sample, in which each stands for several."""
        count = min(len(left.distances), max(FEWEST_PAIRS, PAIRS_PER_GROUP * len(left.means)))
        worst = (self.weights * _confusion(left.distances.clone())).topk(count, sorted=False).indices
        step = ceil(count / MOST_PAIRS)
        worst = worst.sort().values[len(left.panel) % step :: step]
        return worst, step * self.weights[worst]

    def _given(self, panel: list[int]) -> _Remainder:
        genes = [*self.start.panel, *(self.places[gene] for gene in panel if gene in self.places)]
        known = self.latest if genes[: len(self.latest.panel)] == self.latest.panel else self.start
        self.latest = known.given(genes[len(known.panel) :], self.covariance)
        return self.latest


def _contrasts(
    problem: Problem, columns: np.ndarray, pairs: TypePairs, allowance: Allowance
) -> tuple[TypeMoments, Rivals, np.ndarray]:
    """The groups as expected in tissue, their pairs, and each gene's usefulness."""
    moments = TypeMoments.expected(problem.cells, columns, pairs.groups, pairs.conditions, allowance)
    moments, weights = problem.pilot.inform(columns, moments, pairs) if problem.pilot else (moments, pairs.weights)
    means = _standardised(moments.means, np.sqrt(moments.variances))
    rivals = Rivals.among(means, weights, max(PAIRS_PER_GROUP, FEWEST_PAIRS // len(means)))
    return moments, rivals, _usefulness(means, rivals.first[rivals.near], rivals.second[rivals.near])


def _standardised(means: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return (means - means.mean(0)) / spread


def _differences(values: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return values.index_select(0, first).sub_(values.index_select(0, second))


def _gains(weights: Tensor, distances: Tensor, squares: Tensor) -> Tensor:
    """From what each gene adds to the d² of each pair, which is overwritten."""
    before = distances[:, None]
    return -(weights @ _confusion(squares.add_(before)).sub_(_confusion(before.clone())))


def _confusion(distances: Tensor) -> Tensor:
    """In place. Two squares are much quicker than a power."""
    return distances.div_(SCALE).add_(1).square_().square_().reciprocal_()


def _usefulness(means: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each gene, the most that it does for one of these pairs, as a share of what the pair's best gene does."""
    usefulness = np.zeros(means.shape[1], np.float32)
    for span in spans(len(first), PIECES * means.shape[1]):
        squares = np.square(means[first[span]] - means[second[span]])
        usefulness = np.maximum(usefulness, (squares / squares.max(1, keepdims=True).clip(1e-12)).max(0))
    return usefulness
