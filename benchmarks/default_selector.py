"""The default selector for stability and speed. tissue.py measures its quality."""

import argparse
import sys
import tempfile
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean

from harness import SETS, Run, genepanel, print_table, timed, train_file

MODES = {"with labels": ("--labels", "cell_type"), "without": ()}


@cache
def panel(name: str, k: int, *options: object) -> str:
    """One trial, since the panel comes from the fit on all cells whatever the number of trials."""
    common = ("--test-fraction", 0, "--no-report", "--trials", 1, "--threads", 1)
    return genepanel("select", train_file(name), "--k", k, *common, *options).output


def stability() -> None:
    rows = []
    for mode, options in MODES.items():
        means = []
        for name in SETS:
            panels = [set(panel(name, 20, *options, *seed).split()) for seed in ((), ("--seed", 1), ("--seed", 2))]
            means.append(fmean(len(a & b) / len(a | b) for a, b in combinations(panels, 2)))
        rows.append([mode, *(f"{mean:.2f}" for mean in (*means, fmean(means)))])
    print_table(["Jaccard over 3 seeds, k = 20", *SETS, "mean"], rows)


def speed(spapros_python: Path | None, earlier: Path | None) -> None:
    """Each of our commands is the quickest of three."""
    data = train_file("pbmc3k")

    def select(k: int, *options: object, threads: int = 1, source: Path | None = None) -> Run:
        command = ("select", data, "--labels", "cell_type", "--k", k, "--threads", threads, *options)
        runs = [genepanel(*command, one_thread=threads == 1, source=source) for _ in range(3)]
        return min(runs, key=lambda run: run.seconds)

    with tempfile.TemporaryDirectory() as folder:
        out = ("--out", Path(folder, "run"), "--force")
        runs = {"no report, k = 50": select(50, "--no-report"), "no report, k = 500": select(500, "--no-report")}
        runs |= {"default": select(50, *out), "default, two threads": select(50, *out, threads=2)}
        if earlier:
            runs["default, earlier version"] = select(50, "--out", Path(folder, "old"), "--force", source=earlier)
    runs["start-up"] = timed([sys.executable, "-c", "import anndata, genepanel.api.select, genepanel.report.html"])
    if spapros_python:
        runs["Spapros, k = 50"] = timed([spapros_python, Path(__file__).with_name("run_spapros.py"), data, 50])
    rows = [[name, f"{run.cpu_seconds:.1f}", f"{run.seconds:.1f}"] for name, run in runs.items()]
    print_table(["pbmc3k with labels", "CPU s", "wall s"], rows)
    one, two, start = (runs[name] for name in ("default", "default, two threads", "start-up"))
    gain = (one.seconds - start.seconds) / (two.seconds - start.seconds)
    print(f"After start-up, two threads are {gain:.2f} times as fast. The same panel: {one.output == two.output}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["stability", "speed"])
    parser.add_argument("--spapros", type=Path, help="the python of an environment with spapros and numpy<2.4")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version, to time beside this one")
    arguments = parser.parse_args()
    for name, part in {"stability": stability, "speed": lambda: speed(arguments.spapros, arguments.earlier)}.items():
        if name in (arguments.only or [name]):
            part()
