"""What a platform makes of the reference's cell types. Shapes: N cells, T profiles, G genes.

    expected_tg = (efficiency_g × mean_tg + background_g) × drift_tg

Background holds spill from other cells, and whatever the negative probes show. A cell's counts are judged in two
ways: as negative binomial given their total, which suits low counts, and as Gaussian on the log scale, which allows
for the covariance of the genes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from genepanel.assay import estimation
from genepanel.assay.estimation import FEW_CELLS, GeneFold, estimate_composition
from genepanel.assay.likelihood import CPU, CountsBySize, NegativeBinomial, as_shares, mean_log1p, on_device
from genepanel.assay.posterior import Posterior
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.settings import TUNED, Regime, Settings

LEAST_VARIANCE = 0.01  # of a log count
Number = TypeVar("Number", float, np.ndarray)

FEW_GENES = 8
CELL_SIZE_SPREAD = 0.3  # of the log of a simulated cell's size


@dataclass(frozen=True)
class Platform:
    distance: float
    """From 0 for a measurement that follows the reference to 1 for another platform."""
    regime: Regime
    efficiency: np.ndarray
    """Measured counts per reference count."""
    background: np.ndarray
    """Counts in a cell that does not express the gene."""
    composition: np.ndarray
    """Each profile's share of the cells."""
    baseline: np.ndarray
    """T × G: mean counts before drift."""
    expected: np.ndarray
    ambient: np.ndarray
    """Each gene's mean share of a cell's counts."""
    log_means: np.ndarray
    covariance: np.ndarray
    """The covariance of log1p counts within types."""
    support: np.ndarray | float = 1.0
    """Near 0 for a profile whose markers do not confirm each other in the tissue, and 1 otherwise."""
    device: torch.device = CPU
    """Where likelihoods are computed."""

    @classmethod
    def typical(
        cls,
        profiles: TypeProfiles,
        efficiency: float | np.ndarray = 1.0,
        spill: float | None = None,
        drift: float = 0.0,
        seed: int = 0,
        settings: Settings = TUNED,
    ) -> "Platform":
        """What to assume before any measurement. The defaults describe the reference's own platform.

        `drift` is drawn at random, in units of each gene's spread between types on the log scale.
        """
        means = estimation.with_floor(profiles.means)
        efficiency = np.broadcast_to(efficiency, means.shape[1])
        background = (settings.near.spill if spill is None else spill) * efficiency * means.mean(0)
        baseline = efficiency * means + background
        noise = np.random.default_rng(seed).normal(size=means.shape)
        expected = baseline * np.exp(drift * np.log1p(baseline).std(0) * noise)
        # Where the reference has no covariance, the genes are independent negative binomial counts.
        variances = ((expected + settings.near.dispersion * expected**2) / (1 + expected) ** 2).mean(0)
        log_means, covariance = _reference_log_moments(profiles, expected, np.diag(variances))
        return cls(
            distance=0.0,
            regime=settings.near,
            efficiency=efficiency,
            background=background,
            composition=np.full(len(means), 1 / len(means)),
            baseline=baseline,
            expected=expected,
            ambient=as_shares(expected).mean(0),
            log_means=log_means,
            covariance=_regularised(covariance, settings.near.shrinkage),
        )

    @classmethod
    def fit(
        cls,
        profiles: TypeProfiles,
        counts: np.ndarray,
        nonspecific: float = 0.0,
        settings: Settings = TUNED,
        device: torch.device = CPU,
    ) -> "Platform":
        """From cells that are not empty, without their labels. `nonspecific` is the mean count of a negative probe."""
        return _Fit(profiles, on_device(counts, device), nonspecific, settings).run()

    @property
    def label_prior(self) -> np.ndarray:
        """What is added to the log likelihoods to choose a label."""
        return (self.regime.composition_power * np.log(self.composition / self.support) + np.log(self.support)).astype(
            np.float32
        )

    def simulate(self, types: np.ndarray, seed: int) -> np.ndarray:
        """N × G counts for cells of these profiles."""
        random, expected = np.random.default_rng(seed), self.expected[types]
        sizes = random.lognormal(-(CELL_SIZE_SPREAD**2) / 2, CELL_SIZE_SPREAD, (len(types), 1))
        variation = sizes * random.gamma(1 / self.regime.dispersion, self.regime.dispersion, expected.shape)
        own = 1 - self.background / self.baseline[types]
        return random.poisson(expected * (own * variation + 1 - own)).astype(np.float32)

    def log_likelihood(self, counts: np.ndarray) -> np.ndarray:
        """N × T, up to a constant for each cell."""
        return self.device_likelihood(on_device(counts, self.device)).cpu().numpy()

    def device_likelihood(self, counts: Tensor, depth: float = 1.0) -> Tensor:
        """As `log_likelihood`, on the device. `depth` is the cells' sample's depth relative to the fitted cells."""
        weights, offsets = self._discriminant
        gaussian = ((counts / depth).log1p_() @ weights).sub_(offsets)
        return gaussian.lerp_(self._binomial.log_likelihood(CountsBySize.of(counts)), self.regime.count_weight)

    def posterior(self, counts: Tensor) -> Posterior:
        return Posterior.of(self.device_likelihood(counts), self.composition)

    def posterior_without(self, fold: GeneFold) -> Posterior:
        """From the counts of the other genes."""
        binomial = _binomial(self.expected[:, ~fold.genes], self.ambient[~fold.genes], self.regime, self.device)
        return Posterior.of(binomial.log_likelihood(fold.others), self.composition)

    @cached_property
    def _binomial(self) -> NegativeBinomial:
        return _binomial(self.expected, self.ambient, self.regime, self.device)

    @cached_property
    def _discriminant(self) -> tuple[Tensor, Tensor]:
        weights = np.linalg.solve(self.covariance, self.log_means.T)
        return on_device(weights, self.device), on_device((self.log_means.T * weights).sum(0) / 2, self.device)


