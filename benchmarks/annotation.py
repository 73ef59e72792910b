"""annotate on the four pairs of reference and tissue: labels, planted faults, and a million cells."""

import argparse
import sys
import tempfile
import warnings
from copy import copy
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from harness import BENCHMARK, print_table, timed
from harness import genepanel as run_genepanel
from scipy import sparse

import genepanel
from genepanel.annotation.annotator import Annotator
from genepanel.annotation.mixture import FitSettings
from genepanel.messages import Messages
from genepanel.options import AnnotateOptions
from genepanel.readers.spatial import find_positions
from genepanel.tissue.annotation import read_profiles

sys.path.append(str(BENCHMARK))
from tissue_judge import TissueJudge, markers

SIZES = {
    "breast_xenium": (30, 100),
    "cortex_osmfish": (15, 33),
    "cortex_seqfishplus": (30, 100),
    "cortex_starmap_10x": (30, 100),
}
CASES = [(pair, k) for pair, sizes in SIZES.items() for k in sizes]
PILOT_SIZES = {pair: (10, 15) if "osmfish" in pair else (15, 30, 50) for pair in SIZES}
GRID = [FitSettings(*values) for values in product((1, 2, 4), (0, 0.1, 0.3), (0, 0.7, 1.2))]


@cache
def judge(pair: str) -> TissueJudge:
    return TissueJudge(str(BENCHMARK / "tissue" / pair))


@cache
def panel(pair: str, k: int) -> list[str]:
    return sorted(markers(judge(pair).reference, k))


def measured(pair: str, k: int) -> anndata.AnnData:
    """Without the tissue's labels."""
    tissue = judge(pair).tissue[:, panel(pair, k)].copy()
    tissue.obs = tissue.obs.drop(columns=["cell_type", "author_type"])
    return tissue


def annotate(reference: anndata.AnnData, tissue: anndata.AnnData):
    return genepanel.annotate(reference, tissue, labels="cell_type")


def tacco_labels(python: Path, pair: str, k: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "reference.h5ad"), Path(folder, "tissue.h5ad")
        judge(pair).reference[:, panel(pair, k)].copy().write_h5ad(paths[0])
        measured(pair, k).write_h5ad(paths[1])
        return np.array(timed([python, Path(__file__).with_name("run_tacco.py"), *paths]).output.splitlines())


def grid_recalls(pair: str, k: int) -> list[float]:
    known, tissue = (
        read_profiles(judge(pair).reference, AnnotateOptions(labels="cell_type"), Messages()),
        measured(pair, k),
    )
    means = known.means[:, pd.Index(known.genes.names).get_indexer(tissue.var_names)].astype(float)
    counts, positions = tissue.to_df().to_numpy(np.float32), find_positions(tissue.obs, {})
    labels = (Annotator.fit(means, counts, 0, settings).label([counts], positions) for settings in GRID)
    return [judge(pair).recall(np.array(known.types)[one.best]) for one in labels]


def labels(tacco: Path | None) -> None:
    grid, rows = {case: grid_recalls(*case) for case in CASES}, []
    for pair, k in CASES:
        cells, truth = annotate(judge(pair).reference, measured(pair, k)).cells, judge(pair).truth
        tuned = np.mean([recalls for (other, _), recalls in grid.items() if other != pair], 0).argmax()
        known = cells[np.isin(truth, judge(pair).types)]
        right = known["best_label"].astype(str) == truth[known.index]
        surer = known["confidence"].rank(method="first") > len(known) / 2
        recalls = [
            grid[pair, k][tuned],
            judge(pair).recall(cells["best_label"]),
            judge(pair).recall(judge(pair).nearest_centroid(panel(pair, k))),
        ]
        recalls.append(judge(pair).recall(tacco_labels(tacco, pair, k)) if tacco else float("nan"))
        honesty = [right.mean(), float(known["confidence"].mean()), right[surer].mean() - right[~surer].mean()]
        rows.append([pair, k, *recalls, *honesty, (known["predicted_label"] == "unassigned").mean()])
    rows.append(["mean", "", *(fmean(column) for column in list(zip(*rows, strict=True))[2:])])
    recalls = ["recall, tuned without this pair", "as shipped", "centroid rule", "TACCO"]
    print_table(["pair", "k", *recalls, "right", "confidence", "surer half's lead", "unassigned"], rows)


