"""The fit of one measurement, and the labels that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from genepanel.annotation.agreement import Populations, find_mismatch
from genepanel.annotation.mixture import FitSettings, Mixture, estimate_detection, fit_mixture, fit_temperature
from genepanel.annotation.neighbours import with_neighbours
from genepanel.annotation.probes import OK, judge_probes
from genepanel.errors import GenepanelError
from genepanel.readers.spatial import Positions

FEWEST_COUNTS = 3
POOR_MATCH = 0.65
# Set so that mean confidence is near the share that is right in real tissue.
INDEPENDENT_GENES, SHARED_ERROR, MATCH_POWER, PLATFORM_POWER = 20, 0.4, 0.8, 0.28
TUNED = FitSettings()


@dataclass(frozen=True)
class Labels:
    """An entry for each cell."""

    best: np.ndarray
    confidence: np.ndarray
    too_few_counts: np.ndarray
    fits_no_type: np.ndarray

    @property
    def unassigned(self) -> np.ndarray:
        return self.too_few_counts | self.fits_no_type


@dataclass(frozen=True)
class Annotator:
    """Arrays have an entry for each probe that the reference knows."""

    settings: FitSettings
    verdicts: np.ndarray
    efficiency: np.ndarray
    """Counts for each count of the reference."""
    background: np.ndarray
    mismatch: str | None
    """Why no cell can be typed."""
    mixture: Mixture
    temperature: float
    populations: Populations

    @classmethod
    def fit(cls, means: np.ndarray, counts: np.ndarray, seed: int, settings: FitSettings = TUNED) -> "Annotator":
        """`means` is the reference's types × probes, and `counts` a sample of the tissue's cells × probes."""
        counts = counts[counts.any(1)]
        if not len(counts):
            raise GenepanelError("no cell has a count of any gene that the reference knows.")
        mixture = fit_mixture(means, counts, settings)
        mismatch = find_mismatch(mixture, counts)
        verdicts = np.full(counts.shape[1], OK, object) if mismatch else judge_probes(mixture, counts)
        working = counts[:, verdicts == OK]
        counted = working.any(1)
        if (verdicts != OK).any():
            mixture = fit_mixture(means[:, verdicts == OK], working[counted], settings)
        detection = estimate_detection(means, counts[counted], softmax(mixture.log_odds(working[counted]), 1))
        temperature, populations = (
            fit_temperature(mixture, working[counted]),
            Populations.fit(mixture, working[counted], seed),
        )
        return cls(settings, verdicts, *detection, mismatch, mixture, temperature, populations)

    def label(self, blocks: Iterable[np.ndarray], positions: Positions | None = None) -> Labels:
        """`blocks` are the counts of all cells in order, a piece at a time."""
        mixture, working, pieces = self.mixture, self.verdicts == OK, []
        for block in blocks:
            counts = block[:, working]
            pieces.append((mixture.log_odds(counts), self.populations.match(counts), counts.sum(1)))
        log_odds, matches, totals = (np.concatenate(part) for part in zip(*pieces, strict=True))
        pieces.clear()
        if positions is not None and self.settings.neighbours:
            log_odds = with_neighbours(log_odds, positions.places, positions.sections, self.settings.neighbours)
        best, few = log_odds.argmax(1), totals < FEWEST_COUNTS
        confidence = self._confidence(log_odds, best, np.where(few, 1, matches))
        confidence[(totals == 0) | (self.mismatch is not None)] = 1 / len(mixture.shares)
        misfit = (matches < POOR_MATCH) | (self.mismatch is not None)
        return Labels(best, confidence.astype(np.float32), few, misfit & ~few)

    def _confidence(self, log_odds: np.ndarray, best: np.ndarray, matches: np.ndarray) -> np.ndarray:
        """Overwrites `log_odds`, which may be the largest array in memory."""
        usualness, genes = 1 - self.mixture.literalness, len(self.mixture.observed)
        # In usual tissue all genes are misled by the same neighbours, so more of them add less than they seem to.
        log_odds /= np.sqrt(self.temperature) * max(1, genes / INDEPENDENT_GENES) ** (SHARED_ERROR * usualness)
        # Labels favour rare types, but the chance of being right does not.
        log_odds += np.log(self.mixture.shares).astype(np.float32) * usualness / 2
        # A population that is unlike its best type may be of another, which the odds know nothing of.
        trust = matches**MATCH_POWER * self.populations.typical**PLATFORM_POWER
        return softmax(log_odds, 1)[np.arange(len(best)), best] * trust
