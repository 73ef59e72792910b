"""Running a method several times, and settling on one panel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from genepanel.compute import derive_seed
from genepanel.feedback import Progress
from genepanel.selectors.problem import Problem
from genepanel.selectors.protocol import Ranking, Selector, Tick
from genepanel.selectors.reconstruction import Reconstruction

RESAMPLED_SHARE = 0.8


@dataclass(frozen=True)
class Outcome:
    """Genes are columns of the dataset, with the included ones first."""

    panel: list[int]
    trials: list[list[int]]
    validation_losses: list[float]
    notes: list[str]


def run_stack(selector: Selector, problem: Problem, seeds: Sequence[int], resample: bool, tick: Tick) -> list[Ranking]:
    """A pure function of its arguments: the unit of work that a process can be handed."""
    if resample:
        size = max(round(RESAMPLED_SHARE * len(problem.cells)), problem.k + 1)
        problem = problem.resample(size, derive_seed(seeds[0], "resample"))
    return selector.select_stack(problem, problem.k, seeds, tick)


def search(selector: Selector, train: Problem, whole: Problem, trials: int, progress: Progress) -> Outcome:
    """`whole` is the same problem on training and validation cells together."""
    if not train.k:
        return Outcome(train.included.tolist(), [train.included.tolist()] * trials, [], [])
    # Fresh copies: their tensors are freed as soon as each stage is over.
    train, whole = (replace(problem, conditioned=selector.included == "regressed out") for problem in (train, whole))
    seeds = [derive_seed(train.seed, "trial", trial) for trial in range(trials)]
    panels, losses = [], []
    if trials > 1 or not selector.refits:
        rankings = _run_trials(selector, train, seeds, progress)
        panels = [_columns(train, ranking) for ranking in rankings]
        if trials > 1:
            judge = Reconstruction(train, train.k, derive_seed(train.seed, "choice"))
            losses = [judge.validation_loss(ranking.genes) for ranking in rankings]
            del judge
        if not selector.refits:
            best = int(np.argmin(losses or [0]))
            return Outcome(panels[best], panels, losses, list(rankings[best].notes))
    del train
    seed = derive_seed(whole.seed, "refit")
    (final,) = run_stack(selector, whole, [seed], False, lambda share: progress("Choosing on all cells", share))
    panel = _columns(whole, final)
    return Outcome(panel, panels or [panel], losses, list(final.notes))


def _run_trials(selector: Selector, problem: Problem, seeds: Sequence[int], progress: Progress) -> list[Ranking]:
    rankings = []
    for start in range(0, len(seeds), selector.stack_size()):
        stack = seeds[start : start + selector.stack_size()]

        def tick(share: float, start: int = start, size: int = len(stack)) -> None:
            progress("Running trials", (start + share * size) / len(seeds))

        rankings += run_stack(selector, problem, stack, selector.resamples and len(seeds) > 1, tick)
        tick(1)
    return rankings


def _columns(problem: Problem, ranking: Ranking) -> list[int]:
    return [*problem.included.tolist(), *problem.candidates[ranking.genes].tolist()]
