"""Whether a report tells the truth: its balanced accuracy beside that of the delivered panel on a test file.

Both are from counts thinned to half. The test file is scored by scikit-learn's class-balanced logistic model.
"""

import argparse
import warnings
from statistics import fmean

import anndata
import numpy as np
from harness import SETS, print_table, train_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import genepanel

THINNINGS = 3


def on_test_file(name: str, panel: list[str]) -> float:
    parts = [anndata.read_h5ad(train_file(name).with_name(f"{name}.{part}.h5ad")) for part in ("train", "test")]
    random, scores = np.random.default_rng(0), []
    for _ in range(THINNINGS):
        seen, unseen = (np.log1p(random.binomial(part[:, panel].to_df().astype(int), 0.5)) for part in parts)
        model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
        model.fit(seen, parts[0].obs["cell_type"])
        scores.append(balanced_accuracy_score(parts[1].obs["cell_type"], model.predict(unseen)))
    return fmean(scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--k", type=int, nargs="+", default=[20, 50])
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    rows, gaps = [], []
    for name, k in ((name, k) for name in SETS for k in parser.parse_args().k):
        run = genepanel.select(train_file(name), k, labels="cell_type", threads=1)
        typing, truth = run.report.assayed.classification, on_test_file(name, run.panel)
        gaps.append(typing.balanced_accuracy - truth)
        interval = "{:.3f} to {:.3f}".format(*typing.balanced_accuracy_interval)
        rows.append([name, k, typing.balanced_accuracy, interval, truth, f"{gaps[-1]:+.3f}"])
    print_table(["set", "k", "reported", "its interval", "on the test file", "gap"], rows)
    print(f"Mean gap {fmean(gaps):+.3f}; mean absolute gap {fmean(map(abs, gaps)):.3f}.")
