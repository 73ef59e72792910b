"""What each gene of a panel contributes, measured without the test cells."""

import numpy as np

from genepanel.preprocess.dataset import Cells

MARKER_CONTRAST = 1.0  # standard deviations of the gene


def linear_gains(cells: Cells, panel: list[int]) -> np.ndarray:
    """The share of all variance that each gene adds, in a linear fit, to the genes ranked above it."""
    moments = cells.expression.moments()
    expression = cells.expression.shifted(-moments.means[0])
    genes = expression.columns(panel).astype(np.float64)
    basis, triangle = np.linalg.qr(genes)
    adds = np.abs(triangle.diagonal()) > 1e-5 * np.linalg.norm(genes, axis=0)[: basis.shape[1]]
    explained = np.square(expression.transposed_times(basis.astype(np.float32))).sum(0, dtype=np.float64)
    return np.pad(explained * adds / moments.squares.sum(), (0, len(panel) - len(adds)))


def marked_types(cells: Cells, panel: list[int]) -> list[list[str]]:
    """For each gene, the types in which it stands well above the typical other type, highest first."""
    if cells.labels is None:
        return [[] for _ in panel]
    values = cells.expression.columns(panel)
    types = np.flatnonzero(cells.labels.sizes())
    members = [values[cells.labels.codes == code] for code in types]
    means, variances = np.array([m.mean(0) for m in members]), np.array([m.var(0) for m in members])
    # The lower median, so that of two types the higher one is marked.
    baseline = np.sort(means, 0)[(len(types) - 1) // 2]
    noise = np.sqrt((variances + variances.mean(0)) / 2).clip(1e-6)
    raised = means - baseline
    marks = (raised > MARKER_CONTRAST * noise) & (raised > raised.max(0) / 2)
    return [
        [cells.labels.names[types[t]] for t in np.argsort(-means[:, gene], kind="stable") if marks[t, gene]]
        for gene in range(len(panel))
    ]
