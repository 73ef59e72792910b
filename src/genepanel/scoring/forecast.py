"""How annotate would type a fold's test cells, were they measured in kind tissue or in harsh tissue."""

from collections.abc import Sequence

import numpy as np

from genepanel.annotation.mixture import FitSettings, fit_mixture
from genepanel.assay.platform import Assay
from genepanel.data.expression import Expression
from genepanel.data.split import Split
from genepanel.seeds import derive_seed

DRAWS, FITTED_CELLS = 2, 600
MOST_GENES, MOST_MEANS = 1000, 50_000  # of a panel, and of its genes × the types


def predict_in_tissue(split: Split, panel: Sequence[int], assay: Assay, seed: int) -> np.ndarray | None:
    """Draws × test cells: the type that each is given. None without counts or types, or past the limits."""
    train, test = split.train, split.test
    if not (train.counts and test.counts and train.labels and test.labels):
        return None
    known = np.flatnonzero(train.labels.sizes())
    if len(known) < 2 or not 2 <= len(panel) <= min(MOST_GENES, MOST_MEANS // len(known)):
        return None
    measured = Expression.of(train.counts.stored[:, list(panel)])[train.counts.rows]
    means = measured.moments(train.labels.codes, len(train.labels.names), train.weights).means[known]
    counts, types = test.counts.columns(np.array(panel)), np.searchsorted(known, test.labels.codes) % len(known)
    predicted = np.zeros((DRAWS, len(counts)), int)
    for draw in range(DRAWS):
        tissue = assay.section(counts, types, means, derive_seed(seed, "section", draw))
        if len(counted := tissue[tissue.any(1)]):
            mixture = fit_mixture(means, counted[:: 1 + len(counted) // FITTED_CELLS], FitSettings())
            predicted[draw] = mixture.log_odds(tissue).argmax(1)
    return known[predicted]
