"""How far apart two types are expected to be in tissue, gene by gene."""

from dataclasses import dataclass, replace

import numpy as np

OWN_NOISE = 0.15  # a marker misleads by its signal in the other type far more than by being patchy in its own


@dataclass(frozen=True)
class TypeMoments:
    """Types × genes."""

    means: np.ndarray
    variances: np.ndarray
    counted: bool
    """Whether they are of log1p counts at equal depth. Other values have no scale that noise could be read from."""
    starts: np.ndarray | None = None
    """Where rows are one type under several conditions, the first row of each type."""

    def of_genes(self, genes: np.ndarray | slice) -> "TypeMoments":
        return replace(self, means=self.means[:, genes], variances=self.variances[:, genes])

    def over_rows(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Over all types, or for each row over the conditions of its own type."""
        if self.starts is None:
            return reduction.reduce(values, 0)
        return reduction.reduceat(values, self.starts).repeat(np.diff(self.starts, append=len(values)), 0)

    def spread(self) -> np.ndarray:
        """The variance of each gene's means."""
        rows = self.over_rows(np.add, np.ones_like(self.means[:, :1]))
        return self.over_rows(np.add, np.square(self.means - self.over_rows(np.add, self.means) / rows)) / rows

    def contrast(self, rivals: np.ndarray) -> np.ndarray:
        """Types × rivals × genes: by how many deviations a type stands above each of its rivals, or 0.

        A difference survives best where the gene is at its highest, so one between two lower types is discounted.
        """
        means, variances = self.means, self.variances
        lowest, highest = (self.over_rows(end, means) for end in (np.minimum, np.maximum))
        height = (means - lowest) / (highest - lowest).clip(1e-12)
        noise = np.sqrt(OWN_NOISE * variances[:, None] + (1 - OWN_NOISE) * variances[rivals])
        return height[:, None] * (means[:, None] - means[rivals]).clip(0) / noise.clip(1e-12)


@dataclass(frozen=True)
class Assay:
    detection: float
    """The share of the reference's counts that the platform sees."""
    spill: float = 0.3
    """What a cell takes in from its neighbours, as a share of the mean over types."""
    drift: float = 0.7
    """How far a type's level in tissue strays from the reference's, in units of the gene's spread between types."""

    def in_tissue(self, reference: TypeMoments) -> TypeMoments:
        """The moments to expect. Drift counts as noise, so no gene can settle a pair of types alone."""
        if reference.counted:
            counts = np.expm1(reference.means)
            spill = self.spill if reference.starts is None else 0  # two conditions never lie in one section
            rates = self.detection * (counts + spill * counts.mean(0))
            means = np.log1p(rates)
            # By the delta method: the reference's variance, thinned, and the Poisson noise that it does not yet hold.
            thinned = self.detection**2 * (reference.variances * (1 + counts) ** 2 - counts)
            variances = (thinned + rates) / (1 + rates) ** 2 + 1e-3
        else:
            means, variances = reference.means, reference.variances / self.detection
        expected = replace(reference, means=means)
        return replace(expected, variances=variances + self.drift**2 * expected.spread())

    def contrast(self, reference: TypeMoments, rivals: np.ndarray, absence: float = 0) -> np.ndarray:
        """In tissue. A gene that is lower in a type than in its rival counts `absence` times."""
        expected = self.in_tissue(reference)
        if not absence:
            return expected.contrast(rivals)
        means, variances = expected.means, expected.variances
        lower = (means[rivals] - means[:, None]).clip(0) / np.sqrt((variances[rivals] + variances[:, None]) / 2).clip(
            1e-12
        )
        return expected.contrast(rivals) + absence * lower
