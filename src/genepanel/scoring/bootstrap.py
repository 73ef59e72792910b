"""How far a score would move on other test cells."""

import zlib

import numpy as np

from genepanel.readers.columns import Groups

DRAWS = 400


class Bootstrap:
    """The Bayesian bootstrap, in which a type with two cells never drops out of a draw.

    Every panel meets the same draws, so that differences between panels are paired.
    Each method gives the score itself, followed by its value in every draw.
    """

    def __init__(self, weights: np.ndarray, seed: int) -> None:
        draws = np.random.default_rng(seed).standard_exponential((DRAWS, len(weights)))
        self.weights = np.vstack([weights, draws * weights])

    def ratio(self, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return (self.weights @ above) / (self.weights @ below).clip(1e-30)

    def mean(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`values` has one entry for each of `rows`."""
        return self.weights[:, rows] @ values / self.weights[:, rows].sum(1)

    def balanced_mean(self, values: np.ndarray, groups: Groups) -> np.ndarray:
        """Of values from 0 to 1, with every group counting equally."""
        # Resampling one cell always gives the same answer. Jeffreys' prior adds the doubt that is due.
        random = np.random.default_rng(zlib.crc32(values.tobytes()))
        means = []
        for rows in (np.flatnonzero(groups.codes == code) for code in np.flatnonzero(groups.sizes())):
            right, wrong = random.standard_gamma(0.5, (2, DRAWS)) * self.weights[0, rows].mean()
            weights = self.weights[1:, rows]
            draws = (weights @ values[rows] + right) / (weights.sum(1) + right + wrong)
            score = np.average(values[rows], weights=self.weights[0, rows])
            means.append([score, *(draws - draws.mean() + score)])
        return np.mean(means, 0).clip(0, 1)


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The central 95% of the draws that follow the score itself."""
    low, high = np.quantile(draws[1:], [0.025, 0.975])
    return float(low), float(high)
