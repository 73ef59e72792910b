"""Convert log likelihoods to the probability that a label is correct. Shapes: N cells, T profiles."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from genepanel.assay.platform import Platform
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.settings import TUNED, Settings
from genepanel.assay.shortlist import SHORTLISTED

FOLDS, MOST_HELD_OUT = 3, 6000
STANDARD_TOTAL = 50
HANDFUL = 4  # of genes. So few fit some composition on any platform, so they cannot show the distance.


@dataclass(frozen=True)
class Calibration:
    temperature: float
    """What the log likelihoods of a cell with `STANDARD_TOTAL` counts are divided by."""
    ceiling: float = 1.0
    """The highest possible confidence. On another platform, some errors cannot be seen in the counts."""

    @classmethod
    def fit(
        cls, counts: sparse.csr_matrix, codes: np.ndarray, profiles: TypeProfiles, settings: Settings = TUNED
    ) -> "Calibration":
        """Calibrate on reference cells, each classified by profiles fitted without it.

        Arguments are as for profiles.
        """
        assert profiles.logs is not None
        genes, kinds = profiles.logs.genes, np.unique(profiles.types, return_inverse=True)[1]
        # All other genes count only through a cell's total.
        typed = np.flatnonzero(codes >= 0)
        measured, codes = counts[:, genes][typed], codes[typed]
        counts = sparse.hstack(
            [measured, sparse.csr_matrix((counts.sum(1)[typed] - measured.sum(1)).clip(0))], "csr", np.float32
        )
        is_measured = np.arange(len(genes) + 1) < len(genes)
        folds = np.argsort(np.argsort(codes, kind="stable")) % FOLDS
        folds[profiles.cells[codes] < 2] = -1  # a single cell can only train
        likelihoods, scored = [], []
        for fold in range(FOLDS):
            rows = np.flatnonzero(folds == fold)[:: 1 + len(codes) // MOST_HELD_OUT]
            trained = TypeProfiles.fit(counts, np.where(folds == fold, -1, codes), profiles.types, range(len(genes)))
            platform = Platform.typical(trained.of_genes(is_measured), settings=settings)
            likelihoods.append(platform.log_likelihood(measured[rows].toarray()))
            scored.append(rows)
        rows, log_shares = np.concatenate(scored), np.log(profiles.cells / len(codes), dtype=np.float32)
        totals = [np.ravel(measured[own].sum(1)) for own in scored]
        best = [kinds[(own + settings.near.composition_power * log_shares).argmax(1)] for own in likelihoods]
        right = np.concatenate(best) == kinds[codes[rows]]

        def brier_score(log_temperature: float) -> float:
            confidence = []
            for likelihood, total, chosen in zip(likelihoods, totals, best, strict=True):
                temperatures = cls(np.exp(log_temperature)).temperatures(total, settings)
                probabilities = softmax(likelihood / temperatures[:, None] + log_shares, 1)
                confidence.append(np.sum(probabilities, 1, where=kinds == chosen[:, None]))
            # Where every cell is right, any low temperature fits. The penalty then keeps it near 1.
            return float(np.square(np.concatenate(confidence) - right).sum() + log_temperature**2)

        return cls(float(np.exp(minimize_scalar(brier_score, bounds=(-1, 3), method="bounded").x)))

    def on_platform(self, platform: Platform, types: int, settings: Settings) -> "Calibration":
        """Held-out reference cells cannot calibrate another platform. Its constants were tuned on real tissue.

        `types` is the number of names at the level of the taxonomy that is to be calibrated.
        """
        distance, genes = platform.distance, platform.expected.shape[1]
        # With fewer genes than types, a type without a marker looks like an error in the efficiencies.
        # However large the taxonomy, only the types on a cell's shortlist compete for it.
        ceiling = settings.far_ceiling * min(1, genes / min(types, SHORTLISTED)) ** 0.5
        doubt = max(distance, 1 / (1 + (genes / HANDFUL) ** 4))
        temperature = self.temperature ** (1 - distance) * settings.far_temperature**distance
        return Calibration(temperature, self.ceiling + doubt * (ceiling - self.ceiling))

    def temperatures(self, totals: np.ndarray, settings: Settings) -> np.ndarray:
        """For each cell. The model's errors do not shrink as counts grow, so each further count adds less evidence."""
        return (self.temperature * ((totals + 1) / STANDARD_TOTAL) ** settings.depth_power).clip(1).astype(np.float32)
