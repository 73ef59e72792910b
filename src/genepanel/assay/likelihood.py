"""How likely a cell's counts are under each profile. Shapes: N cells, T profiles, G genes."""

import numpy as np

from genepanel.assay.settings import Regime

STEPS_PER_LOG = 3


def as_shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(-1, keepdims=True).clip(1e-30)


def negative_binomial(counts: np.ndarray, expected: np.ndarray, dispersion: float) -> np.ndarray:
    """N × T, given each cell's total, and up to a constant for each cell.

    Totals are rounded on the log scale, so that all cells of one size take one matrix product.
    """
    steps = np.round(STEPS_PER_LOG * np.log(counts.sum(1).clip(1)))
    shares = as_shares(expected).clip(1e-12).astype(np.float32)
    result = np.zeros((len(counts), len(expected)), np.float32)
    for step in np.unique(steps):
        rows = np.flatnonzero(steps == step)
        scaled = np.float32(dispersion * np.exp(step / STEPS_PER_LOG)) * shares
        logs = np.log1p(scaled)
        result[rows] = counts.take(rows, 0) @ (np.log(scaled) - logs).T - logs.sum(1) / np.float32(dispersion)
    return result


def count_likelihood(counts: np.ndarray, expected: np.ndarray, ambient: np.ndarray, regime: Regime) -> np.ndarray:
    """As `negative_binomial`, for a cell that is either typical or heavily contaminated by the `ambient` profile."""
    contaminated = (1 - regime.heavy_spill) * as_shares(expected) + regime.heavy_spill * as_shares(ambient)
    both = negative_binomial(counts, np.vstack([as_shares(expected), contaminated]), regime.dispersion)
    typical, heavy = np.hsplit(both, 2)
    return np.maximum(typical, heavy) + np.log1p(np.exp(-np.abs(typical - heavy)))  # np.logaddexp is much slower


def mean_log1p(means: np.ndarray) -> np.ndarray:
    """The expected log1p of an overdispersed count, to second order."""
    return np.log1p(means) - (means + means**2 / 2) / (2 * (1 + means) ** 2)
