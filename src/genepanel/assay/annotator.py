"""The model fitted to one measurement, and the labels that follow from it. Shapes: N cells, T profiles, G probes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logsumexp, softmax

from genepanel.assay.calibration import Calibration
from genepanel.assay.estimation import estimate_detection, sample_composition, with_floor
from genepanel.assay.likelihood import as_shares
from genepanel.assay.mismatch import find_mismatch
from genepanel.assay.neighbours import neighbour_log_odds
from genepanel.assay.platform import Platform
from genepanel.assay.populations import Clusters, find_populations
from genepanel.assay.probes import ProbeEvidence, judge_probes
from genepanel.assay.profiles import TypeProfiles, informative_genes
from genepanel.assay.settings import TUNED, Settings
from genepanel.assay.verdicts import NOT_TESTED
from genepanel.data.matrix import spans
from genepanel.data.reference import Positions
from genepanel.errors import GenepanelError

UNCALIBRATED = Calibration(2.5)  # for an older run: about the median that references give
FEWEST_COUNTS, COMPOSITION_CELLS = 3, 20_000
LOW_SHARE = 0.05  # of the median cell's counts


@dataclass(frozen=True)
class Labels:
    """An entry for each cell."""

    best: np.ndarray
    """The index in `Annotator.types`."""
    confidence: np.ndarray
    too_few_counts: np.ndarray
    populations: np.ndarray
    """The population that the reference lacks, counted from 0, or -1."""
    refused: np.ndarray
    """Whether its sample cannot be typed."""
    coarser: list[np.ndarray] = field(default_factory=list)
    """For each coarser level, the confidence that the best type is right at that level."""

    @property
    def unassigned(self) -> np.ndarray:
        return self.too_few_counts | (self.populations >= 0) | self.refused

    @classmethod
    def joined(cls, parts: Sequence["Labels"], rows: Sequence[np.ndarray]) -> "Labels":
        """From the labels of these rows. The largest population becomes the first."""
        order = np.argsort(np.concatenate(rows))
        columns = zip(
            *((p.best, p.confidence, p.too_few_counts, p.populations, p.refused, *p.coarser) for p in parts),
            strict=True,
        )
        best, confidence, too_few, populations, refused, *coarser = (np.concatenate(own)[order] for own in columns)
        return cls(best, confidence, too_few, _by_size(populations), refused, coarser)


@dataclass(frozen=True)
class Annotator:
    profiles: TypeProfiles
    settings: Settings
    platform: Platform
    """Fitted on the probes that are `used`."""
    used: np.ndarray
    calibration: Calibration
    probes: ProbeEvidence
    efficiency: np.ndarray
    """For every probe, as `Platform.efficiency`."""
    background: np.ndarray
    mismatch: str | None
    """Why no cell can be typed."""
    fewest_counts: float
    clusters: Clusters
    populations: np.ndarray
    """For each cluster."""

    @classmethod
    def fit(
        cls,
        profiles: TypeProfiles,
        counts: np.ndarray,
        seed: int,
        calibration: Calibration | None = None,
        nonspecific: float = 0.0,
        settings: Settings = TUNED,
    ) -> "Annotator":
        """`profiles` has a column for each probe, and `counts` is a sample of the tissue's cells."""
        used = informative_genes(profiles.means)
        if not len(counts := counts[counts[:, used].any(1)]):
            raise GenepanelError("no cell has counts for any gene that differs between the cell types.")
        platform = Platform.fit(profiles.of_genes(used), counts[:, used], nonspecific, settings)
        mismatch = find_mismatch(profiles.means[:, used], counts[:, used])
        probes = judge_probes(profiles, counts, platform, _posteriors(platform, counts, used), nonspecific, settings)
        if mismatch:
            probes.verdicts[:] = NOT_TESTED
        if (used & probes.failed).any() and counts[:, used & ~probes.failed].any():
            used &= ~probes.failed
            counts = counts[counts[:, used].any(1)]
            platform = Platform.fit(profiles.of_genes(used), counts[:, used], nonspecific, settings)

        posterior = softmax(platform.log_likelihood(counts[:, used]) + np.log(platform.composition), 1)
        efficiency, background = estimate_detection(profiles.means, counts, posterior)
        working = np.where(probes.failed, 0, counts)
        clusters = Clusters.fit(working, seed)
        baseline = with_floor(efficiency * profiles.means + background)
        baseline[:, used] = platform.baseline
        genes = (used | clusters.genes) & ~probes.failed
        foreseen = (posterior @ as_shares(baseline[:, genes])).astype(np.float32)
        codes = clusters.assign(working)
        populations = np.full(len(clusters.centres), -1)
        populations[: codes.max() + 1] = find_populations(
            codes, counts[:, genes], foreseen, profiles.means[:, genes], platform.regime, settings
        )
        return cls(
            profiles=profiles,
            settings=settings,
            platform=platform,
            used=used,
            calibration=(calibration or UNCALIBRATED).on_platform(platform, settings),
            probes=probes,
            efficiency=efficiency,
            background=background,
            mismatch=mismatch,
            fewest_counts=float(np.clip(LOW_SHARE * np.median(counts[:, used].sum(1)), 1, FEWEST_COUNTS)),
            clusters=clusters,
            populations=populations,
        )

    @property
    def types(self) -> list[str]:
        return list(dict.fromkeys(self.profiles.types))

    def label(
        self, blocks: Iterable[np.ndarray], cells: int, positions: Positions | None = None, depth: float | None = None
    ) -> Labels:
        """`blocks` are the counts of all cells, in pieces.

        One of several samples gives its `depth` relative to them all, and gets a composition of its own.
        """
        platform = self.platform
        likelihood = np.empty((cells, len(platform.composition)), np.float32)
        totals, populations, start = np.empty(cells, np.float32), np.empty(cells, int), 0
        for block in blocks:
            rows, counts = slice(start, start := start + len(block)), block[:, self.used]
            likelihood[rows] = platform.log_likelihood(counts, depth or 1.0)
            totals[rows] = counts.sum(1)
            populations[rows] = self.populations[self.clusters.assign(np.where(self.probes.failed, 0, block))]
        if depth is not None:
            composition = sample_composition(likelihood[:: 1 + cells // COMPOSITION_CELLS], platform.composition)
            platform = replace(platform, composition=composition)
        prior = platform.label_prior
        if positions is not None:
            posterior = np.empty(likelihood.shape, np.float16)  # half the memory, and precise enough for a mean of ten
            for span in spans(*likelihood.shape):
                posterior[span] = softmax(likelihood[span] + prior, 1)
            for placed, log_odds in neighbour_log_odds(posterior, positions):
                likelihood[placed] += platform.regime.neighbour_weight * log_odds

        decided = [self._decide(likelihood[span], platform, totals[span]) for span in spans(*likelihood.shape)]
        best, *confidences = (np.concatenate(part) for part in zip(*decided, strict=True))
        too_few = totals < self.fewest_counts
        refused = np.full(cells, self.mismatch is not None)
        populations[too_few | refused] = -1
        blind = (totals == 0) | refused
        for confidence, names in zip(confidences, (self.profiles.types, *self.profiles.parents), strict=True):
            confidence[populations >= 0] *= self.settings.unmatched_confidence
            confidence[blind] = 1 / len(set(names))
        return Labels(best, confidences[0], too_few, populations, refused, confidences[1:])

    def _decide(self, likelihood: np.ndarray, platform: Platform, totals: np.ndarray) -> list[np.ndarray]:
        """Each cell's best type, and the confidence in it at each level. A type may have several profiles."""
        places = {name: place for place, name in enumerate(self.types)}
        owners = np.array([places[name] for name in self.profiles.types])
        log_odds = likelihood + platform.label_prior
        if len(places) < len(owners):
            log_odds = np.column_stack([logsumexp(log_odds[:, owners == place], 1) for place in places.values()])
        best = log_odds.argmax(1)
        first_profile = np.unique(owners, return_index=True)[1][best]
        probabilities = self.calibration.probabilities(likelihood, totals, platform.composition, self.settings)
        levels = (np.unique(names, return_inverse=True)[1] for names in (self.profiles.types, *self.profiles.parents))
        return [best, *(np.sum(probabilities, 1, where=level == level[first_profile, None]) for level in levels)]


def _posteriors(platform: Platform, counts: np.ndarray, used: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of probes, each with a posterior computed without them."""
    typing = counts[:, used]
    for fold, posterior in platform.posteriors_without_genes(typing):
        yield np.isin(np.arange(len(used)), np.flatnonzero(used)[fold]), posterior
    if not used.all():
        yield ~used, softmax(platform.log_likelihood(typing) + np.log(platform.composition, dtype=np.float32), 1)


def _by_size(populations: np.ndarray) -> np.ndarray:
    order = np.argsort(-np.bincount(populations[populations >= 0]), kind="stable")
    return np.append(np.argsort(order), -1)[populations]
