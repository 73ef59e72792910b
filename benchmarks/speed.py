"""The speed of select against an earlier version and Spapros, its growth with k, and a whole-brain taxonomy."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from harness import Run, genepanel, print_table, timed, train_file
from taxonomy import LEVELS, Taxonomy

START_UP = """
import contextlib, sys, genepanel.cli.app
sys.argv[1:] = ["--version"]
with contextlib.suppress(SystemExit):
    genepanel.cli.app.main()
import anndata, genepanel.api.select, genepanel.report.html
"""


def select(data: Path, labels: str, k: int, out: Path | None, source: Path | None = None) -> Callable[[], Run]:
    ending = ("--out", out, "--force") if out else ("--no-report",)
    return partial(genepanel, "select", data, "--labels", labels, "--k", k, "--threads", 1, *ending, source=source)


def in_turn(title: str, commands: dict[str, Callable[[], Run]], rounds: int) -> dict[str, float]:
    """Median CPU seconds. The commands take turns, so that a slow spell of the machine falls on all of them."""
    runs = [{name: command() for name, command in commands.items()} for _ in range(rounds)]
    seconds = {name: median(one[name].cpu_seconds for one in runs) for name in commands}
    rows = [[name, f"{seconds[name]:.1f}", f"{runs[0][name].peak_gib:.1f}"] for name in commands]
    print_table([title, "CPU s", "peak GiB"], rows)
    return seconds


def small(folder: Path, arguments: argparse.Namespace) -> None:
    on_pbmc = partial(select, data := train_file("pbmc3k"), "cell_type")
    commands = {
        "start-up": partial(timed, [sys.executable, "-c", START_UP]),
        "list": on_pbmc(50, None),
        "default": on_pbmc(50, folder / "run"),
        "default, k = 1,000": on_pbmc(1000, folder / "run"),
    }
    commands |= {"earlier": on_pbmc(50, folder / "old", arguments.earlier)} if arguments.earlier else {}
    seconds, rows = in_turn("pbmc3k, k = 50", commands, 5), []
    if arguments.earlier:
        rows.append(["default over the earlier version", seconds["default"] / seconds["earlier"], "at most 0.6"])
    if arguments.spapros:
        rival = timed([arguments.spapros, Path(__file__).with_name("run_spapros.py"), data, 50]).cpu_seconds
        rows.append([f"Spapros ({rival:.0f} s) over the list", rival / seconds["list"], "at least 100"])
    print_table(["ratio", "measured", "target"], rows)


def large(folder: Path, arguments: argparse.Namespace) -> None:
    simulated = partial(select, Taxonomy([8, 25, 100]).write(folder / "cells.h5ad", 20_000), "cluster")
    commands = {f"k = {k}": simulated(k, folder / "run") for k in (100, 500, 1000)}
    commands |= {"earlier": simulated(500, folder / "old", arguments.earlier)} if arguments.earlier else {}
    seconds = in_turn("20,000 cells of 100 types", commands, 1)
    rows = [["k = 1,000 over k = 100", seconds["k = 1000"] / seconds["k = 100"], "at most 10"]]
    if arguments.earlier:
        rows.append(["k = 500 over the earlier version", seconds["k = 500"] / seconds["earlier"], "at most 0.2"])
    print_table(["ratio", "measured", "target"], rows)


def whole_brain(folder: Path, _: argparse.Namespace) -> None:
    """The file takes 7 GB of disk."""
    data, out = Taxonomy([34, 338, 1200, 5000], 20_000).write(folder / "brain.h5ad", 500_000), folder / "brain"
    labels = [part for level in LEVELS for part in ("--labels", level)]
    run = genepanel("select", data, *labels, "--k", 500, "--threads", 1, "--out", out)
    report = json.loads((out / "report.json").read_text())
    rows = [
        [one["name"], *(one["assayed"]["levels"][level]["balanced_accuracy"] for level in LEVELS)]
        for one in (report, *report["baselines"])
    ]
    print_table(["balanced accuracy as assayed", *LEVELS], rows)
    cells = [one["test_cells"] for one in report["classification"]["recall"]]
    figures = {
        "CPU s": f"{run.cpu_seconds:.0f}",
        "peak GiB (target 8)": f"{run.peak_gib:.2f}",
        "cells in the sample": sum(cells),
        "types in it": len(cells),
        "fewest cells of a type": min(cells),
    }
    figures |= {
        f"{name}, MB": f"{(out / name).stat().st_size / 1e6:.0f}" for name in ("report.html", "report.json", "model.h5")
    }
    print_table(list(figures), [list(figures.values())])


if __name__ == "__main__":
    parts = {"small": small, "large": large, "whole-brain": whole_brain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--spapros", type=Path, help="the python of an environment with spapros and numpy<2.4")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version, to time beside this one")
    arguments = parser.parse_args()
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments)
