"""The default method against its targets, on real tissue and in simulation, by the shared judges."""

import argparse
import sys
from functools import cache
from itertools import product
from typing import Any

import anndata
import numpy as np
import pandas as pd
from harness import BENCHMARK, SETS, judge, print_table, reference_scores, train_file

import genepanel

sys.path.insert(0, str(BENCHMARK))
from tissue_judge import TissueJudge, markers

PAIRS = {
    "breast_xenium": (15, 30, 50),
    "cortex_osmfish": (10, 15),
    "cortex_seqfishplus": (15, 30, 50),
    "cortex_starmap_10x": (15, 30, 50),
}
RIVALS = ("cosg", "markers", "scanpy-t-test", "spapros", "greedy", "random")
SIMULATED_SIZES = (20, 50)
SCORES = ["resolves", "transfers"]
LABELS = {"with labels": "cell_type", "without labels": None}
TISSUE_TARGETS = {"with labels": "top markers (target +0, aim +0.02)", "without labels": "greedy (target +0.02)"}
SIMULATION_TARGETS = {"with labels": ("+0.075", "0.92"), "without labels": ("+0.02", "0.96")}
# The first of each is the default. The weight is not swept, since it is held down by the simulation's floors.
GRID = [(), ("spill=0.1",), ("spill=0.6",), ("drift=0.35",), ("drift=1.2",)]


def select(data: Any, k: int, **options: Any) -> frozenset[str]:
    """One trial, since the panel comes from the fit on all cells whatever the number of trials."""
    return frozenset(genepanel.select(data, k, report=False, trials=1, test_fraction=0, threads=1, **options).panel)


@cache
def tissue_judge(pair: str) -> TissueJudge:
    return TissueJudge(str(BENCHMARK / "tissue" / pair))


@cache
def tissue_scores(pair: str, panel: frozenset[str]) -> pd.Series:
    return pd.Series(tissue_judge(pair).score(sorted(panel)))


@cache
def pool(pair: str, half: int) -> anndata.AnnData:
    """All genes at 0. Halves 1 and 2 make up the pool, and so do 3 and 4."""
    reference = tissue_judge(pair).reference
    if not half:
        return reference
    split, side = divmod(half - 1, 2)
    genes = np.array_split(np.random.default_rng(split).permutation(reference.n_vars), 2)[side]
    return reference[:, np.sort(genes)].copy()


@cache
def baseline(mode: str, pair: str, half: int, k: int) -> frozenset[str]:
    reference = pool(pair, half)
    return frozenset(markers(reference, k)) if LABELS[mode] else select(reference, k, method="greedy")


@cache
def tissue_results(mode: str, settings: tuple[str, ...], halves: int) -> pd.DataFrame:
    rows = []
    for pair, half in product(PAIRS, range(halves + 1)):
        for k in PAIRS[pair]:
            ours = tissue_scores(pair, select(pool(pair, half), k, labels=LABELS[mode], set=list(settings)))
            lead = ours - tissue_scores(pair, baseline(mode, pair, half, k))
            case = {"pair": pair, "pool": "halved" if half else "whole", "k": k}
            rows.append({**case, **lead, **ours.add_prefix("our ")})
    return pd.DataFrame(rows)


def by_pair(results: pd.DataFrame) -> pd.DataFrame:
    """The whole pool weighs as much as all its halves."""
    return results.groupby(["pair", "pool"]).mean().groupby("pair").mean()


def signed(leads: pd.Series) -> list[str]:
    return [f"{leads[score]:+.3f}" for score in SCORES]


def tissue(mode: str, halves: int) -> None:
    results = tissue_results(mode, (), halves)
    parts = {f"{name} pools": part for name, part in results.groupby("pool")}
    parts |= {f"k = {k}": part for k, part in results.groupby("k")}
    parts |= {str(pair): part for pair, part in results.groupby("pair")} | {"all": results}
    means = {name: by_pair(part).mean() for name, part in parts.items()}
    rows = [[name, *(mean[f"our {score}"] for score in SCORES), *signed(mean)] for name, mean in means.items()]
    print_table([mode, *SCORES, *(f"{score} over {TISSUE_TARGETS[mode]}" for score in SCORES)], rows)


