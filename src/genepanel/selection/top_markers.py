"""Marker lists, for the method and the baseline of that name and to widen the candidates."""

import numpy as np
import pandas as pd

from genepanel.data.matrix import PIECES, spans
from genepanel.data.split import Cells
from genepanel.selection.protocol import highest

PER_TYPE, MOST_ADDED = 20, 3000


def top_markers(cells: Cells, genes: np.ndarray, k: int) -> list[int]:
    """Positions in `genes`: the best of each type or target, largest first, then the second best, and so on."""
    assert cells.labels is not None
    moments = cells.moments_by(cells.labels)
    if not moments.sizes.any():  # in a fold that holds every labelled cell
        return list(range(min(k, len(genes))))
    types = np.argsort(-moments.sizes, kind="stable")[: np.count_nonzero(moments.sizes)]
    sizes, total = moments.sizes[:, None], moments.sizes.sum()
    all_sums = (sizes[:, 0] @ moments.means)[genes]
    all_squares = (moments.squares.sum(0) + np.einsum("t,tg,tg->g", sizes[:, 0], moments.means, moments.means))[genes]
    if (targets := cells.design.targets) is not None and targets[types].any():
        types = types[targets[types]]
    rankings = []
    for span in spans(len(types), PIECES * len(genes)):
        size = sizes[types[span]]
        means, squares = (own[types[span]][:, genes] for own in (moments.means, moments.squares))
        others = (total - size).clip(1)
        rest = (all_sums - size * means) / others
        rest_variances = ((all_squares - squares - size * means**2) / others - rest**2).clip(0)
        # Both variances are over the type's size, as in scanpy's t-test_overestim_var: a marker must be rare elsewhere.
        t = (means - rest) / np.sqrt((squares / size + rest_variances) / size + 1e-9)
        rankings += [highest(own, k) for own in t]
    return pd.unique(np.array(rankings, int).T.ravel())[:k].tolist()


def clearest_markers(cells: Cells, eligible: np.ndarray) -> np.ndarray:
    """A rare type's marker has little variance over all cells, and would be filtered out."""
    states = cells.design.states
    assert states is not None
    by_type = cells.moments_by(states)
    present, found = np.flatnonzero(by_type.sizes >= 2), list[int]()
    mean, variance = cells.moments.means[0, eligible], cells.variances[eligible]
    each = int(np.clip(MOST_ADDED // max(1, len(present)), 1, PER_TYPE))
    for code in present:
        size = by_type.sizes[code]
        noise = by_type.squares[code, eligible] / size + variance + 1 / size
        found += highest((by_type.means[code, eligible] - mean) / np.sqrt(noise), each)
    return eligible[found]