def faults(pair: str = "breast_xenium") -> None:
    reference, truth, random, rows = judge(pair).reference, judge(pair).truth, np.random.default_rng(0), []
    for k, _ in product(SIZES[pair], range(3)):
        tissue, broken = measured(pair, k), random.permutation(k)[:6]
        tissue.X = tissue.to_df().to_numpy(np.float32)
        tissue.X[:, broken[:3]] = random.poisson(0.05, (tissue.n_obs, 3))
        tissue.X[:, broken[3:]] = random.permuted(tissue.X[:, broken[3:]], axis=0)
        failed = (annotate(reference, tissue).probes["verdict"] != "ok").to_numpy()
        rows.append([k, int(failed[broken].sum()), int(failed.sum() - failed[broken].sum())])
    print_table(["k", "flagged of 3 dead and 3 shuffled probes", "others flagged"], rows)
    rows = []
    for name in judge(pair).types:
        rows.append([name])
        for k in SIZES[pair]:
            try:
                pure = annotate(reference, measured(pair, k)[truth == name].copy()).cells
                rows[-1].append((pure["best_label"] == name).mean())
            except genepanel.GenepanelError:
                rows[-1].append("refused")
            cells = annotate(reference[reference.obs["cell_type"] != name].copy(), measured(pair, k)).cells
            unassigned = cells["predicted_label"] == "unassigned"
            rows[-1] += [unassigned[truth == name].mean(), unassigned[truth != name].mean()]
    columns = ("alone: keeps its type", "not in the reference: unassigned", "and the rest")
    print_table(["type", *(f"{column}, k = {k}" for k in SIZES[pair] for column in columns)], rows)


def pilot() -> None:
    """Half of the tissue's cells are the pilot, and the judge sees only the others."""
    rows = []
    for pair, sizes in PILOT_SIZES.items():
        whole, other = judge(pair), copy(judge(pair))
        piloted = np.random.default_rng(0).random(whole.tissue.n_obs) < 0.5
        other.tissue, other.truth = whole.tissue[~piloted].copy(), whole.truth[~piloted]
        unlabelled = anndata.AnnData(whole.tissue.X[piloted], var=whole.tissue.var)
        for k in sizes:
            run = genepanel.select(whole.reference, k, labels="cell_type", pilot=unlabelled, report=False, threads=1)
            ours, theirs = other.score(run.panel), other.score(panel(pair, k))
            rows.append([pair, k, *(ours[score] - theirs[score] for score in ("resolves", "transfers"))])
    means = pd.DataFrame(rows).groupby(0).mean().mean()
    print_table(
        ["pair", "k", "resolves over top markers", "transfers"], [*rows, ["mean of pairs", "", *means.iloc[1:]]]
    )


def forecast() -> None:
    rows = []
    for pair, k in CASES:
        reference = judge(pair).reference
        expected = genepanel.evaluate(reference, panel(pair, k), labels="cell_type", threads=1).report.panels[0]
        real = judge(pair).recall(annotate(reference, measured(pair, k)).cells["best_label"])
        low, high = expected.forecast.low, expected.forecast.high
        upper = expected.assayed.classification.balanced_accuracy
        rows.append([pair, k, upper, low, high, real, "yes" if low <= real <= high else "no"])
    print_table(["pair", "k", "on reference cells", "low", "high", "real recall", "inside"], rows)


def write_tissue(path: Path, cells: int) -> None:
    """Copies of the breast section side by side, each thinned anew."""
    tissue, random = judge("breast_xenium").tissue, np.random.default_rng(0)
    counts, places = sparse.csr_matrix(tissue.X[:, :300], dtype=np.float32), tissue.obs[["x", "y"]].to_numpy(float)
    with h5py.File(path, "w") as root:
        for start in range(0, cells, tissue.n_obs):
            block = counts[: cells - start].copy()
            block.data = random.binomial(block.data.astype(int), 0.9).astype(np.float32)
            sparse_dataset(root["X"]).append(block) if start else write_elem(root, "X", block)
        copy, row = np.divmod(np.arange(cells), tissue.n_obs)
        write_elem(
            root, "obsm", {"spatial": places[row] + np.column_stack(np.divmod(copy, 8)) * np.ptp(places, axis=0)}
        )
        write_elem(root, "obs", pd.DataFrame(index=[f"cell-{number}" for number in range(cells)]))
        write_elem(root, "var", pd.DataFrame(index=tissue.var_names[:300]))


def scale() -> None:
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        for cells in (100_000, 1_000_000):
            write_tissue(Path(folder, "tissue.h5ad"), cells)
            files = BENCHMARK / "tissue/breast_xenium.reference.h5ad", Path(folder, "tissue.h5ad")
            runs[cells] = run_genepanel("annotate", *files, "--labels", "cell_type", "--out", Path(folder, str(cells)))
    rows = [
        [f"{n:,}", f"{r.cpu_seconds:.0f}", f"{r.cpu_seconds / runs[100_000].cpu_seconds:.1f}", f"{r.peak_gib:.2f}"]
        for n, r in runs.items()
    ]
    print_table(["cells × 300 genes", "CPU s", "ratio", "peak GiB"], rows)


if __name__ == "__main__":
    parts = {"faults": faults, "pilot": pilot, "forecast": forecast, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["labels", *parts])
    parser.add_argument("--tacco", type=Path, help="the python of an environment with tacco 0.5")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    for name, part in {"labels": lambda: labels(arguments.tacco), **parts}.items():
        if name in (arguments.only or [name]):
            part()
