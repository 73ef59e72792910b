"""Running a method several times, and settling on one panel."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from genepanel.compute import derive_seed
from genepanel.runners import SERIAL, Runner, Tick
from genepanel.selection.methods.reconstruction import Reconstruction
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector

RESAMPLED_SHARE = 0.8


@dataclass(frozen=True)
class Outcome:
    """Genes are columns of the dataset, with the included ones first."""

    panel: list[int]
    trials: list[list[int]]
    validation_losses: list[float]
    notes: list[str]


class _Job(NamedTuple):
    """A stack of trials, or the last fit: the unit of work that a process can be handed."""

    seeds: list[int]
    resample: bool = False
    final: bool = False


def search(
    selector: Selector, train: Problem, whole: Problem, trials: int, tick: Tick, runner: Runner = SERIAL
) -> Outcome:
    """`whole` is the same problem on training and validation cells together."""
    if not train.k:
        return Outcome(train.included.tolist(), [train.included.tolist()] * trials, [], [])
    train, whole = (replace(problem, conditioned=selector.included == "regressed out") for problem in (train, whole))
    seeds = [
        derive_seed(train.seed, "trial", trial) for trial in range(0 if trials == 1 and selector.refits else trials)
    ]
    stack, resample = selector.stack_size(train.device), selector.resamples and trials > 1
    jobs = [_Job(seeds[start : start + stack], resample) for start in range(0, len(seeds), stack)]
    jobs += [_Job([derive_seed(whole.seed, "refit")], final=True)] * selector.refits
    results = dict(runner.map(_run, (selector, train, whole), jobs, tick))
    rankings = [ranking for index in range(len(jobs)) for ranking in results[index]]
    panels, losses = [_columns(train, ranking) for ranking in rankings[: len(seeds)]], []
    if trials > 1:
        judge = Reconstruction(train, train.k, derive_seed(train.seed, "choice"))
        losses = [judge.validation_loss(ranking.genes) for ranking in rankings[:trials]]
    best = rankings[-1 if selector.refits else int(np.argmin(losses or [0]))]
    panel = _columns(whole if selector.refits else train, best)
    return Outcome(panel, panels or [panel], losses, list(best.notes))


def _run(shared: tuple[Selector, Problem, Problem], job: _Job, tick: Tick) -> list[Ranking]:
    selector, train, whole = shared
    problem = replace(whole) if job.final else train  # a copy, whose tensors are freed when it is done
    if job.resample:
        size = max(round(RESAMPLED_SHARE * len(problem.cells)), problem.k + 1)
        problem = problem.resample(size, derive_seed(job.seeds[0], "resample"))
    return selector.select_stack(problem, problem.k, job.seeds, tick)


def _columns(problem: Problem, ranking: Ranking) -> list[int]:
    return [*problem.included.tolist(), *problem.candidates[ranking.genes].tolist()]
