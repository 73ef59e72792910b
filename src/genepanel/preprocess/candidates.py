"""The genes that a selector may choose from."""

import numpy as np
import pandas as pd

from genepanel.errors import GenepanelError
from genepanel.preprocess.dataset import Cells, Dataset

MARKERS_PER_TYPE = 20


def choose_candidates(dataset: Dataset, k: int, most: int, guided: bool) -> np.ndarray:
    """Columns in rising order: the most variable genes, and with labels the markers of each type."""
    order = np.argsort(-dataset.variances, kind="stable")
    order = order[dataset.variances[order] > 0]
    order = order[~pd.Index(dataset.genes.names[order]).duplicated()]
    if len(order) < k:
        raise GenepanelError(
            f"--k {k} needs {k} candidates, but {dataset.reference.name} has {len(order):,} distinct genes "
            "that vary. Lower --k."
        )
    if most < k:
        raise GenepanelError(f"--k {k} needs {k} candidates, but --max-candidates is {most}. Raise it, or lower --k.")
    chosen = order[:most]
    if guided and len(order) > most:
        chosen = np.union1d(chosen, _markers(dataset.train, order))
    return np.sort(chosen)


def _markers(cells: Cells, eligible: np.ndarray) -> np.ndarray:
    """A rare type's marker has little variance over all cells, and would be filtered out."""
    assert cells.labels is not None
    by_type = cells.expression.moments(cells.labels.codes, len(cells.labels.names))
    present = by_type.sizes >= 2
    sizes = by_type.sizes[present, None]
    noise = by_type.squares[present] / sizes + cells.expression.variances() + 1 / sizes
    contrast = (by_type.means[present] / np.sqrt(noise))[:, eligible]
    return eligible[np.argsort(-contrast, axis=1, kind="stable")[:, :MARKERS_PER_TYPE]].ravel()
