"""Every method and command that can use a GPU, compared with the CPU for result and time. It needs no outside data.

The exit status is 1 if a result on the GPU differs from that on the CPU by more than the tolerance.
"""

import argparse
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import numpy as np
import torch
from harness import print_table
from taxonomy import Taxonomy

import genepanel
from genepanel.selection.registry import METHODS

K, LABELS = 20, "cluster"
# The devices round differently, and the trained methods also draw other random numbers. So panels may differ, and
# their scores are compared.
SAME_VARIANCE, SAME_SCORE, SAME_LABELS, SAME_VALUE = 0.05, 0.02, 0.01, 0.001
OTHER_SEEDS = (1, 2, 3)  # a method whose score varies more between these may differ as much between devices


class Check(NamedTuple):
    name: str
    cpu_seconds: float
    gpu_seconds: float
    measure: str
    difference: float
    tolerance: float


def timed(call: Callable[..., Any], **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(**options), time.perf_counter() - start


def on_both(call: Callable[..., Any], gpu: str) -> tuple[Any, Any, tuple[float, float]]:
    (first, cpu_seconds), (second, gpu_seconds) = (timed(call, device=device) for device in ("cpu", gpu))
    return first, second, (cpu_seconds, gpu_seconds)


def methods(reference: anndata.AnnData, new_cells: anndata.AnnData, gpu: str) -> Iterator[Check]:
    """Panels that differ are scored on the CPU in new cells, beside the CPU's panels from other seeds."""
    for method in METHODS:
        search = partial(genepanel.select, reference, K, method=method, labels=LABELS, report=False, trials=1)
        first, second, times = on_both(search, gpu)
        if (shared := len(set(first.panel) & set(second.panel))) == K:
            yield Check(method, *times, "genes that differ", 0, 0)
            continue
        panels = {"gpu": second.panel, "cpu": first.panel}
        panels |= {f"seed {seed}": search(seed=seed, device="cpu").panel for seed in OTHER_SEEDS}
        scores = genepanel.evaluate(new_cells, panels, device="cpu", test_fraction=0.5).report.panels
        own, *others = (1 - one.imputation.loss for one in scores)
        tolerance = max(SAME_VARIANCE, np.ptp(others) / np.mean(others))
        measure = f"relative variance explained ({shared} genes shared)"
        yield Check(method, *times, measure, abs(own / np.mean(others) - 1), tolerance)


def commands(taxonomy: Taxonomy, reference: anndata.AnnData, gpu: str) -> Iterator[Check]:
    first, run, times = on_both(partial(genepanel.select, reference, 300, labels=LABELS), gpu)
    accuracies = [one.report.best_typing.balanced_accuracy for one in (first, run)]
    yield Check("select with scores, k = 300", *times, "balanced accuracy", abs(np.subtract(*accuracies)), SAME_SCORE)
    tissue = taxonomy.tissue(run.panel, 100_000)
    first, second, times = on_both(partial(genepanel.annotate, run, tissue), gpu)
    differing = np.mean(first.cells["predicted_label"] != second.cells["predicted_label"])
    yield Check("annotate, 100,000 cells", *times, "share of the labels", differing, SAME_LABELS)
    first, second, times = on_both(partial(genepanel.impute, run, tissue[::20].copy()), gpu)
    error = np.linalg.norm(first.X - second.X) / np.linalg.norm(first.X)
    yield Check("impute, 5,000 cells", *times, "relative error of the values", error, SAME_VALUE)


def trials(reference: anndata.AnnData, gpu: str) -> None:
    rows = []
    for method in ("bernoulli-rae", "gaussian-rae"):
        search = partial(genepanel.select, reference, K, method=method, test_fraction=0, report=False)
        (cpu_one, gpu_one), (cpu_many, gpu_many) = (on_both(partial(search, trials=n), gpu)[2] for n in (1, 20))
        figures = cpu_one, cpu_many, gpu_one, gpu_many, gpu_many / gpu_one
        rows.append([method, *(f"{figure:.1f}" for figure in figures)])
    print_table(["seconds", "CPU, 1 trial", "CPU, 20", "GPU, 1 trial", "GPU, 20", "GPU, 20 over 1"], rows)


def show(checks: Iterator[Check]) -> list[str]:
    """Print the checks, and return the names of those that failed."""
    done = list(checks)
    rows = [
        [c.name, f"{c.cpu_seconds:.1f}", f"{c.gpu_seconds:.1f}", c.measure, f"{c.difference:.4f}", f"{c.tolerance:.2g}"]
        for c in done
    ]
    print_table(["", "CPU s", "GPU s", "compared by", "difference", "tolerance"], rows)
    return [check.name for check in done if not check.difference <= check.tolerance]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["methods", "commands", "trials"])
    parser.add_argument("--device", default="cuda", help="the device to compare with the CPU")
    arguments = parser.parse_args()
    parts, gpu, failed = arguments.only or ["methods", "commands", "trials"], arguments.device, []
    if gpu == "cuda" and not torch.cuda.is_available():
        sys.exit("This needs a GPU, and a build of torch with CUDA.")
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    print(f"{torch.cuda.get_device_name() if gpu == 'cuda' else gpu}, {torch.get_num_threads()} CPU threads, ", end="")
    print(f"torch {torch.__version__}\n")
    small, large = Taxonomy([5, 20], genes=2000), Taxonomy([8, 25, 100])
    with tempfile.TemporaryDirectory() as folder:
        reference, new_cells = (
            anndata.read_h5ad(small.write(Path(folder, f"{seed}.h5ad"), 3000, 5000, seed)) for seed in (0, 1)
        )
        for method in ("forward-rae", "gaussian-rae"):  # imports and the first kernels are not timed
            on_both(
                partial(genepanel.select, reference[::10].copy(), 5, method=method, test_fraction=0.2, trials=1), gpu
            )
        if "methods" in parts:
            failed += show(methods(reference, new_cells, gpu))
        if "commands" in parts:
            failed += show(commands(large, anndata.read_h5ad(large.write(Path(folder, "large.h5ad"), 20_000)), gpu))
        if "trials" in parts:
            trials(reference, gpu)
    sys.exit(f"These differ between the devices: {', '.join(failed)}." if failed else 0)
