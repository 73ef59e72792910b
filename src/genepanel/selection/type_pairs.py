"""The groups of cells that a panel should tell apart, and how much each pair of them matters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genepanel.data.design import Design, parents
from genepanel.data.groups import Groups
from genepanel.data.matrix import spans

FEWEST_CELLS = 3  # of a type under a condition
FEWEST_SINGLES, MOST_SINGLES = 8, 20_000  # pairs that stand only for themselves: of each group, and in all


@dataclass(frozen=True)
class TypePairs:
    groups: Groups
    """The types, or each type under each condition. Each has cells."""
    types: np.ndarray
    """For each group, its place among the types that have cells."""
    conditions: np.ndarray
    levels: list[tuple[np.ndarray, np.ndarray]]
    """For each level: every group's type there, and what it costs to take the group for one of another type."""
    within_type: np.ndarray
    """For each group, what it costs to take it for the same type under another condition."""

    @classmethod
    def of(cls, design: Design, priorities: np.ndarray | None = None) -> "TypePairs | None":
        """The cost is the sum of the balanced error rates at each level, and on the condition within types.

        `priorities` has a weight for each of the finest types. None if there is nothing to tell apart.
        """
        states = design.pooled_states(FEWEST_CELLS) if design.conditions else design.labels
        if states is None or len((groups := states.present()).names) < 2:
            return None
        types = _codes_of(groups, design.labels)
        importance = np.ones(len(types)) if priorities is None else priorities[types]
        importance = importance if design.targets is None else importance * design.targets[types]
        places, conditions = _codes_of(groups, design.labels and design.labels.present()), np.bincount(types)[types]
        own_conditions = np.unique(_codes_of(groups, design.conditions), return_inverse=True)[1]

        scale = np.float32(1 / max(2, places.max() + 1))
        levels = [
            (codes, (scale * _shares(codes, importance) / conditions).astype(np.float32))
            for codes in (_codes_of(groups, level) for level in design.levels.values())
        ]
        pairs = cls(groups, places, own_conditions, levels, (scale * _shares(types, importance)).astype(np.float32))
        differs = (importance * (conditions > 1)).any() or pairs.weights(np.array([importance.argmax()])).any()
        return pairs if differs else None

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """These groups × all: what it costs to confuse the two. All pairs sum to about the same in any design."""
        weights = (self.types[rows, None] == self.types) * (self.within_type[rows, None] + self.within_type)
        for codes, costs in self.levels:
            weights += (codes[rows, None] != codes) * (costs[rows, None] + costs)
        weights[np.arange(len(rows)), rows] = 0
        return weights


Weights = Callable[[np.ndarray], np.ndarray]
"""As `TypePairs.weights`."""


class Rivals(NamedTuple):
    """Pairs of groups that stand for all pairs, in a fixed random order, so that any part is a fair sample."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    near: np.ndarray
    """Whether one of the two is among the nearest of the other."""

    @classmethod
    def among(cls, means: np.ndarray, weights_of: Weights, nearest: int) -> "Rivals":
        """All pairs of a few groups. Of many, each group's nearest, and then one for each doubling of the rank."""
        count, lengths = len(means), np.square(means).sum(1)
        singles = min(count, max(FEWEST_SINGLES, MOST_SINGLES // count))
        starts = np.r_[np.arange(singles), singles << np.arange(((count - 1) // singles).bit_length())]
        parts = []
        for span in spans(count, 4 * count):
            rows = np.arange(span.start, span.stop)
            weights = weights_of(rows)
            order = np.argsort(np.where(weights > 0, lengths - 2 * means[span] @ means.T, np.inf), 1)
            ends = np.minimum(np.r_[starts[1:], count], np.count_nonzero(weights, axis=1)[:, None])
            own, strata = np.nonzero(ends > starts)
            sums = np.add.reduceat(np.take_along_axis(weights, order, 1), starts, 1)
            others = order[own, (starts[strata] + ends[own, strata]) // 2]
            parts.append((rows[own], others, sums[own, strata] / 2, strata < nearest))
        one, other, halves, near = map(np.concatenate, zip(*parts, strict=True))
        pairs, places = np.unique(np.minimum(one, other) * count + np.maximum(one, other), return_inverse=True)
        order = np.random.default_rng(0).permutation(len(pairs))
        weights, near = np.bincount(places, halves).astype(np.float32), np.bincount(places, near) > 0
        return cls(pairs[order] // count, pairs[order] % count, weights[order], near[order])


def _codes_of(groups: Groups, level: Groups | None) -> np.ndarray:
    return np.zeros(len(groups.names), int) if level is None else parents(groups, level)


def _shares(codes: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The groups that have one code share that code's part."""
    shares = importance / np.bincount(codes + 1)[codes + 1]
    return shares / shares.sum().clip(1e-12)
