"""The one model of the platform, which the search, the scores and the saved model share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Assay:
    detection: float
    """The share of the reference's counts that the platform sees."""

    def measure(self, counts: np.ndarray, genes: Iterable[int], seed: int) -> np.ndarray:
        """Cells × genes, thinned. Each gene has its own stream, and so the same counts in every panel."""
        measured = np.zeros(counts.shape, np.float32)
        for place, gene in enumerate(genes):
            molecules = counts[:, place].round().astype(np.int64)
            measured[:, place] = np.random.default_rng([seed, gene]).binomial(molecules, self.detection)
        return measured

    def expected(self, counts: np.ndarray) -> np.ndarray:
        return self.detection * counts
