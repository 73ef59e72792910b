"""What each gene of a panel contributes, measured without the test cells."""

import numpy as np

from genepanel.data.dataset import Cells


def linear_gains(cells: Cells, panel: list[int]) -> np.ndarray:
    """The share of all variance that each gene adds, in a linear fit, to the genes ranked above it."""
    moments = cells.expression.moments()
    expression = cells.expression.shifted(-moments.means[0])
    genes = expression.columns(panel).astype(np.float64)
    basis, triangle = np.linalg.qr(genes)
    adds = np.abs(triangle.diagonal()) > 1e-5 * np.linalg.norm(genes, axis=0)[: basis.shape[1]]
    explained = np.square(expression.transposed_times(basis.astype(np.float32))).sum(0, dtype=np.float64)
    return np.pad(explained * adds / moments.squares.sum(), (0, len(panel) - len(adds)))