def rivals() -> None:
    """Whole pools at the one size for which every rival has a stored score."""
    stored = pd.read_csv(BENCHMARK / "tissue.tsv", sep="\t").set_index(["pair", "k"])
    cases = stored.query("method == 'spapros'").index
    means = stored.loc[cases].groupby("method")[SCORES].mean().loc[list(RIVALS)]
    for mode, labels in LABELS.items():
        ours = [tissue_scores(pair, select(pool(pair, 0), k, labels=labels)) for pair, k in cases]
        means.loc[f"genepanel {mode}"] = pd.DataFrame(ours).mean()
    print_table(["panel", *SCORES], means.sort_values(SCORES, ascending=False).reset_index().to_numpy().tolist())


def left_out(mode: str, halves: int) -> None:
    leads = {settings: by_pair(tissue_results(mode, settings, halves))[SCORES] for settings in GRID}
    names = {settings: " ".join(settings) or "default" for settings in GRID}
    rows = [[f"all pairs, at {names[settings]}", *signed(lead.mean())] for settings, lead in leads.items()]
    held = []
    for pair in PAIRS:
        best = max(GRID, key=lambda settings: leads[settings].drop(pair).to_numpy().mean())
        held.append(leads[best].loc[pair])
        rows.append([f"{pair} left out, the others choose {names[best]}", *signed(held[-1])])
    rows.append(["mean of those left out", *signed(pd.DataFrame(held).mean())])
    print_table([f"{mode}, over {TISSUE_TARGETS[mode]}", *SCORES], rows)


def simulation() -> None:
    """The stored greedy chose from all genes. Under the default gene rules it loses too, and is shown beside it."""
    methods: dict[str, dict[str, Any]] = {mode: {"labels": labels} for mode, labels in LABELS.items()}
    methods["greedy under the gene rules"] = {"method": "greedy"}
    cases, records = list(product(methods, SIMULATED_SIZES)), {}
    for name in SETS:
        data = anndata.read_h5ad(train_file(name))
        panels = ["\n".join(sorted(select(data, k, **methods[method]))) for method, k in cases]
        records |= {(method, name, k): row for (method, k), row in zip(cases, judge(name, panels), strict=True)}
    scores = pd.DataFrame(records).T.sort_index()
    stored = pd.DataFrame({column: reference_scores("greedy", column) for column in ("assay", "explained")})
    rows = []
    for mode, (assay, explained) in SIMULATION_TARGETS.items():
        for name, greedy in {"stored": stored, "under the gene rules": scores.loc[list(methods)[-1]]}.items():
            lead, ratio = (scores.loc[mode] - greedy)["assay"].mean(), (scores.loc[mode] / greedy)["explained"].mean()
            rows.append([mode, name, f"{lead:+.3f} ({assay})", f"{ratio:.3f} ({explained})"])
    print_table(["mean (target)", "greedy", "`assay` over greedy", "`explained` × greedy"], rows)
    rows = []
    for method in methods:
        lead, ratio = (scores.loc[method] - stored)["assay"], (scores.loc[method] / stored)["explained"]
        rows.append([method, *(f"{lead[name].mean():+.3f}, {ratio[name].mean():.3f}" for name in SETS)])
    print_table(["`assay` and `explained` against the stored greedy", *SETS], rows)


if __name__ == "__main__":
    parts = ["rivals", "tissue", "left-out", "simulation"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--halves", type=int, default=4, help="halved gene pools for each pair")
    arguments = parser.parse_args()
    if "rivals" in arguments.only:
        rivals()
    for (name, part), mode in product({"tissue": tissue, "left-out": left_out}.items(), LABELS):
        if name in arguments.only:
            part(mode, arguments.halves)
    if "simulation" in arguments.only:
        simulation()
