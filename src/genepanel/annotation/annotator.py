"""The fit of one measurement, and the labels that follow from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from genepanel.annotation.agreement import Populations, find_mismatch
from genepanel.annotation.likelihood import as_shares, estimate_detection
from genepanel.annotation.mixture import FitSettings, Mixture, fit_mixture, fit_temperature
from genepanel.annotation.neighbours import with_neighbours
from genepanel.annotation.probes import OK, judge_probes
from genepanel.data.reference import Positions
from genepanel.errors import GenepanelError

FEWEST_COUNTS = 3
MOST_GENES, GENES_PER_TYPE = 500, 5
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
    coarser: list[np.ndarray] = field(default_factory=list)
    """For each coarser level, the confidence that the best type is right at that level."""

    @property
    def unassigned(self) -> np.ndarray:
        return self.too_few_counts | self.fits_no_type


@dataclass(frozen=True)
class Annotator:
    """Arrays have an entry for each probe that the reference knows."""

    settings: FitSettings
    verdicts: np.ndarray
    used: np.ndarray
    """Whether it takes part in the typing."""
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
        used = _most_informative(means, counts)
        seen = counts[counts[:, used].any(1)][:, used]
        mixture = fit_mixture(means[:, used], seen, settings)
        mismatch, verdicts = find_mismatch(mixture, seen), np.full(counts.shape[1], OK, object)
        if not mismatch:
            verdicts[used] = judge_probes(mixture, seen)
        if (verdicts != OK).any():
            used &= verdicts == OK
            seen = counts[counts[:, used].any(1)][:, used]
            mixture = fit_mixture(means[:, used], seen, settings)
        detection = estimate_detection(means, counts[counts[:, used].any(1)], softmax(mixture.log_odds(seen), 1))
        temperature, populations = fit_temperature(mixture, seen), Populations.fit(mixture, seen, seed)
        return cls(settings, verdicts, used, *detection, mismatch, mixture, temperature, populations)

    def label(
        self, blocks: Iterable[np.ndarray], positions: Positions | None = None, parents: Sequence[Sequence[str]] = ()
    ) -> Labels:
        """`blocks` are the counts of all cells, in pieces. `parents` names each type at each coarser level."""
        mixture, pieces = self.mixture, []
        for block in blocks:
            counts = block[:, self.used]
            pieces.append((mixture.log_odds(counts), self.populations.match(counts), counts.sum(1)))
        log_odds, matches, totals = (np.concatenate(part) for part in zip(*pieces, strict=True))
        pieces.clear()
        if positions is not None and self.settings.neighbours:
            log_odds = with_neighbours(log_odds, positions.places, positions.sections, self.settings.neighbours)
        best, few = log_odds.argmax(1), totals < FEWEST_COUNTS
        chances, trust = self._chances(log_odds, np.where(few, 1, matches))
        blind, confidences = (totals == 0) | (self.mismatch is not None), []
        for names in (np.arange(len(mixture.shares)), *parents):
            family = np.unique(np.asarray(names), return_inverse=True)[1]
            confidence = trust * np.sum(chances, 1, where=family == family[best, None])
            confidences.append(np.where(blind, 1 / (family.max() + 1), confidence).astype(np.float32))
        misfit = (matches < POOR_MATCH) | (self.mismatch is not None)
        return Labels(best, confidences[0], few, misfit & ~few, confidences[1:])

    def _chances(self, log_odds: np.ndarray, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each type, and how far a cell's can be trusted. Overwrites `log_odds`, to spare memory."""
        usualness, genes = 1 - self.mixture.literalness, len(self.mixture.observed)
        # In usual tissue all genes are misled by the same neighbours, so more of them add less than they seem to.
        log_odds /= np.sqrt(self.temperature) * max(1, genes / INDEPENDENT_GENES) ** (SHARED_ERROR * usualness)
        # Labels favour rare types, but the chance of being right does not.
        log_odds += np.log(self.mixture.shares).astype(np.float32) * usualness / 2
        # A population that is unlike its best type may be of another, which the odds know nothing of.
        trust = matches**MATCH_POWER * self.populations.typical**PLATFORM_POWER
        return softmax(log_odds, 1), trust


def _most_informative(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Over thousands of genes that hardly differ between types, small biases would outvote the markers."""
    most = max(MOST_GENES, GENES_PER_TYPE * len(means))
    if means.shape[1] <= most:
        return np.ones(means.shape[1], bool)
    spreads = np.where(counts.any(0), np.sqrt(as_shares(means)).var(0), -1)
    return np.isin(np.arange(means.shape[1]), np.argsort(-spreads, kind="stable")[:most])
