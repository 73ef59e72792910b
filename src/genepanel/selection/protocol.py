"""The one protocol that every method follows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from genepanel.options import Options
from genepanel.runners import Tick
from genepanel.selection.problem import Problem


@dataclass(frozen=True)
class Ranking:
    genes: list[int]
    """Exactly k distinct candidates, most valuable first."""
    notes: tuple[str, ...] = ()
    """Whatever the user should know: a cap, a subsample, a tuned setting."""


class Selector(Options):
    """A method. Its fields are its settings."""

    labels: ClassVar[Literal["required", "default", "on request", "never"]] = "never"
    """When cell types guide it."""
    included: ClassVar[Literal["ignored", "regressed out", "own"]] = "ignored"
    """How it learns of included genes: not at all, by a problem with their linear effect removed, or by itself."""
    plans: ClassVar[bool] = False
    """Whether it supports a budget, marker counts and priorities."""
    resamples: ClassVar[bool] = True
    """On one split: whether its trials see different cells as well as different seeds."""
    refits: ClassVar[bool] = False
    """On one split: whether the panel comes from a fit on all training cells, and not from the best trial."""
    nested: ClassVar[bool] = True
    """Whether its first genes are its answer for a smaller k."""

    @abstractmethod
    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking: ...

    def needs_validation(self) -> bool:
        """Whether it tunes or stops on cells that it does not fit."""
        return False

    def stack_size(self, device: torch.device) -> int:
        """How many trials `select_stack` should be given at once."""
        return 1

    def select_stack(self, problem: Problem, k: int, seeds: Sequence[int], tick: Tick) -> list[Ranking]:
        return [self.select(problem, k, seed, tick) for seed in seeds]


def highest(scores: Tensor | np.ndarray, k: int) -> list[int]:
    """The k highest, with ties in the order of the file and NaN last."""
    values = scores.detach().cpu().numpy() if isinstance(scores, Tensor) else scores
    # Only what reaches the k-th highest needs sorting.
    near = (
        np.flatnonzero(~(values < -np.partition(-values, k - 1)[k - 1]))
        if 0 < k < len(values)
        else np.arange(len(values))
    )
    return near[np.argsort(-values[near], kind="stable")[:k]].tolist()
