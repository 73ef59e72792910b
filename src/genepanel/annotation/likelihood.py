"""What counts say, given the types' profiles or the cells' types. Shapes: N cells, T types, G genes."""

import numpy as np

DISPERSION = 3.0  # the size of the negative binomial


def as_shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(-1, keepdims=True).clip(1e-30)


def log_likelihood(counts: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """N × T. Totals are rounded to quarter logs, so that each takes one matrix product."""
    steps, result = np.round(4 * np.log(counts.sum(1).clip(1))), np.zeros((len(counts), len(profiles)))
    for step in np.unique(steps):
        rows, means = steps == step, np.exp(step / 4) * profiles
        per_count = np.log(means / (means + DISPERSION)).astype(np.float32)
        result[rows] = counts[rows] @ per_count.T - DISPERSION * np.log1p(means / DISPERSION).sum(1)
    return result


def estimate_detection(means: np.ndarray, counts: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each gene: mean count in a type = efficiency × the reference's `means` + background.

    A gene that no type of this tissue has keeps the typical efficiency.
    """
    cells = chances.sum(0)
    found, weights = chances.T @ counts / cells[:, None].clip(1e-9), 100 * cells / (cells + 100)
    typical = float((weights @ found).sum() / (weights @ means).sum().clip(1e-9))
    doubt = means.max(0) + 1e-9  # as much as one cell of the gene's highest type would tell
    efficiency, background = np.full(means.shape[1], typical), 0.1 * counts.mean(0)
    for _ in range(60):
        ratios = found / (efficiency * means + background).clip(1e-12)
        efficiency = (efficiency * (weights @ (ratios * means)) + typical * doubt) / (weights @ means + doubt)
        background = background * (weights @ ratios) / (weights.sum() + 1)
    return efficiency, background
