"""The genes that a selector may choose from."""

import numpy as np
import pandas as pd

from genepanel.data.dataset import Cells, Dataset

MARKERS_PER_TYPE = 20


def by_variance(dataset: Dataset, variances: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """Genes that vary in the training cells, highest variance first, and one for each name."""
    order = np.argsort(-variances, kind="stable")
    order = order[(dataset.variances[order] > 0) & (True if allowed is None else allowed[order])]
    return order[~pd.Index(dataset.genes.names[order]).duplicated()]


def best_markers(cells: Cells, eligible: np.ndarray) -> np.ndarray:
    """A rare type's marker has little variance over all cells, and would be filtered out."""
    assert cells.labels is not None
    by_type = cells.expression.moments(cells.labels.codes, len(cells.labels.names))
    whole = cells.expression.moments()
    present = by_type.sizes >= 2
    sizes = by_type.sizes[present, None]
    noise = by_type.squares[present] / sizes + whole.squares / whole.sizes + 1 / sizes
    contrast = ((by_type.means[present] - whole.means) / np.sqrt(noise))[:, eligible]
    return eligible[np.argsort(-contrast, axis=1, kind="stable")[:, :MARKERS_PER_TYPE]].ravel()
