"""The groups of cells that a panel should tell apart, and how much each pair of them matters."""

from dataclasses import dataclass

import numpy as np

from genepanel.data.design import Design, parents
from genepanel.data.groups import Groups

FEWEST_CELLS = 3  # of a type under a condition


@dataclass(frozen=True)
class TypePairs:
    groups: Groups
    """The types, or each type under each condition. Each has cells."""
    types: np.ndarray
    """For each group, its place among the types that have cells."""
    conditions: np.ndarray
    weights: np.ndarray
    """Groups × groups, symmetric: what it costs to confuse the two. Their sum is about the same for any design."""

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

        weights = (types[:, None] == types) * _shares(types, importance)[:, None]
        for level in design.levels.values():
            codes = _codes_of(groups, level)
            weights += (codes[:, None] != codes) * _shares(codes, importance)[:, None] / conditions
        np.fill_diagonal(weights, 0)
        if not weights.any():
            return None
        own_conditions = np.unique(_codes_of(groups, design.conditions), return_inverse=True)[1]
        return cls(
            groups, places, own_conditions, ((weights + weights.T) / max(2, places.max() + 1)).astype(np.float32)
        )


def _codes_of(groups: Groups, level: Groups | None) -> np.ndarray:
    return np.zeros(len(groups.names), int) if level is None else parents(groups, level)


def _shares(codes: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The groups that have one code share that code's part."""
    shares = importance / np.bincount(codes + 1)[codes + 1]
    return shares / shares.sum().clip(1e-12)
