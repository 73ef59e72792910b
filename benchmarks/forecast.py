"""How often the real recall of annotate lies inside a forecast that was calibrated without its family."""

import argparse
import warnings

import anndata
import numpy as np
import pandas as pd
from harness import print_table
from typing_cases import FAMILY_OF, FINE, PAIRS, judge, panel, pilot_split

import genepanel

SIZES = (15, 30, 60)
COVERAGE = 0.9  # of the other families' cases


def case(name: str, k: int, basis: str, markers: bool) -> dict:
    reference, tissue = judge(name).reference, judge(name)
    options = {"labels": "cell_type", "threads": 1, "in_situ": basis == "in situ reference"}
    if basis == "pilot":
        options["pilot"], tissue = pilot_split(name, 0)
    if markers:
        scores = genepanel.evaluate(reference, panel(name, k), **options).scores
    else:
        scores = genepanel.select(reference, k, **options).scores
    measured = anndata.AnnData(
        tissue.tissue[:, scores.panel].to_df(), tissue.tissue.obs.filter(["x", "y", "fov", "section"])
    )
    real = tissue.recall(genepanel.annotate(reference, measured, labels="cell_type").cells["best_label"])
    on_reference = scores.assayed.classification.balanced_accuracy
    return {"pair": name, "k": k, "on reference cells": on_reference, "real": real} | dict(scores.forecast)


def kept_range(cases: pd.DataFrame) -> np.ndarray:
    kept = (cases["real"] - cases["chance"]) / (cases["score"] - cases["chance"])
    return np.quantile(kept, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])


def report(basis: str, names: tuple[str, ...]) -> None:
    jobs = [(name, k, False) for name in names for k in SIZES if k < judge(name).reference.n_vars]
    jobs += [(name, 30, True) for name in names if basis != "pilot"]
    cases = pd.DataFrame([case(name, k, basis, markers) for name, k, markers in jobs])
    families = cases["pair"].map(FAMILY_OF)
    for family in families.unique():
        own, kept = cases[families == family], kept_range(cases[families != family])
        for end, share in zip(("low", "high"), kept, strict=True):
            cases.loc[own.index, f"{end}, left out"] = (own["chance"] + share * (own["score"] - own["chance"])).clip(
                upper=1
            )
    cases["inside"] = cases["real"].between(cases["low, left out"], cases["high, left out"])
    cases["inside as shipped"] = cases["real"].between(cases["low"], cases["high"])
    columns = ["on reference cells", "low, left out", "high, left out", "real", "inside", "inside as shipped"]
    table = cases.groupby("pair", sort=False)[columns].mean()
    table.loc["mean"] = cases[columns].mean()
    print_table([basis, *columns], table.reset_index().itertuples(index=False))
    low, high = kept_range(cases)
    print(f"On all families, the real recall is {low:.2f} to {high:.2f} of the score, both counted from chance.\n")


if __name__ == "__main__":
    parts = {"simulation": PAIRS, "pilot": PAIRS, "in situ reference": FINE}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    for basis in parser.parse_args().only:
        report(basis, parts[basis])
