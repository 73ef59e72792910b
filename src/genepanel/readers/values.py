"""Telling counts from intensities, logs and scaled values."""

import numpy as np
from scipy import sparse

from genepanel.options import Values

LARGEST_LOG = 30  # log2 of a billion

DESCRIPTIONS: dict[Values, str] = {
    "counts": "raw counts",
    "log": "log values",
    "linear": "linear values",
    "scaled": "scaled values",
}


def judge_values(block: sparse.csr_matrix) -> Values:
    """The kind of values in some rows of cells by genes."""
    if not np.isfinite(block.data).all():
        block = block.copy()
        block.data[~np.isfinite(block.data)] = 0
        block.eliminate_zeros()
    values = block.data
    if not len(values):
        return "counts"
    if values.min() < 0:
        return _judge_signed(block)
    if (values == np.round(values)).all():
        return "counts"
    return "linear" if values.max() > LARGEST_LOG or _is_rescaled_counts(block) else "log"


def _judge_signed(block: sparse.csr_matrix) -> Values:
    mean = np.asarray(block.mean(0)).ravel()
    root_mean_square = np.sqrt(np.asarray(block.power(2).mean(0)).ravel())
    varies = root_mean_square > 0
    if np.median(np.abs(mean[varies]) / root_mean_square[varies]) < 0.15:
        return "scaled"
    if np.abs(block.data).max() <= LARGEST_LOG:
        return "log"
    # Background subtraction leaves small negative values beside large intensities.
    return "linear" if np.quantile(block.data, 0.95) > 3 * LARGEST_LOG else "scaled"


def _is_rescaled_counts(block: sparse.csr_matrix) -> bool:
    """Shallow counts divided by library size stay small, but are multiples of one step in each cell."""
    verdicts = []
    for row in np.split(block.data, block.indptr[1:-1])[:200]:
        steps = np.unique(row / row.min()) if len(row) else row
        if len(steps) > 2:
            verdicts.append(np.abs(steps - np.round(steps)).max() < 0.01)
    return bool(verdicts) and bool(np.mean(verdicts) > 0.5)