class _Fit:
    """Efficiencies come first, and drift explains only what is left."""

    def __init__(self, profiles: TypeProfiles, counts: Tensor, nonspecific: float, settings: Settings) -> None:
        self.profiles, self.counts, self.settings = profiles, counts, settings
        self.by_size = CountsBySize.of(counts)
        deviation = estimation.estimate_deviation(profiles.means, counts, self.by_size, settings)
        self.distance = _switch(deviation, settings.midpoint, settings.steepness)
        self.regime = settings.regime(self.distance)
        # Small deviations are mostly noise, and a handful of cells cannot tell a poor probe from an absent type.
        self.trust = _switch(deviation, settings.least_deviation, 4) * len(counts) / (len(counts) + FEW_CELLS)
        sizes = profiles.means.sum(1, keepdims=True).clip(1e-9)
        self.means = estimation.with_floor(profiles.means / sizes**self.regime.size_power)
        self.totals = counts.sum(1, keepdim=True).clamp_(min=1e-30)
        self.shares, self.logs = counts / self.totals, counts.log1p()
        self.ambient = self.shares.mean(0).cpu().numpy()
        self.total = float(self.totals.mean())
        self.nonspecific = min(nonspecific, self.total / counts.shape[1] / 2)
        # Free efficiencies could make any one type look like many. So where the tissue's mean profile is mostly
        # that of one type, it is a prior on the composition, and the composition is trusted more for labels.
        bulk = estimation.bulk_composition(self.means, self.ambient)
        dominance = self.distance * _switch(float(bulk.max()), settings.dominant_share, settings.steepness)
        dominance *= _switch(counts.shape[1], FEW_GENES, 4)  # among a few, one efficient probe would look the same
        self.prior = as_shares(bulk ** (dominance * settings.bulk_power) + 1e-9)
        self.support = np.ones(len(bulk))
        power = self.regime.composition_power + dominance * (settings.dominant_power - self.regime.composition_power)
        self.regime = replace(self.regime, composition_power=power)

    def run(self) -> Platform:
        baseline, composition = self._fit_efficiency()
        platform = replace(
            Platform.typical(replace(self.profiles, logs=None), settings=self.settings),
            distance=self.distance,
            regime=self.regime,
            composition=composition,
            baseline=baseline,
            expected=baseline,
            ambient=self.ambient,
            device=self.counts.device,
        )
        folds = [
            (fold, fold.counts / self.totals, fold.counts.log1p())
            for fold in estimation.gene_folds(baseline, self.counts)
        ]
        for _ in range(self.settings.drift_rounds):
            posterior = self._posterior(platform.expected, platform.composition)
            platform = replace(platform, composition=self._composition(posterior))
            held_out, held_out_logs, foreseen = _cross_fitted_means(platform, folds)
            support = estimation.type_support(held_out, foreseen, platform.composition)
            self.support = (_switch(support, self.settings.least_support, 4) + 0.001) ** self.distance
            found, found_logs = (
                (1 - self.settings.cross_fitting) * posterior.type_means(values) + self.settings.cross_fitting * other
                for values, other in ((self.shares, held_out), (self.logs, held_out_logs))
            )
            cells = posterior.cells[:, None]
            step = self.regime.drift * cells / (cells + self.settings.drift_cells)
            shares = as_shares(baseline)
            moved = as_shares(shares ** (1 - step) * (found + self.settings.drift_floor * shares) ** step)
            platform = replace(platform, expected=moved * baseline.sum(1, keepdims=True))
        log_means, covariance = self._fit_log_moments(baseline, posterior, found_logs, step)
        platform = replace(platform, log_means=log_means, covariance=covariance)
        posterior = platform.posterior(self.counts)
        efficiency, background = estimation.estimate_detection(self.profiles.means, self.counts, posterior)
        composition = self._composition(posterior)
        return replace(
            platform, efficiency=efficiency, background=background, composition=composition, support=self.support
        )

    def _fit_efficiency(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean counts that the efficiencies lead to, and the composition."""
        composition = self.prior
        peaks = estimation.peak_efficiency(self._baseline(1.0, composition), composition, self.counts, self.shares)
        efficiency = peaks ** (self.distance * self.trust * self.settings.peak_power)
        for _ in range(self.settings.efficiency_rounds):
            posterior = self._posterior(self._baseline(efficiency, composition), composition)
            composition = self._composition(posterior)
            baseline = self._baseline(efficiency, composition)
            efficiency *= np.exp(
                self.trust * estimation.efficiency_step(baseline, self.counts, posterior, self.settings)
            )
        return self._baseline(efficiency, composition), composition

    def _baseline(self, efficiency: np.ndarray | float, composition: np.ndarray) -> np.ndarray:
        """Scaled to the tissue's mean total."""
        levels = efficiency * (self.means + self.regime.spill * (composition @ self.means))
        specific = self.total - self.nonspecific * levels.shape[1]
        return levels * specific / (composition @ levels).sum() + self.nonspecific

    def _composition(self, posterior: Posterior) -> np.ndarray:
        return as_shares(estimate_composition(posterior) * self.prior * self.support)

    def _posterior(self, expected: np.ndarray, composition: np.ndarray) -> Posterior:
        binomial = _binomial(expected, self.ambient, self.regime, self.counts.device)
        return Posterior.of(binomial.log_likelihood(self.by_size), composition)

    def _fit_log_moments(
        self, baseline: np.ndarray, posterior: Posterior, found: np.ndarray, step: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Use the reference's moments for a similar measurement, and the tissue's own for a distant one."""
        cells = posterior.cells
        weights = as_shares(cells / (cells + FEW_CELLS))
        centres = posterior.type_means(self.logs)
        logs = self.logs.cpu().numpy()  # NumPy computes only half of a symmetric product
        within = (logs.T @ logs - (centres.T * cells) @ centres) / len(self.logs)
        near_means, near_covariance = _reference_log_moments(self.profiles, baseline, within)
        far_means = mean_log1p(baseline)
        far_means += weights @ (found - far_means)
        means = near_means + self.distance * (far_means - near_means)
        covariance = near_covariance + self.distance * (within - near_covariance)
        drift = self.distance * self.settings.drift_noise * (weights @ np.square(found - means))
        return means + step * (found - means), _regularised(covariance, self.regime.shrinkage) + np.diag(drift)


def _binomial(expected: np.ndarray, ambient: np.ndarray, regime: Regime, device: torch.device) -> NegativeBinomial:
    return NegativeBinomial(expected, regime.dispersion, ambient, regime.heavy_spill, device)


def _cross_fitted_means(platform: Platform, folds: list[tuple[GeneFold, Tensor, Tensor]]) -> np.ndarray:
    """For each type, in cells that were typed without the gene: mean shares, mean logs, and predicted shares.

    A gene that helped to type the cells would confirm itself. Each fold comes with the shares and logs of its genes.
    """
    means, baseline = np.zeros((3, *platform.baseline.shape)), as_shares(platform.baseline)
    for fold, shares, logs in folds:
        posterior = platform.posterior_without(fold)
        for own, values in zip(means, (shares, logs, posterior.predict(baseline[:, fold.genes])), strict=True):
            own[:, fold.genes] = posterior.type_means(values)
    return means


def _switch(value: Number, midpoint: float, steepness: float) -> Number:
    """Rises smoothly from 0 to 1, and is a half at the midpoint."""
    odds = (value / midpoint) ** steepness
    return odds / (1 + odds)


def _reference_log_moments(
    profiles: TypeProfiles, expected: np.ndarray, fallback: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The reference's log moments, carried over to these mean counts. Other genes have `fallback`'s covariance."""
    means, covariance = mean_log1p(expected), fallback.copy()
    if (logs := profiles.logs) is None:
        return means, covariance
    reference = profiles.means[:, logs.genes]
    # The slope of log1p, by which a relative change of a count shows on the log scale.
    before, after = reference / (1 + reference) + 1e-6, expected[:, logs.genes] / (1 + expected[:, logs.genes])
    means[:, logs.genes] += (logs.means - mean_log1p(reference)) * (after / before).clip(max=1)
    scales = np.sqrt(after.mean(0) / before.mean(0)).clip(max=2)
    covariance[logs.genes] = covariance[:, logs.genes] = 0
    covariance[np.ix_(logs.genes, logs.genes)] = logs.covariance * np.outer(scales, scales)
    return means, covariance


def _regularised(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    return (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + LEAST_VARIANCE)
