"""Running a method on one set of training cells."""

from dataclasses import dataclass, field, replace

import numpy as np

from genepanel.compute import resolve_device
from genepanel.runners import SERIAL, Runner, Tick
from genepanel.seeds import derive_seed
from genepanel.selection.methods.reconstruction import Reconstruction
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector
from genepanel.selection.registry import Method
from genepanel.selection.space import SearchSpace

RESAMPLED_SHARE = 0.8


@dataclass(frozen=True)
class Choice:
    """Genes are columns of the sample, with the included ones first."""

    panel: list[int]
    notes: list[str] = field(default_factory=list)
    trials: list[list[int]] = field(default_factory=list)
    """Repeats on the same training cells. Empty where the searches of the folds serve as trials."""
    validation_losses: list[float] = field(default_factory=list)


def pose(method: Method, space: SearchSpace, k: int, share: float = 1, validated: bool = False) -> Problem:
    """The problem as this method takes it, or an error if there is no answer."""
    problem = space.problem(k, method.label_weight, validated or method.selector.needs_validation())
    space.check_support(problem, k, share)
    return replace(problem, conditioned=method.selector.included == "regressed out")


def choose(selector: Selector, problem: Problem, seed: int, tick: Tick) -> Choice:
    # On a copy, whose tensors are freed when it is done.
    ranking = selector.select(replace(problem), problem.k, seed, tick) if problem.k else Ranking([])
    return Choice(_columns(problem, ranking), list(ranking.notes))


def choose_with_trials(
    method: Method, space: SearchSpace, k: int, trials: int, tick: Tick, runner: Runner = SERIAL
) -> Choice:
    """The papers' way, on one split: trials on the same training cells, of which validation cells pick the best.

    A method that refits has nothing to pick. Its trials only measure stability, beside one fit on all the cells.
    """
    selector, seed = method.selector, space.options.seed
    if selector.refits:
        final = choose(selector, pose(method, space, k), derive_seed(seed, "panel"), tick)
        if trials <= 1:
            return replace(final, trials=[final.panel])
    problem = pose(method, space, k, validated=True)
    if not problem.k:
        return Choice(problem.included.tolist(), [], [problem.included.tolist()] * trials)
    seeds, stack = [derive_seed(seed, "trial", trial) for trial in range(trials)], selector.stack_size(space.device)
    stacks = [seeds[start : start + stack] for start in range(0, trials, stack)]
    results = dict(
        runner.map(
            _run_stack, (selector, problem, selector.resamples and trials > 1, space.options.device), stacks, tick
        )
    )
    rankings = [ranking for index in range(len(stacks)) for ranking in results[index]]
    panels, losses = [_columns(problem, ranking) for ranking in rankings], []
    if trials > 1:
        judge = Reconstruction(problem, problem.k, derive_seed(seed, "choice"))
        losses = [judge.validation_loss(ranking.genes) for ranking in rankings]
    if not selector.refits:
        best = int(np.argmin(losses or [0]))
        final = Choice(panels[best], list(rankings[best].notes))
    return replace(final, trials=panels, validation_losses=losses)


def _run_stack(shared: tuple[Selector, Problem, bool, str], seeds: list[int], tick: Tick) -> list[Ranking]:
    selector, problem, resample, device = shared
    if (own := resolve_device(device)) != problem.device:  # a worker may lack the client's GPU
        problem = replace(problem, device=own)
    if resample:  # without replacement: a repeated cell would be its own nearest neighbour
        size = max(round(RESAMPLED_SHARE * len(problem.cells)), problem.k + 1)
        rows = np.random.default_rng(derive_seed(seeds[0], "resample")).permutation(len(problem.cells))[:size]
        problem = replace(problem, cells=problem.cells[np.sort(rows)])
    return selector.select_stack(problem, problem.k, seeds, tick)


def _columns(problem: Problem, ranking: Ranking) -> list[int]:
    return [*problem.included.tolist(), *problem.candidates[ranking.genes].tolist()]
