"""Panels against top markers: from a reference alone, among many similar types, and with a pilot.

Each job tries a few settings, and scores each family of data sets with the one that did best on the others.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any
from unittest import mock

import anndata
import numpy as np
import pandas as pd
from harness import BENCHMARK, SETS, print_table, reference_scores, train_file
from harness import judge as judge_on_test_cells
from typing_cases import FAMILY_OF, FINE, PAIRS, judge, markers, pilot_split

import genepanel
from genepanel.assay.settings import SAME_PLATFORM

RIVALS = ("cosg", "markers", "scanpy-t-test", "spapros", "greedy", "random")
LABELS = {"with labels": "cell_type", "without labels": None}
SIMULATED_SIZES = (20, 50)
MULTIPLES = (1, 1.5, 2, 3, 5)  # of the size, at which top markers are scored
FEWEST_PILOT_GENES = 70  # for a pilot to have a choice
# The first of each is the default.
SETTINGS = ("", "drift=0.3", "drift=1", "spill=0.8", "shrinkage=0.3", "shrinkage=0.9")
IN_SITU_SETTINGS = ("", "drift=0.1", "drift=0.5", "spill=0.3", "shrinkage=0.1", "shrinkage=0.7")
PILOT_SETTINGS = ("", "drift=0.4", "shrinkage=0.1", "shrinkage=0.7")


@dataclass(frozen=True)
class Case:
    name: str
    k: int
    pool: int = 0
    """All genes at 0. Halves 1 and 2 make up the genes, and so do 3 and 4."""
    pilot: int | None = None
    """The seed by which the tissue is divided into a pilot and the cells that are scored."""
    pilot_by: str | None = None

    def panel(self, setting: str = "", **options: Any) -> frozenset[str]:
        reference, options = pool(self.name, self.pool), {"labels": "cell_type"} | options
        if self.pilot is None:
            return select(reference, self.k, set=[setting] * bool(setting), **options)
        changes = {name: float(value) for name, value in [setting.split("=")] * bool(setting)}
        with mock.patch("genepanel.selection.pilot.SAME_PLATFORM", replace(SAME_PLATFORM, **changes)):
            return select(reference, self.k, pilot=pilot_split(self.name, self.pilot, self.pilot_by)[0], **options)

    def resolves(self, genes: frozenset[str]) -> float:
        return resolves(self.name, self.pilot, self.pilot_by, genes)

    def of_markers(self, multiple: float = 1) -> float:
        return self.resolves(top_markers(self.name, self.pool, round(multiple * self.k)))


def select(data: Any, k: int, **options: Any) -> frozenset[str]:
    return frozenset(genepanel.select(data, k, report=False, threads=1, **options).panel)


@cache
def pool(name: str, half: int) -> anndata.AnnData:
    reference = judge(name).reference
    if not half:
        return reference
    split, side = divmod(half - 1, 2)
    genes = np.array_split(np.random.default_rng(split).permutation(reference.n_vars), 2)[side]
    return reference[:, np.sort(genes)].copy()


@cache
def top_markers(name: str, half: int, k: int) -> frozenset[str]:
    return frozenset(markers(pool(name, half), k))


@cache
def resolves(name: str, pilot: int | None, pilot_by: str | None, genes: frozenset[str]) -> float:
    return (judge(name) if pilot is None else pilot_split(name, pilot, pilot_by)[1]).resolves(sorted(genes))


def with_pools(names: tuple[str, ...], sizes: tuple[int, ...], pools: int = 5) -> Iterator[Case]:
    cases = (Case(*parts) for parts in product(names, sizes, range(pools)))
    return (case for case in cases if case.k < pool(case.name, case.pool).n_vars)


def compare(title: str, cases: list[Case], settings: tuple[str, ...] = ("",), **options: Any) -> None:
    index = pd.MultiIndex.from_tuples([(case.name, case.k) for case in cases], names=["name", "k"])
    ours = pd.DataFrame({one: [case.resolves(case.panel(one, **options)) for case in cases] for one in settings}, index)
    theirs = pd.DataFrame({times: [case.of_markers(times) for case in cases] for times in MULTIPLES}, index)
    leads = ours.sub(theirs[1].to_numpy(), axis=0).groupby("name", sort=False).mean()
    families = leads.index.map(FAMILY_OF)
    chosen = {name: leads[families != FAMILY_OF[name]].mean().fillna(0).idxmax() for name in leads.index}
    left_out = pd.Series([row[chosen[name]] for (name, _), row in ours.iterrows()], index)
    table = pd.DataFrame(
        {"top markers": theirs[1], "lead, left out": left_out - theirs[1], "lead, as shipped": ours[""] - theirs[1]}
    )
    table = table.groupby("name", sort=False).mean()
    rows = [[name, *row, chosen[name] or "default"] for name, row in table.iterrows()]
    print_table([title, *table.columns, "setting"], [*rows, ["mean", *table.mean(), ""]])
    for k in index.unique("k"):
        score, curve = (own.xs(k, level="k").groupby("name").mean().mean() for own in (left_out, theirs))
        needed = k * np.exp(np.interp(score, np.maximum.accumulate(curve), np.log(MULTIPLES)))
        bound = "over " if score > curve.max() else "at most " if score < curve[1] else ""
        print(f"{k} genes are matched by {bound}{needed:.0f} top markers.")
    print(flush=True)


def reference() -> None:
    compare("from the reference alone", list(with_pools(PAIRS, (15, 30))), SETTINGS)


def fine() -> None:
    cases = list(with_pools(FINE, (15, 40), 9))
    compare("with --in-situ", cases, IN_SITU_SETTINGS, in_situ=True)
    compare("without it", cases)
    compare("single-cell sets, on their test cells", list(with_pools(("motor_cortex", "worm", "zeisel"), (15, 40), 3)))


def pilot() -> None:
    names = [name for name in PAIRS if judge(name).tissue.n_vars >= FEWEST_PILOT_GENES]
    compare(
        "with a pilot", [Case(name, k, 0, seed) for name, k, seed in product(names, (10, 30), range(4))], PILOT_SETTINGS
    )
    apart = {"mpfc_starmap": "section", "spinal_cord": "donor", "colon_merfish": "fov", "cortex_seqfishplus": "fov"}
    cases = [Case(name, k, 0, seed, by) for (name, by), k, seed in product(apart.items(), (10, 30), range(3))]
    compare("a pilot of other sections, animals or fields", cases)


def methods() -> None:
    """Whole pools, at 30 genes, or 15 for osmFISH. The rivals' scores are stored for four pairs."""
    stored = pd.read_csv(BENCHMARK / "tissue.tsv", sep="\t").set_index(["pair", "k"])
    four = stored.query("method == 'spapros'").index
    rows = stored.loc[four].groupby("method")["resolves"].mean().loc[list(RIVALS)].to_frame("four pairs")
    cases = [Case(name, 15 if name == "cortex_osmfish" else 30) for name in PAIRS]
    scores = {"top markers": [case.of_markers() for case in cases]}
    for method, (mode, labels) in product(("forward-rae", "bernoulli-rae", "u-fs-elm"), LABELS.items()):
        options = {"method": method, "labels": labels, "label_weight": 1 if labels else None}
        scores[f"{method} {mode}"] = [case.resolves(case.panel(**options)) for case in cases]
    ours = pd.DataFrame(scores, PAIRS)
    rows = pd.concat(
        [rows, pd.DataFrame({"four pairs": ours.loc[four.unique("pair")].mean(), "ten pairs": ours.mean()})]
    )
    print_table(["resolves", *rows.columns], rows.reset_index().itertuples(index=False))


def simulation() -> None:
    """Against the stored scores of greedy, which chose from all genes."""
    cases, records = list(product(LABELS, SIMULATED_SIZES)), {}
    for name in SETS:
        data = anndata.read_h5ad(train_file(name))
        panels = ["\n".join(sorted(select(data, k, labels=LABELS[mode]))) for mode, k in cases]
        rows = judge_on_test_cells(name, panels)
        records |= {(mode, name, k): row for (mode, k), row in zip(cases, rows, strict=True)}
    scores = pd.DataFrame(records).T.sort_index()
    greedy = pd.DataFrame({column: reference_scores("greedy", column) for column in ("assay", "explained")})
    rows = [
        [mode, (scores.loc[mode] - greedy)["assay"].mean(), (scores.loc[mode] / greedy)["explained"].mean()]
        for mode in LABELS
    ]
    print_table(["mean of six sets", "`assay` over greedy", "`explained` × greedy"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reference, fine, pilot, methods, simulation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().only:
        parts[name]()
