"""How well each probe works: what it detects, and whether it lights the cells that the other genes say it should."""

import numpy as np
from scipy.special import softmax

from genepanel.annotation.composition import FEWEST_FOR_EFFICIENCY
from genepanel.annotation.likelihood import as_shares, log_likelihood
from genepanel.annotation.mixture import TEMPERATURE, Mixture

OK = "ok"
GENE_GROUPS = 12
COUNTS_DUE = 50
FAILED = 0.25  # of the typical probe's slope
LEAST_CONTRAST, CLEAR_SLOPE = 0.15, 0.45
DIM = 0.1  # of the typical gene's peak in the reference; the pattern of a dimmer one is mostly noise
COMPANION = 0.5  # the least correlation over types
FAINT = 0.2  # of the typical probe's efficiency


def judge_probes(mixture: Mixture, counts: np.ndarray) -> np.ndarray:
    """A verdict for each gene. One that the reference expects in every cell alike cannot be found wrong."""
    # A few cells, or those of one type, may rightly lack a gene.
    due = mixture.shares @ mixture.reference * counts.sum() > COUNTS_DUE if mixture.purity > 0.5 else True
    verdicts = np.full(counts.shape[1], OK, object)
    if len(counts) < FEWEST_FOR_EFFICIENCY:
        return verdicts
    verdicts[~counts.any(0) & due] = "no counts"
    slopes, errors, contrasts = _slopes(mixture, counts)
    peaks = mixture.reference.max(0)
    judged = (contrasts > LEAST_CONTRAST) & _has_companion(mixture.reference) & (peaks > DIM * np.median(peaks))
    if mixture.purity > 0.5 or not judged.any() or (typical := np.median(slopes[judged])) <= 0:
        return verdicts
    flat = judged & (verdicts == OK) & (slopes < FAILED * typical) & (slopes + 2 * errors < 2 * FAILED * typical)
    efficiency = mixture.observed / (mixture.shares @ mixture.reference)
    # Where most probes follow the reference only weakly, one more that does so proves nothing.
    if typical > CLEAR_SLOPE:
        verdicts[flat] = "does not follow the cell types"
    verdicts[flat & (efficiency < FAINT * np.median(efficiency))] = "only background"
    verdicts[flat & (slopes + 3 * errors < -FAILED)] = "lights the wrong cells"
    return verdicts


def _has_companion(reference: np.ndarray) -> np.ndarray:
    """Whether another gene is high where this one is. A type's only marker cannot be checked against the rest."""
    patterns = np.sqrt(reference) - np.sqrt(reference).mean(0)
    patterns /= np.linalg.norm(patterns, axis=0).clip(1e-12)
    return (patterns.T @ patterns > COMPANION).sum(0) > 1


def _slopes(mixture: Mixture, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each gene on what the reference expects of it in each cell, typed without that gene.

    Both are roots, relative to their means, so 1 is a perfect probe and 0 one that ignores the types. Also gives
    each slope's standard error, and how much the expectation varies.
    """
    genes = counts.shape[1]
    slopes, errors, contrasts = np.zeros((3, genes))
    # The markers of a type go to different groups, so that each is judged by the others.
    order = np.argsort(mixture.reference.argmax(0), kind="stable")
    for left_out in (order[start::GENE_GROUPS] for start in range(min(GENE_GROUPS, genes) if genes > 2 else 0)):
        others = np.delete(counts, left_out, 1)
        likelihoods = log_likelihood(others, as_shares(np.delete(mixture.expected, left_out, 1)))
        chances, totals = softmax(likelihoods / TEMPERATURE + np.log(mixture.shares) / 2, 1), others.sum(1)
        foreseen = np.sqrt(chances @ mixture.reference[:, left_out])
        found = np.sqrt(counts[:, left_out] / (totals + totals.mean() + 1)[:, None])
        x, y = (values / values.mean(0).clip(1e-12) - 1 for values in (foreseen, found))
        squares = np.square(x).sum(0).clip(1e-12)
        slopes[left_out], contrasts[left_out] = (x * y).sum(0) / squares, x.std(0)
        errors[left_out] = np.sqrt(np.square(x * (y - slopes[left_out] * x)).sum(0)) / squares
    return slopes, errors, contrasts
