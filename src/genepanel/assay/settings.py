"""The constants of the model, set on all benchmark data and on simulations.

`benchmarks/annotation.py` scores each data set with constants that were chosen again without its family.
"""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Regime:
    """The constants that depend on how far the measurement is from the reference."""

    spill: float
    """Counts that spill over from other cells, relative to a cell's own."""
    heavy_spill: float
    """A cell may also be heavily contaminated. This share of its counts is then the tissue's mean."""
    size_power: float
    """A type's counts are divided by this power of its total, as types differ less in size in a thin section."""
    dispersion: float
    """The variance of a count is mean + dispersion × mean²."""
    drift: float
    """How far a type's profile moves from the reference towards the type's cells in the tissue."""
    shrinkage: float
    """How far the covariance of the genes is shrunk towards its diagonal."""
    count_weight: float
    """The weight of the negative-binomial likelihood. The Gaussian likelihood of log counts has the rest."""
    composition_power: float
    """A label's prior is this power of the type's share. It is below 1, so that rare types are not missed."""
    neighbour_weight: float
    """The weight of the types around a cell."""
    least_difference: float
    """A cluster can be a new population only if it is this far from its types, as a squared Hellinger distance."""


@dataclass(frozen=True)
class Settings:
    near: Regime = Regime(0.03, 0.0, 0.0, 0.3, 0.0, 0.05, 0.35, 0.15, 0.7, 0.15)
    """For a measurement that follows the reference."""
    far: Regime = Regime(0.6, 0.5, 0.6, 0.25, 0.7, 0.6, 0.45, 0.25, 0.7, 0.02)
    """For one from another platform."""
    midpoint: float = 0.56
    """The deviation of the log efficiencies at which a measurement is halfway between the two."""
    steepness: float = 8.0
    """How steep the transition between the two is."""

    dominant_share: float = 0.55
    """At this share of the tissue's mean profile, a type counts as half dominant."""
    bulk_power: float = 2.0
    """With a dominant type, the composition of the mean profile is raised to this power, and taken as a prior."""
    dominant_power: float = 0.9
    """With a dominant type, this takes the place of `Regime.composition_power`."""

    least_deviation: float = 0.3
    """At this standard deviation of the log efficiencies, the estimates get half weight."""
    peak_power: float = 0.85
    """How far the first efficiencies follow the ratio of each gene's peak in the tissue to that in the reference."""
    efficiency_rounds: int = 2
    efficiency_floor: float = 0.2
    """Added to both sides of a log ratio, as a share of the gene's mean, so that types without the gene count less."""
    abundance_power: float = 0.5
    """A type's weight in the efficiency estimates is this power of its share."""
    drift_rounds: int = 3
    drift_cells: float = 5.0
    """A type with this many cells moves half as far as a common one."""
    drift_floor: float = 0.2
    """A pseudocount for a type's counts in the tissue, as a share of the expected counts."""
    cross_fitting: float = 0.5
    """The weight of types that were found without a gene, when that gene's drift is estimated."""
    least_support: float = 0.2
    """A type's share is halved if its markers confirm each other only this well, relative to the typical type."""
    drift_noise: float = 6.0
    """A gene's squared drift counts as noise this many times, so that a gene which disagrees counts less."""

    far_temperature: float = 2.3
    """This and the next are the `Calibration` of another platform."""
    far_ceiling: float = 0.89
    depth_power: float = 0.45
    """The temperature of a cell grows with this power of its counts."""
    unmatched_confidence: float = 0.6
    """The factor on a cell's confidence if its population matches no type."""

    poor_match: float = 0.24
    """A cluster matches no type if its best cosine is this far below that of the median cell."""
    pattern_floor: float = 0.3
    """A gene is raised where it is above this quantile of the clusters, or of the types."""
    pattern_power: float = 1.5
    """Above 1, the genes near their peak count most, and spill least."""
    tissue_dimness: float = 0.4
    """A gene counts half in a pattern if its peak is this share of the median gene's peak."""
    reference_dimness: float = 0.1

    least_contrast: float = 0.3
    """A probe is tested only if its predicted share of the counts has this coefficient of variation."""
    flat_slope: float = 0.25
    """A probe does not follow the prediction if its slope is below this, and significantly below twice this."""
    slope_errors: float = 4.0
    """The number of standard errors that counts as significant."""
    confirming_slope: float = 0.35
    """A slope significantly above this shows that the probe's pattern exists in the tissue."""
    companion: float = 0.6
    """Two genes have one pattern if their means in the reference correlate this well."""
    most_correlation: float = 0.11
    """A probe that correlates this well with another does not fail, even if that could be chance."""

    def regime(self, distance: float) -> Regime:
        pairs = zip(astuple(self.near), astuple(self.far), strict=True)
        return Regime(*(near + distance * (far - near) for near, far in pairs))


TUNED = Settings()


@dataclass(frozen=True)
class Allowance:
    """What a design assumes about a platform before the panel is measured on it."""

    spill: float
    """Counts that spill over from other cells, as a share of the mean over types."""
    drift: float
    """How far a type's level differs from the known one, in units of the gene's spread between types."""
    size_power: float
    """A cell's counts are divided by this power of its total, as cells differ less in size in a thin section."""
    shrinkage: float
    """How far the covariance of the genes is shrunk towards its diagonal."""
    detection: float = 1.0
    """The share of the known counts that the platform detects."""


OTHER_PLATFORM = Allowance(spill=0.3, drift=0.6, size_power=0.6, shrinkage=0.6)
"""For a reference from sequencing."""
SAME_PLATFORM = Allowance(spill=0.0, drift=0.2, size_power=0.0, shrinkage=0.35)
"""For a pilot or an in situ reference."""
