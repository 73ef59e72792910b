"""What a pilot adds to a panel, and how often the real recall lies inside the forecast."""

import warnings

import anndata
import numpy as np
import pandas as pd
from harness import print_table
from typing_cases import PAIRS, SIZES, judge, panel

import genepanel

PILOT_SIZES = (10, 30)
FEWEST_GENES = 70  # of a pair, for a pilot to have a choice


def pilot() -> None:
    """Half of the tissue's cells are the pilot, and the judge sees only the others."""
    rows = []
    for name in (name for name in PAIRS if judge(name).tissue.n_vars >= FEWEST_GENES):
        whole = judge(name)
        piloted = np.random.default_rng(0).random(whole.tissue.n_obs) < 0.5
        other = whole.part(np.flatnonzero(~piloted))
        unlabelled = anndata.AnnData(whole.tissue.X[piloted], var=whole.tissue.var)
        for k in PILOT_SIZES:
            run = genepanel.select(whole.reference, k, labels="cell_type", pilot=unlabelled, report=False, threads=1)
            ours, theirs = other.score(run.panel), other.score(panel(name, k))
            rows.append([name, k, *(ours[score] - theirs[score] for score in ("resolves", "transfers"))])
    means = pd.DataFrame(rows).iloc[:, 2:].mean()
    print_table(["pair", "k", "resolves over top markers", "transfers"], [*rows, ["mean", "", *means]])


def forecast() -> None:
    rows = []
    for name in PAIRS:
        reference, tissue = judge(name).reference, judge(name).tissue
        for k in SIZES:
            scores = genepanel.evaluate(reference, panel(name, k), labels="cell_type", threads=1).report.panels[0]
            cells = genepanel.annotate(reference, tissue[:, panel(name, k)].copy(), labels="cell_type").cells
            real, low, high = judge(name).recall(cells["best_label"]), scores.forecast.low, scores.forecast.high
            assayed = scores.assayed.classification.balanced_accuracy
            rows.append([name, k, assayed, low, high, real, "yes" if low <= real <= high else "no"])
    print_table(["pair", "k", "on reference cells", "low", "high", "real recall", "inside"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    pilot()
    forecast()
