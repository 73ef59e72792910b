"""Fitting the platform to a measurement, as a mixture of the reference's types.

    count of gene g in cell i of type t  ~  NB(total_i × p_tg),   p_tg ∝ efficiency_g × (mean_tg + spill × tissue_g)

Matching each gene's mean to the reference would mistake an absent type for a poor probe, and invent cells of that
type. So the composition is judged first, from the tissue's mean profile, with the efficiencies still unknown.

Shapes: N cells, T types, G genes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

DISPERSION = 3.0  # the size of the negative binomial
TEMPERATURE = 1.5  # counts are not independent witnesses, as they share the model's faults
SIZE_VARIANCE = 0.3  # of log totals within a type
LITTLE_SPILL, ROUNDS = 0.6, 3
NO_SPILL, LITERAL_ROUNDS = 0.03, 5
CLEAN = (0.08, 0.16)  # between these shares of counts that are background, the tissue passes from clean to usual
DOMINANT = (0.68, 0.85)  # between these shares of one type, the sample passes from mixed to pure
DOMINANT_IN_BULK = (0.75, 0.85)
GENES_TO_JUDGE = (5, 10)
COMPOSITION_PRIOR = 0.15  # weak in mixed tissue, where a rare type must keep its cells
FEWEST_FOR_EFFICIENCY = 30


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


def fit_mixture(means: np.ndarray, counts: np.ndarray, settings: FitSettings) -> Mixture:
    """`means` is the reference's T × G, and `counts` a sample of the tissue's cells, none of them empty."""
    tissue = _Tissue(means, counts)
    first, literal, purity, literalness = _judge_sample(tissue)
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


def _judge_sample(tissue: "_Tissue") -> tuple["_Round", "_Round", float, float]:
    """The fit for usual tissue, one that takes the reference at its word, and the purity and literalness.

    Refining makes the commonest type grow, so in usual tissue only the first round is kept. The other fit is believed
    as far as one type takes nearly all, or as the reference explains the counts with hardly any background.
    """
    first, *_, last = tissue.refine()
    # With a few genes, one efficient probe looks like a pure sample, and any counts look clean.
    evidence = float(np.interp(tissue.counts.shape[1], GENES_TO_JUDGE, (0, 1)))
    if (purity := evidence * float(np.interp(tissue.bulk_shares.max(), DOMINANT_IN_BULK, (0, 1)))) > 0.5:
        # Refining could drift to a sister type, as one type and its efficiencies explain the same mean.
        return first, tissue.as_in_bulk(), purity, 1
    purity = evidence * float(np.interp(last.shares.max(), DOMINANT, (0, 1)))
    sharp = tissue.take_literally(first)
    efficiency, background = estimate_detection(tissue.whole, tissue.counts, sharp.chances)
    levels = efficiency * (tissue.whole + NO_SPILL * tissue.whole.mean(0)) + background
    unexplained = background.sum() / tissue.counts.sum(1).mean()
    cleanness = evidence * float(np.interp(unexplained, CLEAN, (1, 0))) * (1 - purity)
    if not tissue.enough:
        return first, sharp, purity, 1
    if cleanness > purity:
        return first, sharp._replace(profiles=as_shares(levels + 1e-9)), purity, cleanness
    return first, last, purity, purity


class _Round(NamedTuple):
    profiles: np.ndarray
    shares: np.ndarray
    chances: np.ndarray


class _Tissue:
    def __init__(self, means: np.ndarray, counts: np.ndarray) -> None:
        self.counts, self.log_totals, self.sizes = counts, np.log1p(counts.sum(1)), means.sum(1).clip(1e-9)
        self.enough = len(counts) >= FEWEST_FOR_EFFICIENCY
        self.whole = means + 1e-3 * means.mean() + 1e-12
        # Types differ less in size in a thin section than as whole cells.
        means = means / np.sqrt(self.sizes)[:, None]
        self.means = means + 1e-3 * means.mean() + 1e-12
        self.reference = as_shares(self.means)
        self.observed, self.floor = as_shares(counts).mean(0) + 1 / counts.sum(), 0.02 * self.reference.mean(0)
        self.bulk_shares = _explain_bulk(self.reference + self.floor, self.observed + self.floor)

    def profiles(self, shares: np.ndarray, spill: float) -> np.ndarray:
        """With the efficiencies under which this composition gives the tissue's mean."""
        spilled = self.means + spill * (shares @ self.means)
        return as_shares(spilled * self._efficiency(shares @ as_shares(spilled)))

    def refine(self) -> list[_Round]:
        """Efficiencies and composition in turn."""
        rounds, shares = [], self.bulk_shares
        # Spill from all types alike. That of a pure sample would make every type look like it.
        spilled = self.means + LITTLE_SPILL * self.means.mean(0)
        for _ in range(ROUNDS):
            rounds.append(self._round(as_shares(spilled * self._efficiency(shares @ self.reference)), 0, shares))
            shares = rounds[-1].shares
        return rounds

    def as_in_bulk(self) -> _Round:
        """The composition counts twice, so that a type of a few odd cells does not draw in more."""
        shares = self.bulk_shares
        profiles = as_shares((self.means + NO_SPILL * self.means.mean(0)) * self._efficiency(shares @ self.reference))
        return _Round(profiles, shares, softmax(log_likelihood(self.counts, profiles) + 2 * np.log(shares), 1))

    def take_literally(self, fit: _Round) -> _Round:
        """As if there were no spill, so that a gene's low levels and a type's total counts are evidence too."""
        for _ in range(LITERAL_ROUNDS):
            found = fit.chances.T @ self.counts / fit.chances.sum(0)[:, None].clip(1e-9)
            # A mean of logs, which a few cells of an invented type cannot sway as they would a ratio of sums.
            logs = [np.log(levels + 0.02 * (fit.shares @ levels) + 1e-9) for levels in (found, self.whole)]
            efficiency = np.exp(fit.shares @ (logs[0] - logs[1])) if self.enough else 1
            levels = (self.whole + NO_SPILL * self.whole.mean(0)) * efficiency
            sizes = np.log1p(levels.sum(1) * self.counts.sum(1).mean() / (fit.shares @ levels.sum(1)))
            misfits = np.square(self.log_totals[:, None] - sizes) / (2 * SIZE_VARIANCE)
            fit = self._round(as_shares(levels), -misfits, fit.shares)
        return fit

    def _round(self, profiles: np.ndarray, further_odds: np.ndarray | float, shares: np.ndarray) -> _Round:
        odds = log_likelihood(self.counts, profiles) + further_odds
        shares = _estimate_shares(odds, shares)
        return _Round(profiles, shares, softmax(odds + np.log(shares), 1))

    def _efficiency(self, foreseen: np.ndarray) -> np.ndarray:
        """A gene that this composition hardly has keeps about the typical one."""
        return (self.observed + self.floor) / (foreseen + self.floor) if self.enough else np.ones_like(foreseen)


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


def _explain_bulk(profiles: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The composition that leaves the least spread in log efficiency, leaning a little towards an even one."""
    genes = len(observed) + 4  # four imagined genes keep a small panel from explaining everything

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        shares, lean = softmax(logits), (logits - logits.mean()) / 4
        logs = np.log(observed / (shares @ profiles))
        logs -= logs.mean()
        variance = (logs @ logs + 2) / genes
        slope = -profiles @ (logs / (shares @ profiles)) / variance
        return genes / 2 * np.log(variance) + 2 * lean @ lean, shares * (slope - shares @ slope) + lean

    return softmax(minimize(cost, np.zeros(len(profiles)), jac=True, method="L-BFGS-B").x)


def _estimate_shares(likelihoods: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """By expectation-maximisation."""
    relative = softmax(likelihoods, 1)
    for _ in range(30):
        shares = as_shares(shares * (relative.T @ (1 / (relative @ shares).clip(1e-300))) + 0.01)
    return shares
