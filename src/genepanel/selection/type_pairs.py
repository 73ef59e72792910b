"""The pairs of groups that a panel should tell apart, and how much each matters."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from genepanel.data.design import Design, parents
from genepanel.data.groups import Groups
from genepanel.selection.contrast import TypeMoments

RIVALS, TARGET_RIVALS = 6, 12
COARSE_WORTH = 0.6  # there are fewer coarse types, so each still counts for more than a fine one
CONDITION_WORTH = 0.6
FEWEST_CELLS = 3  # of a type under a condition


@dataclass(frozen=True)
class Distinction:
    """Arrays have an entry for each of `groups`."""

    groups: Groups
    priorities: np.ndarray
    kind: Literal["types", "targets", "conditions"] = "types"
    worth: float = 1
    families: np.ndarray | None = None
    """If given, only groups of one family are rivals."""

    @property
    def present(self) -> np.ndarray:
        return self.groups.sizes() > 0

    @property
    def weight(self) -> float:
        # No panel has markers for each of many types, and shared programmes must then do more of the work.
        return self.worth / max(1, int(np.count_nonzero(self.priorities[self.present]))) ** 0.5

    @property
    def absence(self) -> float:
        """What a gene counts for where it is lower in a group than in its rival.

        A cell that is known only by what it lacks looks like any poor cell. But a target's rivals get no genes of
        their own, and a condition is read in a cell whose type is known.
        """
        return {"types": 0, "targets": 0.5, "conditions": 1}[self.kind]

    def pairs(self, moments: TypeMoments) -> tuple[np.ndarray, np.ndarray]:
        """Of the groups that have cells: the rivals that each is most like, and a share for each of those pairs."""
        points = (moments.means - moments.means.mean(0)) / np.sqrt(moments.variances.mean(0)).clip(1e-12)
        distances = np.square(points).sum(1) - 2 * points @ points.T + np.square(points).sum(1)[:, None]
        np.fill_diagonal(distances, np.inf)
        if self.families is not None:
            distances[self.families[self.present, None] != self.families[self.present]] = np.inf
        count = np.clip(np.isfinite(distances).sum(1).max(), 1, TARGET_RIVALS if self.kind == "targets" else RIVALS)
        rivals = np.argsort(distances, axis=1, kind="stable")[:, :count]
        apart = np.take_along_axis(distances, rivals, 1)
        if self.kind == "targets":  # any type may be taken for a target, and the nearest most often
            shares = self.priorities[self.present, None] / apart.clip(1e-6)
        else:
            shares = self.priorities[self.present, None] * np.isfinite(apart)
            shares /= np.isfinite(apart).sum(1, keepdims=True).clip(1)
        return rivals, (shares / shares.sum().clip(1e-12)).ravel()


def distinctions(design: Design, priorities: np.ndarray | None) -> list[Distinction]:
    """`priorities` has a weight for each of the finest types."""
    found, labels = [], design.labels
    priorities = np.ones(len(labels.names) if labels else 1) if priorities is None else priorities
    if labels and design.targets is not None:
        priorities = priorities * design.targets
        found.append(Distinction(labels, priorities, "targets"))
    elif labels:
        levels = list(design.levels.values())
        for above, level in zip([None, *levels], levels, strict=False):
            own = parents(labels, level)
            inherited = np.array([priorities[own == code].max(initial=0) for code in range(len(level.names))])
            worth = 1 if level is labels else COARSE_WORTH
            found.append(Distinction(level, inherited, "types", worth, parents(level, above) if above else None))
    if (conditions := design.conditions) and (states := design.states):
        types = np.arange(len(states.names)) // len(conditions.names)
        states = states.with_at_least(FEWEST_CELLS)
        found.append(Distinction(states, priorities[types], "conditions", CONDITION_WORTH, types))
    return [one for one in found if one.present.sum() > 1]
