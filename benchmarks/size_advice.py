"""How much `--k auto` varies with the seed, and what twice its size gains on cells that it did not see."""

import argparse
import warnings

import numpy as np
from harness import SETS, print_table
from sklearn.linear_model import LogisticRegression
from typing_cases import FINE, judge

import genepanel

SEEDS, THINNINGS = 5, 3


def on_test_cells(name: str, k: int) -> float:
    """Balanced accuracy from counts that are thinned to half."""
    own = judge(name)
    genes = genepanel.select(
        own.reference, min(k, own.reference.n_vars), labels="cell_type", report=False, threads=1
    ).panel
    recalls = []
    for random in map(np.random.default_rng, range(THINNINGS)):
        train, test = (np.log1p(random.binomial(side.round().astype(int), 0.5)) for side in own.counts(genes))
        recalls.append(own.recall(LogisticRegression(class_weight="balanced").fit(train, own.known).predict(test)))
    return float(np.mean(recalls))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[*SETS, *FINE])
    warnings.simplefilter("ignore")
    rows = []
    for name in parser.parse_args().only:
        runs = (
            genepanel.select(judge(name).reference, "auto", labels="cell_type", report=False, threads=1, seed=seed)
            for seed in range(SEEDS)
        )
        sizes = [len(run.panel) for run in runs]
        size = int(np.median(sizes))
        rows.append(
            [
                name,
                min(sizes),
                max(sizes),
                max(sizes) / min(sizes),
                on_test_cells(name, 2 * size) - on_test_cells(name, size),
            ]
        )
    print_table(["data set", "smallest", "largest", "ratio", "gain from twice the median size"], rows)
