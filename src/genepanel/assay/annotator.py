"""The model fitted to one measurement, and the labels that follow from it. Shapes: N cells, T profiles, G probes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from genepanel.assay.calibration import Calibration
from genepanel.assay.estimation import FEW_CELLS, estimate_detection, gene_folds, with_floor
from genepanel.assay.likelihood import CPU, as_shares, on_device
from genepanel.assay.mismatch import find_mismatch
from genepanel.assay.neighbours import neighbour_log_odds
from genepanel.assay.platform import Platform
from genepanel.assay.populations import Clusters, find_populations
from genepanel.assay.posterior import Posterior
from genepanel.assay.probes import ProbeEvidence, judge_probes
from genepanel.assay.profiles import TypeProfiles, informative_genes
from genepanel.assay.settings import TUNED, Settings
from genepanel.assay.shortlist import Shortlist
from genepanel.assay.verdicts import NOT_TESTED
from genepanel.data.groups import Groups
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
    calibrations: list[Calibration]
    """For each level of the taxonomy, from fine to coarse."""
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
        device: torch.device = CPU,
    ) -> "Annotator":
        """`profiles` has a column for each probe, and `counts` is a sample of the tissue's cells."""
        used = informative_genes(profiles.means)
        counts, typing = _with_counts(counts, used)
        if not len(counts):
            raise GenepanelError("no cell has counts for any gene that differs between the cell types.")
        platform = Platform.fit(profiles.of_genes(used), typing, nonspecific, settings, device)
        mismatch = find_mismatch(profiles.means[:, used], typing)
        posteriors = _posteriors(platform, on_device(typing, device), used)
        probes = judge_probes(profiles, counts, platform, posteriors, nonspecific, settings)
        if mismatch:
            probes.verdicts[:] = NOT_TESTED
        if (used & probes.failed).any() and counts.sum(0)[used & ~probes.failed].any():
            used &= ~probes.failed
            counts, typing = _with_counts(counts, used)
            platform = Platform.fit(profiles.of_genes(used), typing, nonspecific, settings, device)

        posterior = platform.posterior(on_device(typing, device))
        efficiency, background = estimate_detection(profiles.means, on_device(counts, device), posterior)
        working = counts * ~probes.failed
        clusters = Clusters.fit(working, seed)
        baseline = with_floor(efficiency * profiles.means + background)
        baseline[:, used] = platform.baseline
        genes = (used | clusters.genes) & ~probes.failed
        foreseen = posterior.predict(as_shares(baseline[:, genes])).cpu().numpy()
        codes = clusters.assign(working)
        populations = np.full(len(clusters.centres), -1)
        populations[: codes.max() + 1] = find_populations(
            codes, counts.compress(genes, 1), foreseen, profiles.means[:, genes], platform.regime, settings
        )
        names = [len(profiles.types), *(len(set(level)) for level in profiles.parents)]
        return cls(
            profiles=profiles,
            settings=settings,
            platform=platform,
            used=used,
            calibrations=[(calibration or UNCALIBRATED).on_platform(platform, count, settings) for count in names],
            probes=probes,
            efficiency=efficiency,
            background=background,
            mismatch=mismatch,
            fewest_counts=float(np.clip(LOW_SHARE * np.median(typing.sum(1)), 1, FEWEST_COUNTS)),
            clusters=clusters,
            populations=populations,
        )

    @cached_property
    def types(self) -> list[str]:
        return list(dict.fromkeys(self.profiles.types))

    @cached_property
    def parents(self) -> list[Groups]:
        """For each coarser level, from fine to coarse: the group there of each of the `types`."""
        return [
            Groups(list(dict.fromkeys(names)), codes[self.first_profiles])
            for names, codes in zip(self.profiles.parents, self._levels[1:], strict=True)
        ]

    def label(
        self, blocks: Iterable[np.ndarray], cells: int, positions: Positions | None = None, depth: float | None = None
    ) -> Labels:
        """`blocks` are the counts of all cells, in pieces.

        One of several samples gives its `depth` relative to them all, and gets a composition of its own.
        """
        platform, levels = self.platform, self._levels
        shortlist, totals, populations = self._score(blocks, cells, depth or 1.0)
        if depth is not None:
            composition = _sample_composition(shortlist[:: 1 + cells // COMPOSITION_CELLS], platform.composition)
            platform = replace(platform, composition=composition)
        prior = platform.label_prior
        if positions is not None:
            log_odds = neighbour_log_odds(shortlist.posterior(prior), shortlist.profiles, positions)
            shortlist.likelihood[:] += np.float32(platform.regime.neighbour_weight) * log_odds

        best, confidences = np.empty(cells, int), np.empty((len(levels), cells), np.float32)
        for span in spans(cells, 2 * levels.shape[1]):
            best[span] = shortlist[span].best(prior, levels[0])
            temperatures = self.calibrations[0].temperatures(totals[span], self.settings)
            confidences[:, span] = shortlist[span].probabilities(
                self.first_profiles[best[span]], platform.composition, temperatures, levels
            )
        too_few = totals < self.fewest_counts
        refused = np.full(cells, self.mismatch is not None)
        populations[too_few | refused] = -1
        for confidence, calibration, level in zip(confidences, self.calibrations, levels, strict=True):
            confidence *= calibration.ceiling
            confidence[populations >= 0] *= self.settings.unmatched_confidence
            confidence[(totals == 0) | refused] = 1 / (level.max() + 1)
        return Labels(best, confidences[0], too_few, populations, refused, list(confidences[1:]))

    @cached_property
    def _levels(self) -> np.ndarray:
        """Levels × profiles: a code for each name. At the finest level, it is the index in `types`."""
        return np.array(
            [pd.factorize(np.array(names, object))[0] for names in (self.profiles.types, *self.profiles.parents)]
        )

    @cached_property
    def first_profiles(self) -> np.ndarray:
        """For each of the `types`."""
        return np.unique(self._levels[0], return_index=True)[1]

    def _score(
        self, blocks: Iterable[np.ndarray], cells: int, depth: float
    ) -> tuple[Shortlist, np.ndarray, np.ndarray]:
        """All that needs the counts: each cell's shortlist, its total, and its population."""
        platform, working = self.platform, ~self.probes.failed
        shortlist = Shortlist.empty(cells, self._levels)
        totals, populations, start = np.empty(cells, np.float32), np.empty(cells, int), 0
        # Pieces that fit in the processor's cache are quicker.
        width = max(len(platform.composition), 8 * len(working))
        for piece in (block[span] for block in blocks for span in spans(len(block), width)):
            rows, counts = slice(start, start := start + len(piece)), piece.compress(self.used, 1)
            totals[rows] = counts.sum(1)
            likelihood = platform.device_likelihood(on_device(counts, platform.device), depth)
            temperatures = self.calibrations[0].temperatures(totals[rows], self.settings)
            shortlist[rows] = Shortlist.of(likelihood, platform, temperatures, self._levels)
            populations[rows] = self.populations[self.clusters.assign(piece * working)]
        return shortlist, totals, populations


def _with_counts(counts: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that have counts of these genes: with all genes, and with only these."""
    counted = counts @ used.astype(np.float32) > 0
    counts = counts if counted.all() else counts[counted]
    return counts, counts if used.all() else counts.compress(used, 1)


def _posteriors(platform: Platform, typing: Tensor, used: np.ndarray) -> Iterator[tuple[np.ndarray, Posterior]]:
    """Groups of probes, each with a posterior computed without them. `typing` has the counts of those `used`."""
    for fold in gene_folds(platform.baseline, typing):
        yield np.isin(np.arange(len(used)), np.flatnonzero(used)[fold.genes]), platform.posterior_without(fold)
    if not used.all():
        yield ~used, platform.posterior(typing)


def _sample_composition(shortlist: Shortlist, overall: np.ndarray) -> np.ndarray:
    """The composition of one sample. The `overall` composition is a prior worth a few cells of each type."""
    composition = overall
    for _ in range(3):
        cells = np.bincount(shortlist.profiles.ravel(), shortlist.posterior(np.log(composition)).ravel(), len(overall))
        composition = as_shares(cells + FEW_CELLS * len(overall) * overall)
    return composition


def _by_size(populations: np.ndarray) -> np.ndarray:
    order = np.argsort(-np.bincount(populations[populations >= 0]), kind="stable")
    return np.append(np.argsort(order), -1)[populations]
