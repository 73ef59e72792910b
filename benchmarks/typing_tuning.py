"""Choosing the constants of the assay model, once for each family of data sets that is left out.

Many fits are made, each with every constant drawn at random from its grid. A linear model gives the effect of each
value on the score that the constant is for. It is fitted to many resamples of the data sets, and a value's weight is
the share of them in which it is best. The next round draws by these weights, and the result is the weighted mean. So a
constant moves far from the middle of its grid only if most data sets agree.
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
FITTED_CELLS = 3000
ROUNDS, RESAMPLES = 4, 200
EXPLORED = 0.3  # the share of draws that ignore the weights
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
        "midpoint": (0.46, 0.56, 0.66),
        "steepness": (5.0, 8.0, 12.0),
        "dominant_share": (0.48, 0.56, 0.66),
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
Weights = dict[str, np.ndarray]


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
    """`trials` is for each round, data set and left-out family."""
    chosen, even = {}, {name: np.full(len(grid), 1 / len(grid)) for name, grid in GRID.items()}
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        first = pd.concat(pool.map(partial(_try_settings, even, 2 * trials, 0), FAMILY_OF))
        for family in FAMILIES:
            names = [name for name, own in FAMILY_OF.items() if own != family]
            weights, later = _weigh(first[first["name"].isin(names)]), []
            for number in range(1, ROUNDS):
                later += pool.map(partial(_try_settings, weights, trials, number), names)
                weights = _weigh(pd.concat(later))  # in the first round, most settings are far from any good one
            means = {name: weights[name] @ grid for name, grid in GRID.items()}
            chosen[family] = {n: round(v) if isinstance(GRID[n][0], int) else round(v, 3) for n, v in means.items()}
    CHOSEN.write_text("{\n" + ",\n".join(f' "{name}": {json.dumps(own)}' for name, own in chosen.items()) + "\n}\n")


def _try_settings(weights: Weights, trials: int, round_number: int, name: str) -> pd.DataFrame:
    random, rows = np.random.default_rng([zlib.crc32(name.encode()), round_number]), []
    chances = {constant: (1 - EXPLORED) * own + EXPLORED / len(own) for constant, own in weights.items()}
    common = [kind for kind in judge(name).types if (judge(name).truth == kind).sum() >= 30][:12]
    for trial in range(trials):
        k = SIZES[trial % 2]
        cases = [Case(name, k, sample) for sample in samples(name)]
        cases += [Case(name, k, without=random.choice(common)), Case(name, k, planted=trial // 2 % 4)]
        for case in cases:
            values = {constant: random.choice(grid, p=chances[constant]).item() for constant, grid in GRID.items()}
            scores = _utilities(case, case.score(as_settings(values), FITTED_CELLS))
            rows.append({"name": name, "case": repr(case)} | values | scores)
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
        "populations": -weight * (0.5 if far else 2) * scores["unassigned"],
        "probes": -(0.04 if far else 0.2) * scores["failed"],
    }


def _weigh(results: pd.DataFrame) -> Weights:
    weights, random = {}, np.random.default_rng(0)
    for score, grids in GRIDS.items():
        own = results.dropna(subset=score).reset_index(drop=True)
        columns = {(name, value): own[name] == value for name, grid in GRID.items() for value in grid}
        table = pd.DataFrame(columns | {("score", 0): own[score]}, dtype=float)
        table -= table.groupby(own["case"]).transform("mean")  # each case has its own difficulty
        products = np.array([part.T @ part for _, part in table.groupby(own["name"])])
        resampled = np.tensordot(random.exponential(size=(RESAMPLES, len(products))), products, 1)
        effects = np.linalg.solve(resampled[:, :-1, :-1] + np.eye(len(columns)), resampled[:, :-1, -1:])[..., 0]
        for name, grid in grids.items():
            best = effects[:, [constant == name for constant, _ in columns]].argmax(1)
            weights[name] = np.bincount(best, minlength=len(grid)) / RESAMPLES
    return weights
