"""Fitting the platform to a measurement, as a mixture of the reference's types.

    count of gene g in cell i of type t  ~  NB(total_i × p_tg),   p_tg ∝ efficiency_g × (mean_tg + spill × tissue_g)

Shapes: N cells, T types, G genes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from genepanel.annotation.composition import Tissue, judge_sample
from genepanel.annotation.likelihood import as_shares, log_likelihood

TEMPERATURE = 1.5  # counts are not independent witnesses, as they share the model's faults
COMPOSITION_PRIOR = 0.15  # weak in mixed tissue, where a rare type must keep its cells


@dataclass(frozen=True)
class FitSettings:
    """The constants that were tuned on tissue."""

    spill: float = 2.0
    """Far above the true spill: a gene's fold change counts for more than the other platform's zeros."""
    movement: float = 0.1
    """How far a type's profile follows its cells in the tissue."""
    neighbours: float = 0.7
    """The weight of the types around a cell."""


@dataclass(frozen=True)
class Mixture:
    reference: np.ndarray
    """T × G: each gene's share of a type's counts, in the reference."""
    expected: np.ndarray
    """The same on this platform."""
    profiles: np.ndarray
    """The same, moved towards the tissue."""
    observed: np.ndarray
    """G: each gene's mean share in the tissue."""
    bulk_shares: np.ndarray
    """T: the composition that `observed` alone suggests."""
    shares: np.ndarray
    purity: float
    """From 0 for mixed tissue to 1 for a sample of one type."""
    literalness: float
    """How far the reference is taken at its word: from 0 in usual tissue to 1 in a pure or a clean sample."""
    log_sizes: np.ndarray
    size_variance: float

    def log_odds(self, counts: np.ndarray) -> np.ndarray:
        """N × T, up to a constant for each cell."""
        prior = (COMPOSITION_PRIOR + (1 - COMPOSITION_PRIOR) * self.literalness) * np.log(self.shares)
        sizes = np.square(np.log1p(counts.sum(1, keepdims=True)) - self.log_sizes) / (2 * self.size_variance)
        return (log_likelihood(counts, self.profiles) / TEMPERATURE + prior - sizes).astype(np.float32)


def fit_mixture(means: np.ndarray, counts: np.ndarray, settings: FitSettings) -> Mixture:
    """`means` is the reference's T × G, and `counts` a sample of the tissue's cells, none of them empty."""
    tissue = Tissue(means, counts)
    first, literal, purity, literalness = judge_sample(tissue)
    shares = (1 - literalness) * first.shares + literalness * literal.shares
    prior = (COMPOSITION_PRIOR + (1 - COMPOSITION_PRIOR) * literalness) * np.log(shares)

    def on_platform(weights: np.ndarray) -> np.ndarray:
        # The root, as a type that is rare by its cells is often only hard to see.
        usual = tissue.profiles(as_shares(np.sqrt(weights)), settings.spill)
        return (1 - literalness) * usual + literalness * literal.profiles

    profiles, fractions, logs = on_platform(np.sqrt(shares)), as_shares(counts), tissue.log_totals
    for _ in range(2):
        chances = softmax(log_likelihood(counts, profiles) / TEMPERATURE + prior, 1)
        chances = (1 - literalness) * chances + literalness * literal.chances
        cells = chances.sum(0)[:, None]
        expected, step = on_platform(cells[:, 0] + 0.01), settings.movement * cells / (cells + 10)
        found = chances.T @ fractions / cells.clip(1e-9)
        profiles = as_shares(expected ** (1 - step) * (found + 0.1 * expected) ** step)
    shares = as_shares(cells[:, 0] + 0.01)
    # In usual tissue, a type's size is half that of its cells and half what the reference foresees.
    own, foreseen = (chances.T @ logs + 5 * logs.mean()) / (cells[:, 0] + 5), np.log(tissue.sizes) / 2
    log_sizes = own + (1 - literalness) / 2 * (foreseen - shares @ foreseen + logs.mean() - own)
    within = (chances * np.square(logs[:, None] - own)).sum(1).mean()
    variance = (1 - literalness) * logs.var() + literalness * within + 0.1
    return Mixture(
        tissue.reference,
        expected,
        profiles,
        tissue.observed,
        tissue.bulk_shares,
        shares,
        purity,
        literalness,
        log_sizes,
        variance,
    )


def fit_temperature(mixture: Mixture, counts: np.ndarray) -> float:
    """What to divide the log odds by, so that the types from half of the genes best predict those from the rest."""
    order, prior = np.argsort(mixture.reference.argmax(0), kind="stable"), np.log(mixture.shares)
    if len(order) < 2 * len(prior):  # some type would be marked in one half alone
        return 1.0
    halves = [
        log_likelihood(counts[:, half], as_shares(mixture.profiles[:, half])) for half in (order[::2], order[1::2])
    ]

    def agreement(temperature: float) -> float:
        first, second = (softmax(half / (TEMPERATURE * temperature) + prior, 1) for half in halves)
        return float(np.log(first * second @ (1 / mixture.shares) + 1e-9).mean())

    return float(max(np.geomspace(0.2, 6, 16), key=agreement))
