"""annotate on real tissue and on a reference's own cells: labels, confidence, planted faults, and large inputs.

Each data set is scored with the constants that were chosen without its family. --tune chooses them again.
"""

import argparse
import os
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from harness import BENCHMARK, ONE_THREAD, Run, print_table, timed
from harness import genepanel as run_genepanel
from scipy import sparse
from taxonomy import LEVELS, Taxonomy
from typing_cases import FAMILY_OF, PAIRS, SAME_PLATFORM, SIZES, Case, baseline, judge, panel, samples
from typing_tuning import left_out_settings, tune

import genepanel
from genepanel.assay.settings import TUNED


def score(case: Case) -> dict[str, float]:
    return case.score(TUNED if arguments.shipped else left_out_settings()[FAMILY_OF[case.name]])


@cache
def scores(names: tuple[str, ...]) -> pd.DataFrame:
    cases = [Case(name, k, sample) for name in names for k in SIZES for sample in samples(name)]
    table = pd.DataFrame([vars(c) | score(c) | {"baseline": baseline(c.name, c.k, c.sample)} for c in cases])
    return table.assign(lead=table["recall"] - table["baseline"], gap=table["confidence"] - table["right"])


def show(table: pd.DataFrame) -> None:
    table = table.reset_index()
    print_table(list(table.columns), table.itertuples(index=False))


def measured(name: str, genes: list[str] | slice) -> anndata.AnnData:
    """Without the tissue's labels."""
    tissue = judge(name).tissue[:, genes].copy()
    tissue.obs = tissue.obs.drop(columns=["cell_type", "author_type"], errors="ignore")
    return tissue


def annotate(name: str, tissue: anndata.AnnData):
    """As a user would, and so with the constants that are shipped."""
    return genepanel.annotate(judge(name).reference, tissue, labels="cell_type")


def tacco_recall(python: Path, name: str, k: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "reference.h5ad"), Path(folder, "tissue.h5ad")
        judge(name).reference[:, panel(name, k)].copy().write_h5ad(paths[0])
        measured(name, panel(name, k)).write_h5ad(paths[1])
        labels = timed([python, Path(__file__).with_name("run_tacco.py"), *paths]).output.splitlines()
    return judge(name).recall(np.array(labels))


def tissue(tacco: Path | None = None) -> None:
    """Means over the two panel sizes."""
    table = scores(PAIRS)
    columns = ["recall", "baseline", "lead", "recall of assigned", "right", "confidence", "gap", "unassigned"]
    whole = table[table["sample"] == "whole"].groupby("name", sort=False)[columns].mean()
    whole["as shipped"] = [
        np.mean([judge(name).recall(annotate(name, measured(name, panel(name, k))).cells["best_label"]) for k in SIZES])
        for name in whole.index
    ]
    if tacco:
        whole["TACCO"] = [np.mean([tacco_recall(tacco, name, k) for k in SIZES]) for name in whole.index]
    show(pd.concat([whole, whole.mean().to_frame("mean").T]).rename_axis("pair"))
    by_sample = table.groupby("sample", sort=False)
    show(by_sample[columns].mean().assign(refused=by_sample["refused"].sum()))


def same_platform() -> None:
    """Means over the two panel sizes, and over the two subsets of related types."""
    table = scores(SAME_PLATFORM)
    groups = table.groupby(["name", table["sample"].str.rstrip(" 12")], sort=False)
    means = groups[["recall", "baseline", "lead", "gap", "unassigned", "empty"]].mean()
    show(means.assign(failed=groups["failed"].sum(), refused=groups["refused"].sum()))


def faults() -> None:
    rows = []
    for name in PAIRS:
        planted = pd.DataFrame([score(Case(name, k, planted=seed)) for k, seed in product(SIZES, range(10, 13))])
        rows.append([name, planted["found"].mean(), int(planted["found"].min()), planted["failed"].mean(), 0])
        for k in SIZES:
            shifted = measured(name, panel(name, k))
            shifted.var_names = np.roll(shifted.var_names, 1)
            try:
                annotate(name, shifted)
            except genepanel.GenepanelError as error:
                rows[-1][-1] += "shifted" in str(error)
    print_table(["pair", "found of 6 planted", "fewest", "others that fail", "shifted headers caught of 2"], rows)


def missing_types(name: str = "breast_xenium") -> None:
    rows = []
    for kind in judge(name).types:
        results = [score(Case(name, k, without=kind)) for k in SIZES]
        rows.append([kind, *(own[column] for column in ("noticed", "unassigned") for own in results)])
    header = [f"{cells} unassigned, k = {k}" for cells in ("its cells", "other cells") for k in SIZES]
    print_table(["type removed", *header], rows)
    show(annotate(name, measured(name, slice(None))).populations.set_index("population"))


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


