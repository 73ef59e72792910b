"""The default selector for stability and speed. tissue.py measures its quality."""

import argparse
import tempfile
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean

from harness import SETS, genepanel, print_table, timed, train_file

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
    print_table(["Jaccard over 3 seeds, k = 20", *SETS, "mean (target 0.8)"], rows)


def speed(spapros_python: Path | None) -> None:
    data = train_file("pbmc3k")
    command, bare = ("select", data, "--labels", "cell_type", "--threads", 1), ("--trials", 1, "--no-report")
    base = genepanel(*command, "--k", 50, *bare).cpu_seconds
    with tempfile.TemporaryDirectory() as folder:
        others = [("the default command, k = 50", genepanel(*command, "--k", 50, "--out", folder), "at most 5")]
    others.append(("one trial, no report, k = 500", genepanel(*command, "--k", 500, *bare), "at most 15"))
    if spapros_python:
        run = timed([spapros_python, Path(__file__).with_name("run_spapros.py"), data, 50])
        others.append(("Spapros, k = 50", run, "at least 50"))
    rows = [[name, f"{run.cpu_seconds:.1f}", f"{run.cpu_seconds / base:.1f}", target] for name, run, target in others]
    print_table(
        ["pbmc3k with labels", "CPU s", "ratio", "target"],
        [["one trial, no report, k = 50", f"{base:.1f}", 1, ""], *rows],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["stability", "speed"])
    parser.add_argument("--spapros", type=Path, help="the python of an environment with spapros and numpy<2.4")
    arguments = parser.parse_args()
    for name, part in {"stability": stability, "speed": lambda: speed(arguments.spapros)}.items():
        if name in (arguments.only or [name]):
            part()
