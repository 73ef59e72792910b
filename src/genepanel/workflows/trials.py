"""Running a method several times, and settling on one panel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from genepanel.compute import derive_seed
from genepanel.errors import GenepanelError
from genepanel.feedback import Progress
from genepanel.preprocess.candidates import choose_candidates
from genepanel.preprocess.dataset import Dataset
from genepanel.selectors.problem import Problem
from genepanel.selectors.protocol import Ranking, Selector, Tick
from genepanel.selectors.reconstruction import Reconstruction

RESAMPLED_SHARE = 0.8


@dataclass(frozen=True)
class Outcome:
    """Genes are columns of the dataset."""

    panel: list[int]
    trials: list[list[int]]
    validation_losses: list[float]
    notes: list[str]


def make_problem(dataset: Dataset, k: int, most: int, weight: float, seed: int, device: torch.device) -> Problem:
    candidates = choose_candidates(dataset, k, most, weight > 0)
    variances = dataset.variances[candidates]
    problem = Problem(dataset.train, dataset.validation, candidates, variances, weight, device, seed)
    if (rank := problem.rank(k)) < k:
        raise GenepanelError(
            f"--k {k} is more than {len(dataset.train):,} training samples can support: any {rank} independent "
            f"genes already fit them exactly. The largest --k is {rank}."
        )
    return problem


def run_stack(
    selector: Selector, problem: Problem, k: int, seeds: Sequence[int], resample: bool, tick: Tick
) -> list[Ranking]:
    """A pure function of its arguments: the unit of work that a process can be handed."""
    if resample:
        size = max(round(RESAMPLED_SHARE * len(problem.cells)), k + 1)
        problem = problem.resample(size, derive_seed(seeds[0], "resample"))
    return selector.select_stack(problem, k, seeds, tick)


def search(selector: Selector, problem: Problem, dataset: Dataset, k: int, trials: int, progress: Progress) -> Outcome:
    seeds = [derive_seed(problem.seed, "trial", trial) for trial in range(trials)]
    if trials == 1:
        whole = _with_validation(problem, dataset) if selector.refits else problem
        rankings = run_stack(selector, whole, k, seeds, False, lambda share: progress("Choosing genes", share))
        return _outcome(problem, rankings[0], rankings, [])

    rankings = []
    for start in range(0, trials, selector.stack_size()):
        stack = seeds[start : start + selector.stack_size()]

        def tick(share: float, start: int = start, size: int = len(stack)) -> None:
            progress("Running trials", (start + share * size) / trials)

        rankings += run_stack(selector, problem, k, stack, selector.resamples, tick)
        tick(1)
    judge = Reconstruction(problem, k, derive_seed(problem.seed, "choice"))
    losses = [judge.validation_loss(ranking.genes) for ranking in rankings]
    best_first = [rankings[index] for index in np.argsort(losses, kind="stable")]
    final = best_first[0]
    if selector.refits:
        whole, seed = _with_validation(problem, dataset), derive_seed(problem.seed, "refit")
        final = selector.refit(whole, k, best_first, seed, lambda share: progress("Refitting", share))
    return _outcome(problem, final, rankings, losses)


def _with_validation(problem: Problem, dataset: Dataset) -> Problem:
    variances = dataset.known.expression.variances() * dataset.spread**2
    return replace(problem, cells=dataset.known, variances=variances[problem.candidates])


def _outcome(problem: Problem, final: Ranking, trials: list[Ranking], losses: list[float]) -> Outcome:
    columns = [problem.candidates[ranking.genes].tolist() for ranking in (final, *trials)]
    return Outcome(columns[0], columns[1:], losses, list(final.notes))