def scale(tacco: Path | None = None) -> None:
    runs, reference = {}, BENCHMARK / "tissue/breast_xenium.reference.h5ad"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tissue.h5ad")

        def ours() -> Run:
            with tempfile.TemporaryDirectory() as out:
                return run_genepanel(
                    "annotate", reference, path, "--labels", "cell_type", "--device", "cpu", "--out", out
                )

        for cells in (100_000, 1_000_000):
            write_tissue(path, cells)
            if tacco and cells == 100_000:
                against_tacco(ours, partial(timed, [tacco, Path(__file__).with_name("run_tacco.py"), reference, path]))
            runs[cells] = ours()
    rows = [
        [f"{n:,}", f"{r.cpu_seconds:.1f}", f"{r.cpu_seconds / runs[100_000].cpu_seconds:.1f}", f"{r.peak_gib:.2f}"]
        for n, r in runs.items()
    ]
    print_table(["cells × 300 genes", "CPU s", "ratio", "peak GiB"], rows)


def against_tacco(ours: Callable[[], Run], theirs: Callable[[], Run], turns: int = 5) -> None:
    """Medians on one thread, with imports. The commands take turns, after a first turn that warms the caches."""
    seconds = np.median([[ours().cpu_seconds, theirs().cpu_seconds] for _ in range(1 + turns)][1:], axis=0)
    print_table(
        ["cells × 300 genes", "CPU s", "TACCO's CPU s", "ratio"], [["100,000", *seconds, seconds[0] / seconds[1]]]
    )


def whole_brain(folder: Path | None = None) -> None:
    """5,000 simulated types, and 500,000 cells × 500 genes in four samples, which are the quarters of a section."""
    taxonomy = Taxonomy([34, 338, 1200, 5000], 20_000)
    genes = [taxonomy.genes[gene] for gene in np.argsort(-np.sqrt(taxonomy.profiles).std(0))[:500]]
    with tempfile.TemporaryDirectory() as scratch:
        reference, path, out = ((folder or Path(scratch)) / name for name in ("t5000.h5ad", "brain.h5ad", "brain"))
        if not reference.exists():
            taxonomy.write(reference, 500_000)
        cells = taxonomy.tissue(genes, 500_000)
        truth = cells.obs
        cells.obs = pd.DataFrame({"sample": pd.Categorical((cells.obsm["spatial"] > 50) @ [1, 2])}, truth.index)
        cells.write_h5ad(path)
        del cells
        labels = [word for level in LEVELS for word in ("--labels", level)]
        run = run_genepanel("annotate", reference, path, *labels, "--samples", "sample", "--out", out, "--force")
        found, page = pd.read_csv(out / "cells.tsv", sep="\t"), (out / "report.html").stat().st_size
    columns = [*((f"level_{n}_label", f"level_{n}_confidence") for n in (1, 2, 3)), ("best_label", "confidence")]
    rows = [
        [level, np.mean(found[label].to_numpy() == truth[level].to_numpy()), found[confidence].mean()]
        for level, (label, confidence) in zip(LEVELS, columns, strict=True)
    ]
    print_table(["level", "right", "mean confidence"], rows)
    unassigned = np.mean(found["predicted_label"] == "unassigned")
    print_table(
        ["CPU s", "peak GiB", "page MiB", "unassigned"], [[run.cpu_seconds, run.peak_gib, page / 2**20, unassigned]]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=["tissue", "same-platform", "faults", "missing-types", "scale", "whole-brain"]
    )
    parser.add_argument("--tacco", type=Path, help="the python of an environment with tacco 0.5")
    parser.add_argument("--tune", type=int, metavar="TRIALS", help="first choose the constants; 20 trials were used")
    parser.add_argument("--shipped", action="store_true", help="score with the shipped constants, which saw all data")
    parser.add_argument("--keep", type=Path, help="a folder for the files of whole-brain, whose reference takes 7 GB")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    if arguments.tune:
        os.environ |= ONE_THREAD  # for the worker processes
        tune(arguments.tune, os.cpu_count() or 1)
    parts = {
        "tissue": lambda: tissue(arguments.tacco),
        "same-platform": same_platform,
        "faults": faults,
        "missing-types": missing_types,
        "scale": lambda: scale(arguments.tacco),
        "whole-brain": lambda: whole_brain(arguments.keep),
    }
    for name in arguments.only or parts:
        parts[name]()
