"""The default selector against its targets: quality by the independent judge, stability, and speed."""

import argparse
import tempfile
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean

from harness import SETS, genepanel, judge, print_table, reference_scores, timed, train_file

SIZES = (20, 50)
MODES = {"with labels": ("--labels", "cell_type"), "without": ()}
EXTRAS = ((), ("--keep-abundant",))
TARGETS = {"with labels": ("+0.09", "0.97"), "without": ("+0.03", "0.99")}


@cache
def panel(name: str, k: int, *options: object) -> str:
    """One trial, since the panel comes from the fit on all cells whatever the number of trials."""
    common = ("--test-fraction", 0, "--no-report", "--trials", 1, "--threads", 1)
    return genepanel("select", train_file(name), "--k", k, *common, *options).output


@cache
def judged(name: str) -> dict[str, dict[str, float]]:
    """Every panel of a set in one call, as the judge is slow to start."""
    panels = list({panel(name, k, *options, *extra) for k in SIZES for options in MODES.values() for extra in EXTRAS})
    return dict(zip(panels, judge(name, panels), strict=True))


def scores(name: str, k: int, *options: object) -> dict[str, float]:
    return judged(name)[panel(name, k, *options)]


def quality() -> None:
    greedy, spapros = ({c: reference_scores(m, c) for c in ("assay", "explained")} for m in ("greedy", "spapros"))
    cases = [(name, k) for name in SETS for k in SIZES]
    rows = []
    for mode, options in MODES.items():
        for extra in EXTRAS:
            ours = {case: scores(*case, *options, *extra) for case in cases}
            over = [fmean(ours[c]["assay"] - rival["assay"][c] for c in rival["assay"]) for rival in (greedy, spapros)]
            explained = sum(ours[case]["explained"] for case in cases) / sum(greedy["explained"].values())
            assay, share = TARGETS[mode]
            rows.append(
                [" ".join([mode, *extra]), f"{over[0]:+.3f} ({assay})", f"{over[1]:+.3f}", f"{explained:.3f} ({share})"]
            )
    print_table(
        ["mean (target)", "`assay` over greedy", "over Spapros (+0.03 with labels)", "`explained` × greedy"], rows
    )
    rows = []
    for case in cases:
        ours = [scores(*case, *options) for options in MODES.values()]
        assays = [*(one["assay"] for one in ours), greedy["assay"][case], spapros["assay"].get(case, "")]
        rows.append([*case, *assays, *(one["explained"] for one in ours), greedy["explained"][case]])
    print_table(
        ["set", "k", "`assay`, labels", "none", "greedy", "Spapros", "`explained`, labels", "none", "greedy"], rows
    )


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
    parser.add_argument("--only", nargs="+", choices=["quality", "stability", "speed"])
    parser.add_argument("--spapros", type=Path, help="the python of an environment with spapros and numpy<2.4")
    arguments = parser.parse_args()
    for name, part in {"quality": quality, "stability": stability, "speed": lambda: speed(arguments.spapros)}.items():
        if name in (arguments.only or [name]):
            part()
