"""How much a score would vary with other donors or other cells."""

import zlib

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

FEWEST_DRAWS, MOST_DRAWS = 400, 4000


class Bootstrap:
    """The Bayesian bootstrap, in which a type with two cells never drops out of a draw.

    Every panel meets the same draws, so that differences between panels are paired.
    Each method gives the score itself, followed by its value in every draw.
    """

    def __init__(self, units: np.ndarray, weights: np.ndarray, seed: int) -> None:
        """`units` gives each cell the number of what is resampled: its donor, or itself."""
        self.units, self.weights, count = units, weights, units.max() + 1
        draws = np.clip(200_000 // count, FEWEST_DRAWS, MOST_DRAWS)
        self.draws = np.hstack([np.ones((count, 1)), np.random.default_rng(seed).standard_exponential((count, draws))])

    def ratio(self, rows: np.ndarray, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        sides = [np.bincount(self.units[rows], side * self.weights[rows], len(self.draws)) for side in (above, below)]
        sums = np.array(sides) @ self.draws
        return self._widened(sums[0] / sums[1].clip(1e-30), rows)

    def balanced_mean(self, rows: np.ndarray, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The mean of values from 0 to 1, with every group counting equally."""
        groups = np.unique(groups, return_inverse=True)[1]
        right, total = self._sums(rows, values, groups), self._sums(rows, np.ones(len(rows)), groups)
        # Resampling one cell always gives the same answer. Jeffreys' prior adds the missing uncertainty.
        prior = np.random.default_rng(zlib.crc32(values.tobytes())).standard_gamma(0.5, (2, *right.shape))
        prior *= total[:, :1] / np.bincount(groups)[:, None]
        prior[..., 0] = 0
        draws = ((right + prior[0]) / (total + prior.sum(0))).mean(0)
        draws[1:] += draws[0] - draws[1:].mean()
        return self._widened(draws, rows)

    def _sums(self, rows: np.ndarray, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Groups × draws."""
        shape = groups.max() + 1, len(self.draws)
        return sparse.csr_matrix((values * self.weights[rows], (groups, self.units[rows])), shape) @ self.draws

    def _widened(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Widen to Student's t interval. A bootstrap interval from eight donors is a quarter too narrow."""
        units = max(2, int(np.count_nonzero(np.bincount(self.units[rows]))))
        factor = np.sqrt((units + 1) / (units - 1)) * stdtrit(units - 1, 0.975) / ndtri(0.975)
        return draws[0] + factor * (draws - draws[0])


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The central 95% of the draws that follow the score itself."""
    low, high = np.quantile(draws[1:], [0.025, 0.975])
    return float(low), float(high)
