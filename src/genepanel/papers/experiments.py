"""The papers' further experiments, on the panels that a comparison found."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import torch

from genepanel.data.split import Split
from genepanel.messages import Progress
from genepanel.models.inputs import PanelInputs
from genepanel.options import CompareOptions
from genepanel.output.work_folder import WorkFolder
from genepanel.papers.error_curve import error_curve
from genepanel.papers.simulated import KINDS, Kind, Tasks
from genepanel.run.schema import Experiments
from genepanel.seeds import derive_seed


def experiment_size(options: CompareOptions) -> int:
    return options.experiment_k or sorted(options.k)[len(options.k) // 2]


def run_experiments(
    split: Split,
    panels: Mapping[tuple[str, int], list[int]],
    options: CompareOptions,
    device: torch.device,
    work: WorkFolder,
    progress: Progress,
) -> Experiments:
    """`panels` is by method and size, and never saw the split's test cells."""
    found = Experiments(k=experiment_size(options))
    seed, wanted = derive_seed(options.seed, "experiments"), options.experiment
    kinds = KINDS if "simulated" in wanted else KINDS[:1] if "linear-models" in wanted else ()

    @cache
    def tasks(kind: Kind) -> Tasks:
        return Tasks.simulate(split, kind, options.tasks, derive_seed(seed, kind), device)

    def inputs(panel: list[int]) -> PanelInputs:
        return PanelInputs.of(split, panel, device, corrected=True)

    def network_errors(kind: Kind, panel: list[int]) -> list[float]:
        return tasks(kind).network_errors(inputs(panel), options.recipe, seed)

    def kept(key: object, compute: Callable[[], object]) -> Any:
        if work.get(key) is None:
            work.put(key, compute())
        return work.get(key)

    for done, ((method, k), panel) in enumerate(panels.items()):
        if wanted:
            progress("Running experiments", done / len(panels))
        if k == found.k:
            for kind in kinds:
                errors = kept([kind, options.tasks, sorted(panel)], partial(network_errors, kind, panel))
                found.task_errors.setdefault(kind, {})[method] = errors
            if "linear-models" in wanted:
                found.linear_model_errors[method] = tasks("linear").linear_errors(inputs(panel))
        if k == max(options.k) and "error-curve" in wanted:
            curve = kept(["curve", panel], partial(error_curve, split, panel, seed, device))
            found.error_curves[method] = {int(size): error for size, error in curve.items()}
    return found
