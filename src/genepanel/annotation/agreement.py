"""Whether a measurement is of the reference's tissue at all, and which of its cells fit no type."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist, pdist

from genepanel.annotation.composition import FEWEST_FOR_EFFICIENCY
from genepanel.annotation.likelihood import as_shares
from genepanel.annotation.mixture import Mixture

FEWEST_GENES = 8  # below this, agreement cannot be told from chance
AGREEMENT = 0.15
CLUSTERS_PER_TYPE, MOST_CLUSTERS, CELLS_PER_CLUSTER = 5, 150, 20


def find_mismatch(mixture: Mixture, counts: np.ndarray) -> str | None:
    """Why these counts cannot be typed, if they cannot. Genes are in the order of the measurement's columns."""
    if counts.shape[1] < FEWEST_GENES or len(counts) < FEWEST_FOR_EFFICIENCY:
        return None
    # Cell size would make all genes rise together.
    sizes = np.vander(np.log(counts.sum(1)), 3)
    roots = np.sqrt(as_shares(counts))
    found = _correlations(roots - sizes @ np.linalg.lstsq(sizes, roots, rcond=None)[0])
    foreseen = _correlations(np.sqrt(as_shares(mixture.reference + 0.05 * mixture.reference.mean(0))))
    pairs = np.triu_indices(len(found), 1)
    left, agreement, right = (
        _correlations(np.column_stack([np.roll(found, shift, (0, 1))[pairs], foreseen[pairs]]))[0, 1]
        for shift in (-1, 0, 1)
    )
    if max(left, right) > max(agreement, AGREEMENT) + 0.1:
        return "its counts fit the gene names one column over. Check that the header is not shifted"
    if agreement < AGREEMENT and not _is_one_type(mixture, counts):
        return (
            "its genes do not vary together as they do between the reference's types. Check the tissue and the header"
        )
    return None


def _is_one_type(mixture: Mixture, counts: np.ndarray) -> bool:
    """Such a sample has no variation between types to show, but its mean is that type's."""
    profile = mixture.reference[mixture.shares.argmax()] + 0.02 * mixture.reference.mean(0)
    alike = _correlations(np.log(np.column_stack([mixture.observed, profile])))[0, 1] > 0.25
    # Real cells at least differ in size. Columns of noise do not even share that.
    logs = np.log1p(counts)
    halves = _correlations(np.column_stack([logs[:, ::2].sum(1), logs[:, 1::2].sum(1)]))[0, 1]
    return bool(alike and (mixture.bulk_shares.max() > 0.8 or (mixture.purity > 0 and halves > 0.15)))


def _correlations(values: np.ndarray) -> np.ndarray:
    """Between columns, and 0 for one that is constant."""
    unit = _unit((values - values.mean(0)).T)
    return unit @ unit.T


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


@dataclass(frozen=True)
class Populations:
    """Clusters of the tissue's own cells. One cell is too noisy to say that it fits no type, but a cluster is not."""

    mean: np.ndarray
    spread: np.ndarray
    centres: np.ndarray
    matches: np.ndarray
    """For each cluster: the cosine of the genes that it has in excess with those that the likest type has,
    relative to that of the well-fitting cells."""
    typical: float
    """The cosine of the well-fitting cells, which is low where the platform is far from the reference."""

    @classmethod
    def fit(cls, mixture: Mixture, counts: np.ndarray, seed: int) -> "Populations":
        roots = np.sqrt(as_shares(counts))
        mean, spread = roots.mean(0), roots.std(0) + 0.3 * roots.std(0).mean() + 1e-9
        count = min(CLUSTERS_PER_TYPE * len(mixture.shares), MOST_CLUSTERS, len(counts) // CELLS_PER_CLUSTER)
        if count < 2 or counts.shape[1] < 2:
            return cls(mean, spread, mean[None], np.ones(1), 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of clusters that end up empty
            centres, _ = kmeans2(_unit((roots - mean) / spread), count, 15, minit="points", rng=seed)
        # Placed by half of their molecules and judged by the rest, or a cluster could be of one stray count.
        half = np.random.default_rng(seed).binomial(counts.round().astype(int), 0.5)
        kept, codes = np.unique(_nearest(centres, (np.sqrt(as_shares(half)) - mean) / spread), return_inverse=True)
        rest = as_shares((counts - half).clip(0))
        found = as_shares(np.array([rest[codes == code].mean(0) for code in range(len(kept))]))
        excess, foreseen = (
            _unit((shares - usual).clip(0) / np.sqrt(mixture.observed))
            for shares, usual in ((found, mixture.observed), (mixture.expected, mixture.shares @ mixture.expected))
        )
        matches = (excess @ foreseen.T).max(1)
        # A common type has little in excess, and then noise sets the cosine. In a clean sample, nearness tells.
        types = np.sqrt(mixture.expected)
        if len(types) > 1 and (apart := pdist(types).mean()):
            matches = np.maximum(
                matches, mixture.literalness * (1 - (cdist(np.sqrt(found), types).min(1) / apart) ** 2)
            )
        # The one type of a pure sample has nothing in excess of the sample.
        commonest = mixture.log_odds(counts).argmax(1) == mixture.shares.argmax()
        matches = np.maximum(matches, mixture.purity * np.bincount(codes, commonest) / np.bincount(codes))
        typical = float(np.quantile(matches[codes], 0.75).clip(1e-9))
        return cls(mean, spread, centres[kept], (matches / typical).clip(max=1), typical)

    def match(self, counts: np.ndarray) -> np.ndarray:
        return self.matches[_nearest(self.centres, (np.sqrt(as_shares(counts)) - self.mean) / self.spread)]


def _nearest(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (_unit(points) @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
