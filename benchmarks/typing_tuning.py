"""Choosing the constants of the assay model, once for each family of data sets that is left out.

Many fits are made, each with every constant drawn at random from its grid. A linear model then gives the effect of each
value on the score that the constant is for. The search has no starting point that could carry over from the left-out
family.
"""

import json
import multiprocessing
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from typing_cases import FAMILIES, FAMILY_OF, PAIRS, SIZES, Case, judge, samples

from genepanel.assay.settings import TUNED, Settings

CHOSEN = Path(__file__).with_name("typing_settings.json")
EVERY_FAMILY = "none"
FITTED_CELLS = 3000
GRIDS = {
    "labels": {
        "near.spill": (0.01, 0.03, 0.1),
        "near.dispersion": (0.15, 0.3, 0.6),
        "near.drift": (0.0, 0.1),
        "near.shrinkage": (0.02, 0.06, 0.2),
        "near.count_weight": (0.2, 0.35, 0.5),
        "near.composition_power": (0.0, 0.15, 0.3),
        "near.neighbour_weight": (0.0, 0.35, 0.7),
        "far.spill": (0.3, 0.6, 1.2),
        "far.heavy_spill": (0.0, 0.3, 0.6),
        "far.size_power": (0.4, 0.6, 0.8),
        "far.dispersion": (0.15, 0.3, 0.6),
        "far.drift": (0.5, 0.7, 0.9),
        "far.shrinkage": (0.3, 0.6, 0.9),
        "far.count_weight": (0.25, 0.45, 0.65),
        "far.composition_power": (0.1, 0.25, 0.5),
        "far.neighbour_weight": (0.0, 0.5, 1.0),
        "midpoint": (0.45, 0.53, 0.62),
        "steepness": (6.0, 12.0),
        "dominant_share": (0.5, 0.58, 0.68),
        "bulk_power": (1.0, 2.0),
        "dominant_power": (0.6, 1.0),
        "least_deviation": (0.25, 0.38, 0.55),
        "peak_power": (0.5, 0.75, 1.0),
        "efficiency_rounds": (1, 2, 3),
        "efficiency_floor": (0.05, 0.2, 0.6),
        "abundance_power": (0.0, 0.5, 1.0),
        "drift_rounds": (2, 3, 4),
        "drift_cells": (3.0, 10.0),
        "drift_floor": (0.05, 0.2),
        "cross_fitting": (0.0, 0.4, 0.8),
        "least_support": (0.1, 0.25, 0.4),
        "drift_noise": (0.0, 4.0, 10.0),
    },
    "confidence": {
        "far_temperature": (1.6, 2.3, 3.2),
        "far_ceiling": (0.82, 0.9, 0.98),
        "depth_power": (0.2, 0.4, 0.6),
        "unmatched_confidence": (0.5, 0.75, 1.0),
    },
    "populations": {
        "near.least_difference": (0.08, 0.16, 0.3),
        "far.least_difference": (0.005, 0.015, 0.04),
        "poor_match": (0.16, 0.21, 0.27),
        "pattern_floor": (0.1, 0.3, 0.5),
        "pattern_power": (1.0, 1.5, 2.0),
        "tissue_dimness": (0.1, 0.4, 1.5),
        "reference_dimness": (0.03, 0.1, 0.4),
    },
    "probes": {
        "least_contrast": (0.15, 0.3, 0.5),
        "flat_slope": (0.15, 0.2, 0.28),
        "slope_errors": (3.0, 4.0, 6.0),
        "confirming_slope": (0.2, 0.35, 0.5),
        "companion": (0.4, 0.6, 0.8),
        "most_correlation": (0.08, 0.11, 0.15),
    },
}
GRID = {name: values for grid in GRIDS.values() for name, values in grid.items()}


def as_settings(values: dict[str, float]) -> Settings:
    regimes = {
        side: replace(
            getattr(TUNED, side), **{n.split(".")[1]: v for n, v in values.items() if n.startswith(f"{side}.")}
        )
        for side in ("near", "far")
    }
    return replace(TUNED, **regimes, **{name: value for name, value in values.items() if "." not in name})


def left_out_settings() -> dict[str, Settings]:
    """By the family that was left out."""
    return {family: as_settings(values) for family, values in json.loads(CHOSEN.read_text()).items()}


def tune(trials: int, processes: int) -> None:
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        results = pd.concat(pool.map(partial(_try_settings, trials), FAMILY_OF), ignore_index=True)
    chosen = {family: _choose(results[results["family"] != family]) for family in (EVERY_FAMILY, *FAMILIES)}
    CHOSEN.write_text("{\n" + ",\n".join(f' "{name}": {json.dumps(own)}' for name, own in chosen.items()) + "\n}\n")


def _try_settings(trials: int, name: str) -> pd.DataFrame:
    random, rows = np.random.default_rng(zlib.crc32(name.encode())), []
    common = [kind for kind in judge(name).types if (judge(name).truth == kind).sum() >= 30][:12]
    for trial in range(trials):
        k = SIZES[trial % 2]
        cases = [Case(name, k, sample) for sample in samples(name)]
        cases += [Case(name, k, without=random.choice(common)), Case(name, k, planted=trial // 2 % 4)]
        for case in cases:
            values = {constant: grid[random.integers(len(grid))] for constant, grid in GRID.items()}
            scores = _utilities(case, case.score(as_settings(values), FITTED_CELLS))
            rows.append({"family": FAMILY_OF[name], "case": repr(case)} | values | scores)
    return pd.DataFrame(rows)


def _utilities(case: Case, scores: dict[str, float]) -> dict[str, float]:
    """What each group of constants is to raise. On the reference's own platform, a false alarm costs more."""
    if case.without:
        return {"populations": scores["noticed"]}
    if case.planted is not None:
        return {"probes": scores["found"] / 6}
    far, weight = case.name in PAIRS, {"whole": 2, "one type": 1 / 8}.get(case.sample, 1 / 2)
    return {
        "labels": weight * scores["recall"],
        "confidence": -weight * (scores["brier"] + 2 * (scores["confidence"] - scores["right"]) ** 2),
        "populations": -weight * (2 if far else 8) * scores["unassigned"],
        "probes": -(0.02 if far else 0.5) * scores["failed"],
    }


def _choose(results: pd.DataFrame) -> dict[str, float]:
    chosen = {}
    for score, grids in GRIDS.items():
        own = results.dropna(subset=score)
        table = pd.get_dummies(own[list(GRID)].astype(float), columns=list(GRID), dtype=float).assign(score=own[score])
        table -= table.groupby(own["case"].to_numpy()).transform("mean")  # each case has its own difficulty
        inputs = table.drop(columns="score")
        effects = pd.Series(np.linalg.lstsq(inputs, table["score"], rcond=1e-8)[0], inputs.columns)
        chosen |= {name: max(grid, key=lambda value: effects[f"{name}_{float(value)}"]) for name, grid in grids.items()}
    return chosen
