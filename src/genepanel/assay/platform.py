"""The one model of the platform, which the search, the scores and the saved model share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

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

    def measure(self, counts: np.ndarray, genes: Iterable[int], seed: int) -> np.ndarray:
        """Cells × genes, thinned. Each gene has its own stream, and so the same counts in every panel."""
        measured = np.zeros(counts.shape, np.float32)
        for place, gene in enumerate(genes):
            cells = np.flatnonzero(counts[:, place])
            molecules = counts[cells, place].round().astype(np.int64)
            measured[cells, place] = np.random.default_rng([seed, gene]).binomial(molecules, self.detection)
        return measured

    def thin(self, counts: sparse.csr_matrix, seed: int) -> sparse.csr_matrix:
        """The same for all genes at once, from one stream."""
        random, molecules = np.random.default_rng(seed), counts.data.round()
        # Most counts are 1, for which a binomial draw is needlessly slow.
        seen, several = molecules * (random.random(len(molecules), np.float32) < self.detection), molecules > 1
        seen[several] = random.binomial(molecules[several].astype(np.int64), self.detection)
        return sparse.csr_matrix((seen.astype(np.float32), counts.indices, counts.indptr), counts.shape)

    def section(self, counts: np.ndarray, types: np.ndarray, means: np.ndarray, seed: int) -> np.ndarray:
        """Cells × genes, as tissue might show them. `means` is types × genes, and `types` its row for each cell.

        These are the effects that `in_tissue` takes on average, drawn once.
        """
        random = np.random.default_rng(seed)
        neighbours = means[random.integers(len(means), size=(2, len(counts)))].mean(0)
        rates = self.detection * (counts + self.spill * neighbours)
        spread = np.log1p(self.detection * (means + self.spill * means.mean(0))).std(0)
        strays = np.exp(self.drift * spread * random.normal(size=means.shape))
        return random.poisson(((1 + rates) * strays[types] - 1).clip(0)).astype(np.float32)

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
