"""What levels, a condition and target types gain, judged by scikit-learn on thinned counts of the test files."""

import warnings
from functools import cache

import anndata
import numpy as np
from harness import BENCHMARK, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score

import genepanel

COARSE = {"motor_cortex": "subclass", "pbmc_sorted": "major_type", "worm": "major_type", "zeisel": "major_type"}
TARGETS = [
    ("pbmc3k", ".* T"),
    ("pbmc3k", ".*Mono|DC"),
    ("pbmc_ifnb", "CD[48].* T"),
    ("pbmc_ifnb", "B.*"),
    ("pbmc_sorted", ".*(Reg|Memory|Naive Cytotoxic)"),
    ("motor_cortex", "Vip.*"),
    ("motor_cortex", "L5 IT.*"),
    ("zeisel", "Oligo.*"),
    ("worm", "ASI|AFD|ASK"),
]
# Never used to choose a setting.
FRESH_TARGETS = [
    ("pbmc_ifnb", ".*Mono|DC"),
    ("motor_cortex", "Sst.*"),
    ("motor_cortex", "Pvalb.*"),
    ("zeisel", "Int1.*"),
]


@cache
def parts(name: str) -> list[anndata.AnnData]:
    return [anndata.read_h5ad(BENCHMARK / "data" / f"{name}.{part}.h5ad") for part in ("train", "test")]


def panel(name: str, k: int, **options: object) -> list[str]:
    return genepanel.select(parts(name)[0], k, report=False, threads=1, **{"labels": "cell_type"} | options).panel


def thinned(cells: anndata.AnnData, genes: list[str]) -> np.ndarray:
    return np.random.default_rng(0).binomial(cells[:, sorted(genes)].to_df().astype(int), 0.5)


def predict(name: str, genes: list[str], column: str, within: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    train, test = (part[part.obs["cell_type"] == within] if within else part for part in parts(name))
    model = LogisticRegression(class_weight="balanced").fit(np.log1p(thinned(train, genes)), train.obs[column])
    return test.obs[column].to_numpy(), model.predict(np.log1p(thinned(test, genes)))


def levels() -> None:
    rows = []
    for name, coarse in COARSE.items():
        train, test = parts(name)
        panels = [panel(name, 30), panel(name, 30, labels=[coarse, "cell_type"])]
        scores = [balanced_accuracy_score(*predict(name, p, level)) for level in (coarse, "cell_type") for p in panels]
        measured = anndata.AnnData(thinned(test, panels[1]), var=test.var.loc[sorted(panels[1])])
        cells = genepanel.annotate(train, measured, labels=[coarse, "cell_type"]).cells
        given, best = (cells[column].astype(str).to_numpy() for column in ("predicted_label", "best_label"))
        right, fell = best == test.obs["cell_type"].to_numpy(), (given != best) & (given != "unassigned")
        fallback = [fell.mean(), right[fell].mean(), (given == test.obs[coarse].to_numpy())[fell].mean()]
        rows.append([name, *scores, *map(float, fallback), float(right.mean()), float(cells["confidence"].mean())])
    header = ["coarse, fine labels only", "both levels", "fine, fine labels only", "both levels", "fall back"]
    print_table(["k = 30", *header, "their fine label right", "their coarse", "all right", "confidence"], rows)


def condition() -> None:
    rows, types = [], parts("pbmc_ifnb")[1].obs["cell_type"].unique()
    for k, column in ((k, column) for k in (20, 50) for column in (None, "condition")):
        genes = panel("pbmc_ifnb", k, condition=column)
        seen = np.mean([balanced_accuracy_score(*predict("pbmc_ifnb", genes, "condition", own)) for own in types])
        rows.append([k, column, balanced_accuracy_score(*predict("pbmc_ifnb", genes, "cell_type")), float(seen)])
    print_table(["k", "--condition", "types", "condition, within types"], rows)


def targets() -> None:
    rows = []
    for title, jobs in (("used to choose the weights", TARGETS), ("others", FRESH_TARGETS)):
        scores = []
        for name, pattern in jobs:
            types = parts(name)[0].obs["cell_type"].cat.categories
            own = list(types[types.str.fullmatch(pattern)])
            panels = [
                panel(name, 12),
                *(panel(name, 12, target_type=own, method=m) for m in ("markers", "forward-rae")),
            ]
            scores.append([f1_score(*predict(name, p, "cell_type"), labels=own, average="macro") for p in panels])
        rows.append([f"{len(jobs)} sets of targets, {title}", *np.mean(scores, 0).tolist()])
    print_table(["mean F1, k = 12", "without --target-type", "the targets' top markers", "with it"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (levels, condition, targets):
        part()
