"""Linear discriminant analysis, for questions that take hundreds of small fits. Every group counts equally."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Discriminant:
    codes: np.ndarray
    weights: np.ndarray
    """Genes × groups."""
    offsets: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, codes: np.ndarray) -> "Discriminant":
        present, means, residuals = _by_group(values, codes)
        covariance = (residuals.T @ residuals).astype(float) / len(values)
        # With fewer cells per gene, the covariances are less reliable.
        trust = len(values) / (len(values) + 2 * values.shape[1]) * 0.95
        floor = 0.01 * means.var(0) + 1e-6
        covariance = trust * covariance + np.diag((1 - trust) * covariance.diagonal() + floor)
        weights = np.linalg.solve(covariance, means.T)
        return cls(present, weights, -(means.T * weights).sum(0) / 2)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.codes[(values @ self.weights + self.offsets).argmax(1)]


def most_telling(values: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """The columns that differ most between the groups, in rising order."""
    if values.shape[1] <= count:
        return np.arange(values.shape[1])
    _, means, residuals = _by_group(values, codes)
    return np.sort(np.argsort(-means.var(0) / (residuals.var(0) + 0.01 * means.var(0) + 1e-6), kind="stable")[:count])


def _by_group(values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    present, places, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(values[np.argsort(places, kind="stable")], sizes.cumsum() - sizes)
    means = (sums / sizes[:, None]).astype(values.dtype)
    return present, means, values - means[places]
