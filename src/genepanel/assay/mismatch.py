"""Whether a measurement holds the genes that its header names. Shapes: N cells, T profiles, G genes."""

import numpy as np
from scipy.linalg import orth

from genepanel.assay.likelihood import as_shares

FEWEST_GENES, FEWEST_CELLS = 8, 100  # below these, agreement could be due to chance
CLEAR_LEAD = 0.2  # of one agreement over another
BEYOND_CHANCE = 3.0  # standard errors


def find_mismatch(means: np.ndarray, counts: np.ndarray) -> str | None:
    """Why these counts cannot be typed, if they cannot. Genes are in the order of the measurement's columns."""
    cells, genes = counts.shape
    if genes < FEWEST_GENES or cells < FEWEST_CELLS:
        return None
    # Cell size would make all genes rise together.
    basis = orth(np.vander(np.log(counts.sum(1), dtype=float), 3)).astype(np.float32)
    roots = np.sqrt(as_shares(counts))
    found = _correlations(roots - basis @ (basis.T @ roots))
    foreseen = _correlations(np.sqrt(as_shares(means + 0.05 * means.mean(0))))
    pairs = np.triu_indices(genes, 1)
    left, agreement, right = (
        _correlations(np.column_stack([np.roll(found, shift, (0, 1))[pairs], foreseen[pairs]]))[0, 1]
        for shift in (-1, 0, 1)
    )
    error = 1 / np.sqrt(len(pairs[0]))
    if max(left, right) > max(agreement + CLEAR_LEAD, BEYOND_CHANCE * error):
        return "its counts match the gene names of the next column. The header is probably shifted"
    # A sample of few types has little variation between types to show, but its mean resembles one of them.
    evidence = max(agreement, 0) / error
    if evidence > BEYOND_CHANCE or evidence + _likeness(means, counts) * _genes_are_related(counts) > BEYOND_CHANCE:
        return None
    return "its genes are not co-expressed as they are in the reference. Check the tissue and the header"


def _likeness(means: np.ndarray, counts: np.ndarray) -> float:
    """The correlation of the mean log counts with those of the most similar type, in standard errors."""
    levels = np.log(np.vstack([counts.mean(0) + 1 / len(counts), means + 0.05 * means.mean(0) + 1e-9]))
    unit = _standardised(levels.T)
    return float((unit[:, 0] @ unit[:, 1:]).max() * np.sqrt(counts.shape[1]))


def _genes_are_related(counts: np.ndarray) -> bool:
    """Genes of real cells are correlated, at least through cell size. Shuffled columns keep only their means."""
    logs = np.log1p(counts[:, counts.any(0)])
    if logs.shape[1] < 2:
        return False
    squares = len(logs) * np.square(_correlations(logs)[np.triu_indices(logs.shape[1], 1)])
    return bool(squares.mean() > 1 + BEYOND_CHANCE * np.sqrt(4 / len(squares)))


def _correlations(values: np.ndarray) -> np.ndarray:
    """Correlations between columns. A constant column gets 0."""
    unit = _standardised(values)
    return unit.T @ unit


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(0)
    centred /= np.linalg.norm(centred, axis=0).clip(1e-9)
    return centred
