"""A verdict on each probe, with its evidence. Shapes: N cells, T profiles, G probes.

A probe is compared with what the reference predicts for cells that were typed without it. The tests are on the size
of an effect, so more cells make a verdict surer but not harsher.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from genepanel.assay.estimation import with_floor
from genepanel.assay.likelihood import as_shares
from genepanel.assay.platform import Platform
from genepanel.assay.posterior import Posterior
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.settings import Settings
from genepanel.assay.verdicts import DIFFERS, FAILURES, NO_COUNTS, NO_PATTERN, NOT_TESTED, OK, ONLY_BACKGROUND

FEWEST_CELLS = 30
FEW_CELLS = 3  # of a type in the reference
COUNTS_DUE = 50  # without any count, a probe fails if the reference predicts this many
ASSUMED_SPILL = 0.6  # in the prediction, on any platform, so that all slopes have one scale
OWN_PATTERN = 0.05  # a weaker correlation with another gene is not a pattern, however many cells there are
TWIN = 0.9  # the correlation of two markers of the same type
FAINT = 0.2  # of the typical probe's efficiency
ABOVE_NEGATIVES = 2.0  # times the counts of a negative probe


@dataclass(frozen=True)
class ProbeEvidence:
    """An entry for each probe."""

    verdicts: np.ndarray
    mean_counts: np.ndarray
    contrasts: np.ndarray
    """How much the reference predicts the gene to vary among these cells, as a coefficient of variation."""
    slopes: np.ndarray
    """The slope of the counts on that prediction: 1 for a probe that follows it, and 0 for one that does not."""
    slope_errors: np.ndarray
    partners: np.ndarray
    """The probe that it correlates with most, or -1 where that was not needed."""
    correlations: np.ndarray

    @property
    def failed(self) -> np.ndarray:
        return np.isin(self.verdicts, FAILURES)


def judge_probes(
    profiles: TypeProfiles,
    counts: np.ndarray,
    platform: Platform,
    posteriors: Iterable[tuple[np.ndarray, Posterior]],
    nonspecific: float,
    settings: Settings,
) -> ProbeEvidence:
    """`posteriors` goes through the probes in groups: their flags, and the posterior that other probes give."""
    means = with_floor(profiles.means)
    # The mean of a few cells says little, and is shrunk towards that of the tissue.
    trust = profiles.cells / (profiles.cells + FEW_CELLS)
    means += (1 - trust[:, None]) * (platform.composition @ means - means)
    levels = means + ASSUMED_SPILL * (platform.composition @ means)
    contrasts, slopes, errors, due = np.zeros((4, counts.shape[1]))
    cell_totals, totals, enough = counts.sum(1), counts.sum(0), len(counts) >= FEWEST_CELLS
    for genes, posterior in posteriors:
        own = counts.compress(genes, 1)
        due[genes] = posterior.cells @ as_shares(levels)[:, genes] * cell_totals.mean()
        sizes = (cell_totals - own.sum(1)).clip(0) + 1
        predicted = posterior.predict(levels[:, genes] / levels[:, ~genes].sum(1, keepdims=True).clip(1e-9))
        noise = _reference_noise(trust**2 / profiles.cells, levels, posterior)[genes]
        contrasts[genes], slopes[genes], errors[genes] = _regress(own, predicted.cpu().numpy(), sizes, noise)

    efficiency = totals / due.clip(1e-9)
    faint = (efficiency < FAINT * np.median(efficiency)) | (totals < ABOVE_NEGATIVES * nonspecific * len(counts))
    testable = enough & (contrasts > settings.least_contrast) & (totals > 0)
    follows = testable & (slopes >= settings.flat_slope) & (slopes > 3 * errors)
    # Low efficiency is evidence too, and leaves few counts to measure a slope with.
    margin = np.where(faint, 1 / 2, 1) * settings.slope_errors * errors
    flat = testable & (slopes < settings.flat_slope) & (slopes.clip(0) + margin < 2 * settings.flat_slope)
    # The prediction may depend on cells of a type that is not really there. Another gene must show that it is.
    confirmed = testable & (slopes - 2 * errors > settings.confirming_slope)
    # Of a type's two markers, the working one cannot be tested with the failed one. Its counts are then the evidence.
    bright = ~testable & (efficiency > np.median(efficiency))
    alike = _similarity(as_shares(levels), platform.composition, flat, confirmed | bright)
    shown = (alike[:, confirmed[confirmed | bright]] > settings.companion).any(1)
    flat[flat] = shown | (faint[flat] & (alike > TWIN).any(1))

    partners, correlations = np.full(len(totals), -1), np.full(len(totals), np.nan)
    partners[flat], correlations[flat] = _best_partners(counts, flat)
    # The largest of G correlations that are due to chance, with room for heavy tails.
    chance = (np.sqrt(2 * np.log(len(totals))) + 1.5) / np.sqrt(len(counts))
    patterned = (correlations > max(OWN_PATTERN, chance)) | (slopes > settings.flat_slope / 2 + 3 * errors)
    patternless = flat & ~patterned & (correlations < settings.most_correlation)
    conditions = {
        NO_COUNTS: enough & (totals == 0) & (due > COUNTS_DUE),
        ONLY_BACKGROUND: patternless & faint,
        NO_PATTERN: patternless,
        DIFFERS: flat & patterned,
        OK: follows,
    }
    verdicts = np.select(list(conditions.values()), list(conditions), NOT_TESTED)
    slopes, errors = (np.where(testable, values, np.nan) for values in (slopes, errors))
    return ProbeEvidence(verdicts, totals / len(counts), contrasts, slopes, errors, partners, correlations)


def _similarity(levels: np.ndarray, composition: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlations of two sets of genes over the types of this tissue."""
    patterns = np.sqrt(composition)[:, None] * (levels - composition @ levels)
    patterns /= np.linalg.norm(patterns, axis=0).clip(1e-30)
    return patterns[:, first].T @ patterns[:, second]


