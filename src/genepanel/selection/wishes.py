"""Priorities: what a search should lean towards, without being bound to it."""

from dataclasses import dataclass, field

import numpy as np

NEAR_TIE = 1.15  # a preferred gene wins unless another gains this many times as much


@dataclass(frozen=True)
class Wishes:
    """Genes are columns of the dataset."""

    priorities: np.ndarray | None = None
    """A weight for each cell type."""
    preferred: list[int] = field(default_factory=list)
    focus: list[int] = field(default_factory=list)
    """Genes to impute well."""

    def favour(self, candidates: np.ndarray) -> np.ndarray:
        return np.where(np.isin(candidates, self.preferred), NEAR_TIE, 1.0)
