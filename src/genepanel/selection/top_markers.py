"""Marker lists, for the method and the baseline of that name and to widen the candidates."""

import numpy as np

from genepanel.data.split import Cells
from genepanel.selection.protocol import highest

PER_TYPE = 20


def top_markers(cells: Cells, genes: np.ndarray, k: int) -> list[int]:
    """Positions in `genes`: the best of each type or target, largest first, then the second best, and so on."""
    assert cells.labels is not None
    moments = cells.moments_by(cells.labels)
    if not moments.sizes.any():  # in a fold that holds every labelled cell
        return list(range(min(k, len(genes))))
    types = np.argsort(-moments.sizes, kind="stable")[: np.count_nonzero(moments.sizes)]
    sizes, means, squares = moments.sizes[types, None], moments.means[types][:, genes], moments.squares[types][:, genes]
    sums, raw_squares, others = sizes * means, squares + sizes * means**2, (sizes.sum() - sizes).clip(1)
    rest = (sums.sum(0) - sums) / others
    rest_variances = ((raw_squares.sum(0) - raw_squares) / others - rest**2).clip(0)
    # Both variances are over the type's size, as in scanpy's t-test_overestim_var: a marker must be rare elsewhere.
    t = (means - rest) / np.sqrt((squares / sizes + rest_variances) / sizes + 1e-9)
    if (targets := cells.design.targets) is not None and targets[types].any():
        t = t[targets[types]]
    in_turn = np.array([highest(own, k) for own in t]).T.ravel()
    return list(dict.fromkeys(in_turn.tolist()))[:k]


def clearest_markers(cells: Cells, eligible: np.ndarray) -> np.ndarray:
    """A rare type's marker has little variance over all cells, and would be filtered out."""
    states = cells.design.states
    assert states is not None
    by_type = cells.moments_by(states)
    present = by_type.sizes >= 2
    sizes = by_type.sizes[present, None]
    noise = by_type.squares[present] / sizes + cells.variances + 1 / sizes
    contrast = ((by_type.means[present] - cells.moments.means) / np.sqrt(noise))[:, eligible]
    return eligible[[gene for own in contrast for gene in highest(own, PER_TYPE)]]