def _reference_noise(errors: np.ndarray, levels: np.ndarray, posterior: Posterior) -> np.ndarray:
    """The squared contrast that sampling noise in the reference's means could give a gene without any pattern.

    `errors` is the variance of each profile's mean, over that of one cell.
    """
    shares = as_shares(posterior.cells)
    mean = shares @ levels
    return 3 * (shares * posterior.sharpness() * errors).sum() * (1 / mean + 1)


def _regress(
    counts: np.ndarray, predicted: np.ndarray, sizes: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gene's contrast, slope and the slope's standard error, among cells of equal size."""
    weights = (sizes / (sizes + np.median(sizes)))[:, None]
    found, foreseen = (
        values / values.mean(0).clip(1e-12) for values in (weights * counts / sizes[:, None], weights * predicted)
    )
    # Whatever depends on a cell's size alone is not a pattern.
    basis = np.linalg.qr(np.column_stack([weights, weights / sizes[:, None], weights**2]))[0].astype(np.float32)
    found, foreseen = (values - basis @ (basis.T @ values) for values in (found, foreseen))
    squares = np.square(foreseen).sum(0).clip(1e-12)
    slopes = (foreseen * found).sum(0) / squares
    # The larger of the robust error and the plain one, since a few counts can miss the cells that matter by chance.
    robust = np.square(foreseen * (found - slopes * foreseen)).sum(0) / squares**2
    errors = np.sqrt(np.maximum(robust, np.square(found).mean(0) / squares))
    return np.sqrt((squares / len(counts) - noise).clip(0)), slopes, errors


def _best_partners(counts: np.ndarray, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of these genes, the gene that it correlates with most in cells of equal size, and that correlation."""
    logs = np.log1p(counts)
    logs -= logs.mean(0)
    size, variances = logs.sum(1), np.square(logs).sum(0)
    products, with_size = logs[:, genes].T @ logs, size @ logs
    # Each gene's own counts are taken out of the size that it is corrected for.
    own_variance, own_with_size = variances[genes, None], with_size[genes, None]
    size_variance = (size @ size - 2 * own_with_size + own_variance).clip(1e-9)
    first, second = own_with_size - own_variance, with_size - products
    spreads = (own_variance - first**2 / size_variance) * (variances - second**2 / size_variance)
    correlations = (products - first * second / size_variance) / np.sqrt(spreads.clip(1e-9))
    correlations[np.arange(genes.sum()), np.flatnonzero(genes)] = -1
    return correlations.argmax(1), correlations.max(1)
