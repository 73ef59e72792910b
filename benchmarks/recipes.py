"""The fast recipe of the two RAEs: its quality against greedy, and its speed against the paper's recipe."""

import argparse
from statistics import fmean

from harness import SETS, genepanel, judge, print_table, reference_scores, train_file

METHODS = ("bernoulli-rae", "gaussian-rae")
COMMON = ("--k", 20, "--no-report", "--threads", 1)


def quality() -> None:
    """The stored greedy chose from all genes, and so do these."""
    greedy, options = reference_scores("greedy", "explained"), (*COMMON, "--keep-abundant", "--method")
    rows = []
    for name in SETS:
        panels = [genepanel("select", train_file(name), *options, method) for method in METHODS]
        scores = judge(name, [run.output for run in panels])
        rows.append([name, greedy[name, 20], *(score["explained"] for score in scores)])
    means = [fmean(column) for column in list(zip(*rows, strict=True))[1:]]
    rows += [["mean", *means], ["over greedy (target 0.99)", *(mean / means[0] for mean in means)]]
    print_table(["`explained` at k = 20", "greedy", *METHODS], rows)


def speed() -> None:
    rows = []
    for method in METHODS:
        command = ("select", train_file("zeisel"), *COMMON, "--trials", 1, "--test-fraction", 0.2, "--method", method)
        fast, paper = (genepanel(*command, "--recipe", recipe) for recipe in ("fast", "paper"))
        explained = [score["explained"] for score in judge("zeisel", [fast.output, paper.output])]
        times = [f"{figure:.1f}" for figure in (fast.seconds, paper.seconds, paper.seconds / fast.seconds)]
        rows.append([method, *times, *explained, explained[0] / explained[1]])
    header = ["zeisel", "fast s", "paper s", "speed-up (target 10)", "fast `explained`", "paper", "ratio (target 0.98)"]
    print_table(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["quality", "speed"])
    only = parser.parse_args().only
    for part in (quality, speed):
        if only in (None, part.__name__):
            part()
