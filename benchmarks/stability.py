"""How far the default method gives the same 20 genes with other seeds."""

from itertools import combinations
from statistics import fmean

from harness import SETS, genepanel, print_table, train_file

MODES = {"with labels": ("--labels", "cell_type"), "without": ()}


def panel(name: str, *options: object) -> set[str]:
    return set(genepanel("select", train_file(name), "--k", 20, "--no-report", "--threads", 1, *options).output.split())


if __name__ == "__main__":
    rows = []
    for mode, options in MODES.items():
        means = []
        for name in SETS:
            panels = [panel(name, *options, "--seed", seed) for seed in range(3)]
            means.append(fmean(len(a & b) / len(a | b) for a, b in combinations(panels, 2)))
        rows.append([mode, *(f"{mean:.2f}" for mean in (*means, fmean(means)))])
    print_table(["Jaccard over 3 seeds, k = 20", *SETS, "mean"], rows)
