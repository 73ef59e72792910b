"""The default selector for stability and speed. panels.py measures its quality."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations
from operator import attrgetter
from pathlib import Path
from statistics import fmean, median

from harness import SETS, Run, genepanel, print_table, timed, train_file

MODES = {"with labels": ("--labels", "cell_type"), "without": ()}
ROUNDS, TIMES = 5, ("cpu_seconds", "seconds")
START_UP = """
import contextlib, sys, genepanel.cli.app
sys.argv[1:] = ["--version"]
with contextlib.suppress(SystemExit):
    genepanel.cli.app.main()
import anndata, genepanel.api.select, genepanel.report.html
"""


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
    """The commands take turns, so that a slow spell of the machine falls on all of them. Times are medians."""
    data = train_file("pbmc3k")

    def select(k: int, *options: object, threads: int = 1, source: Path | None = None) -> Callable[[], Run]:
        command = ("select", data, "--labels", "cell_type", "--k", k, "--threads", threads, *options)
        return partial(genepanel, *command, one_thread=threads == 1, source=source)

    with tempfile.TemporaryDirectory() as folder:
        out = ("--out", Path(folder, "run"), "--force")
        commands = {
            "start-up": partial(timed, [sys.executable, "-c", START_UP]),
            "list": select(50, "--no-report"),
            "list, k = 500": select(500, "--no-report"),
            "default": select(50, *out),
            "default, two threads": select(50, *out, threads=2),
        }
        if earlier:
            commands["default, earlier version"] = select(50, "--out", Path(folder, "old"), "--force", source=earlier)
        rounds = [{name: command() for name, command in commands.items()} for _ in range(ROUNDS)]
    runs = {name: [one[name] for one in rounds] for name in commands}
    if spapros_python:
        runs["Spapros"] = [timed([spapros_python, Path(__file__).with_name("run_spapros.py"), data, 50])]
    cpu, wall = ({name: median(map(attrgetter(time), own)) for name, own in runs.items()} for time in TIMES)
    print_table(
        ["pbmc3k with labels, k = 50", "CPU s", "wall s"], [[n, f"{cpu[n]:.1f}", f"{wall[n]:.1f}"] for n in runs]
    )
    gain = (wall["default"] - wall["start-up"]) / (wall["default, two threads"] - wall["start-up"])
    rows = [["one thread over two, after start-up", gain, "at least 1.5"]]
    if earlier:
        rows.append(
            ["default over the earlier version", cpu["default"] / cpu["default, earlier version"], "at most 0.4"]
        )
    if spapros_python:
        rows.append(["Spapros over the list", cpu["Spapros"] / cpu["list"], "at least 100"])
    print_table(["ratio", "measured", "target"], rows)
    panels = {run.output for name in ("list", "default", "default, two threads") for run in runs[name]}
    print(f"Distinct panels at k = 50: {len(panels)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["stability", "speed"])
    parser.add_argument("--spapros", type=Path, help="the python of an environment with spapros and numpy<2.4")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version, to time beside this one")
    arguments = parser.parse_args()
    for name, part in {"stability": stability, "speed": lambda: speed(arguments.spapros, arguments.earlier)}.items():
        if name in (arguments.only or [name]):
            part()
