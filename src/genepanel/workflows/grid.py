"""Fitting every method at every size, with each finished fit kept."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from genepanel.options import CompareOptions
from genepanel.output.work_folder import WorkFolder
from genepanel.runners import Runner, Tick
from genepanel.selection.problem import Problem
from genepanel.workflows.methods import Method
from genepanel.workflows.trials import Outcome, search

Problems = dict[tuple[int, float], tuple[Problem, Problem]]
"""By k and label weight."""


@dataclass(frozen=True)
class Fit:
    method: str
    k: int
    outcome: Outcome | None = None
    seconds: float | None = None
    candidates: int = 0
    error: str | None = None


def fit_grid(
    methods: Sequence[Method], problems: Problems, options: CompareOptions, work: WorkFolder, runner: Runner, tick: Tick
) -> list[Fit]:
    sizes = sorted(options.k)
    # A ranked method runs once, at the largest size.
    source = {
        (index, k): sizes[-1] if method.selector.nested else k for index, method in enumerate(methods) for k in sizes
    }

    def key(index: int, k: int) -> object:
        method = methods[index]
        settings = method.selector.model_dump(mode="json")
        return [method.name, settings, method.label_weight, options.trials, options.max_candidates, k]

    runs = dict.fromkeys((index, k) for (index, _), k in source.items())
    missing, errors = [run for run in runs if work.get(key(*run)) is None], {}
    items = [(methods[index], k, options.trials) for index, k in missing]
    for position, piece in runner.map(_fit, problems, items, tick):
        if isinstance(piece, str):
            errors[missing[position]] = piece
        else:
            work.put(key(*missing[position]), piece)

    fits = []
    for (index, k), largest in source.items():
        method = methods[index]
        if (index, largest) in errors:
            fits.append(Fit(method.name, k, error=errors[index, largest]))
            continue
        piece, problem = work.get(key(index, largest)), problems[largest, method.label_weight][0]
        whole = Outcome(**piece["outcome"])
        size = len(whole.panel) - (largest - k)
        outcome = replace(whole, panel=whole.panel[:size], trials=[trial[:size] for trial in whole.trials])
        fits.append(Fit(method.name, k, outcome, piece["seconds"], len(problem.candidates) + len(problem.included)))
    return fits


def _fit(problems: Problems, item: tuple[Method, int, int], tick: Tick) -> dict[str, Any] | str:
    """The finished piece, or what went wrong."""
    method, k, trials = item
    start = time.perf_counter()
    try:
        outcome = search(method.selector, *problems[k, method.label_weight], trials, tick)
    except Exception as error:  # one method's failure must not cost the others
        return f"{type(error).__name__}: {error}"
    return {"outcome": asdict(outcome), "seconds": time.perf_counter() - start}
