"""How annotate would type a fold's test cells, were they measured in a good tissue or in a difficult one."""

from collections.abc import Sequence

import numpy as np

from genepanel.assay.estimation import with_floor
from genepanel.assay.platform import Platform
from genepanel.assay.profiles import TypeProfiles
from genepanel.data.split import Split
from genepanel.seeds import derive_seed

DRAWS, FITTED_CELLS = 2, 600
MOST_GENES, MOST_MEANS = 1000, 50_000  # of a panel, and of its genes × the types


def predict_in_tissue(
    split: Split, panel: Sequence[int], detection: float, spill: float, drift: float, seed: int
) -> np.ndarray | None:
    """Draws × test cells: the type that each is given. None without counts or types, or past the limits."""
    train, test = split.train, split.test
    if not (train.counts and test.counts and train.labels and test.labels):
        return None
    known = np.flatnonzero(train.labels.sizes())
    if len(known) < 2 or not 2 <= len(panel) <= min(MOST_GENES, MOST_MEANS // len(known)):
        return None
    labelled = train.labels.codes >= 0
    profiles = TypeProfiles.fit(
        train.counts.stored[:, list(panel)][train.counts.rows[labelled]],
        np.searchsorted(known, train.labels.codes[labelled]),
        [train.labels.names[code] for code in known],
        range(len(panel)),
        train.weights[labelled],
    )
    types = np.searchsorted(known, test.labels.codes) % len(known)
    variation = test.counts.columns(np.array(panel)) / with_floor(profiles.means)[types]
    predicted = np.zeros((DRAWS, len(types)), int)
    for draw in range(DRAWS):
        simulated = Platform.typical(profiles, detection, spill, drift, derive_seed(seed, "drift", draw))
        tissue = simulated.simulate(types, derive_seed(seed, "section", draw), variation)
        if len(counted := tissue[tissue.any(1)]):
            fitted = Platform.fit(profiles, counted[:: 1 + len(counted) // FITTED_CELLS])
            predicted[draw] = (fitted.log_likelihood(tissue) + fitted.label_prior).argmax(1)
    return known[predicted]
