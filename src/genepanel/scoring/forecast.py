"""Predict a panel's accuracy in tissue: a score from simulation or a pilot, and the expected range."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from genepanel.assay.platform import Platform
from genepanel.assay.profiles import TypeProfiles
from genepanel.data.split import Cells, Split
from genepanel.seeds import derive_seed

Basis = Literal["simulation", "pilot", "in situ reference"]
KEPT: dict[Basis, tuple[float, float]] = {
    "simulation": (0.58, 0.93),
    "pilot": (0.61, 1.03),
    "in situ reference": (0.9, 1.17),
}
"""The range of the real balanced accuracy over the score, both counted from chance.

From benchmarks/forecast.py. The last rests on two data sets, and so reaches lower than they did.
"""

PEAK_COUNTS, EFFICIENCY_SPREAD, SPILL, DRIFT = 3.0, 0.8, 0.5, 0.4  # of a simulated tissue
DRAWS, FITTED_CELLS = 2, 600
SCORED_CELLS, FEWEST_SCORED = 1000, 10  # in a fold, and of a type that has more
MOST_GENES, MOST_MEANS = 1000, 50_000  # of a panel, and of its genes × the types


def forecast_range(score: float, types: int, basis: Basis) -> tuple[float, float]:
    chance = 1 / types
    low, high = sorted(min(1.0, chance + share * (score - chance)) for share in KEPT[basis])
    return low, high


def predict_in_tissue(split: Split, panel: Sequence[int], seed: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Some of the test cells, and draws × those: the type that each is given.

    The tissue is simulated from the test cells' profiles. Its depth is typical of tissue, whatever the reference's.
    None without counts or types, or past the limits.
    """
    train, test = split.train, split.test
    if not (train.counts and train.labels and test.labels and test.labels.sizes().any()):
        return None
    known = np.flatnonzero(train.labels.sizes())
    if len(known) < 2 or not 2 <= len(panel) <= min(MOST_GENES, MOST_MEANS // len(known)):
        return None
    rows = test.labels.at_most(max(FEWEST_SCORED, SCORED_CELLS // len(known)), seed)
    profiles, truth, types = _profiles(train, panel), _profiles(test, panel), test.labels.present().codes[rows]
    predicted = np.zeros((DRAWS, len(types)), int)
    for draw in range(DRAWS):
        random = np.random.default_rng(derive_seed(seed, "efficiency", draw))
        efficiency = PEAK_COUNTS / (profiles.means.max(0) + 1e-3) * random.lognormal(0, EFFICIENCY_SPREAD, len(panel))
        platform = Platform.typical(truth, efficiency, SPILL, DRIFT, derive_seed(seed, "drift", draw))
        section = np.concatenate([np.arange(FITTED_CELLS) % len(truth.types), types])
        others, tissue = np.split(platform.simulate(section, derive_seed(seed, "section", draw)), [FITTED_CELLS])
        predicted[draw] = annotate_with(profiles, others, tissue)
    return rows, known[predicted]


def annotate_with(profiles: TypeProfiles, fitted: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The best profile for each cell of `counts`, on the platform that the `fitted` cells show."""
    if not fitted.any():
        return np.zeros(len(counts), int)
    platform = Platform.fit(profiles, fitted[fitted.any(1)])
    return (platform.log_likelihood(counts) + platform.label_prior).argmax(1)


def _profiles(cells: Cells, panel: Sequence[int]) -> TypeProfiles:
    assert cells.counts is not None
    assert cells.labels is not None
    types = cells.labels.present()
    labelled = types.codes >= 0
    counts = cells.counts[labelled].of_genes(np.array(panel)).stored
    return TypeProfiles.fit(counts, types.codes[labelled], types.names, range(len(panel)), cells.weights[labelled])
