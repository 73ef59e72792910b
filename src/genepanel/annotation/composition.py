"""Which types a measurement holds, and how far the reference can be taken at its word.

Matching each gene's mean to the reference would mistake an absent type for a poor probe, and invent cells of that
type. So the composition is judged first, from the tissue's mean profile, with the efficiencies still unknown.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from genepanel.annotation.likelihood import as_shares, estimate_detection, log_likelihood

SIZE_VARIANCE = 0.3  # of log totals within a type
LITTLE_SPILL, ROUNDS = 0.6, 3
NO_SPILL, LITERAL_ROUNDS = 0.03, 5
CLEAN = (0.08, 0.16)  # between these shares of counts that are background, the tissue passes from clean to usual
DOMINANT = (0.68, 0.85)  # between these shares of one type, the sample passes from mixed to pure
DOMINANT_IN_BULK = (0.75, 0.85)
GENES_TO_JUDGE = (5, 10)
FEWEST_FOR_EFFICIENCY = 30


class Round(NamedTuple):
    profiles: np.ndarray
    shares: np.ndarray
    chances: np.ndarray


class Tissue:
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

    def refine(self) -> list[Round]:
        """Efficiencies and composition in turn."""
        rounds, shares = [], self.bulk_shares
        # Spill from all types alike. That of a pure sample would make every type look like it.
        spilled = self.means + LITTLE_SPILL * self.means.mean(0)
        for _ in range(ROUNDS):
            rounds.append(self._round(as_shares(spilled * self._efficiency(shares @ self.reference)), 0, shares))
            shares = rounds[-1].shares
        return rounds

    def as_in_bulk(self) -> Round:
        """The composition counts twice, so that a type of a few odd cells does not draw in more."""
        shares = self.bulk_shares
        profiles = as_shares((self.means + NO_SPILL * self.means.mean(0)) * self._efficiency(shares @ self.reference))
        return Round(profiles, shares, softmax(log_likelihood(self.counts, profiles) + 2 * np.log(shares), 1))

    def take_literally(self, fit: Round) -> Round:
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

    def _round(self, profiles: np.ndarray, further_odds: np.ndarray | float, shares: np.ndarray) -> Round:
        odds = log_likelihood(self.counts, profiles) + further_odds
        shares = _estimate_shares(odds, shares)
        return Round(profiles, shares, softmax(odds + np.log(shares), 1))

    def _efficiency(self, foreseen: np.ndarray) -> np.ndarray:
        """A gene that this composition hardly has keeps about the typical one."""
        return (self.observed + self.floor) / (foreseen + self.floor) if self.enough else np.ones_like(foreseen)


def judge_sample(tissue: Tissue) -> tuple[Round, Round, float, float]:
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
