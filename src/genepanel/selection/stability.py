"""How far trials agree."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching

EQUIVALENT = 0.85


class Agreement(NamedTuple):
    first: int
    second: int
    jaccard: float
    adjusted_rand: float


def jaccard(first: Collection[int], second: Collection[int]) -> float:
    return len(set(first) & set(second)) / len(set(first) | set(second))


def adjusted_rand(first: Collection[int], second: Collection[int], candidates: int) -> float:
    """The index for two selections of the candidates. In closed form, as scikit-learn takes seconds to import."""
    both = len(set(first) & set(second))
    table = [both, len(first) - both, len(second) - both, candidates - len(first) - len(second) + both]
    together = sum(comb(size, 2) for size in table)
    rows, columns = (comb(len(panel), 2) + comb(candidates - len(panel), 2) for panel in (first, second))
    expected = rows * columns / max(comb(candidates, 2), 1)
    most = (rows + columns) / 2
    return 1.0 if most == expected else (together - expected) / (most - expected)


def pairwise_agreement(trials: Sequence[Sequence[int]], candidates: int) -> list[Agreement]:
    # Folds differ a little in their candidates.
    candidates = max(candidates, len({gene for trial in trials for gene in trial}))
    return [
        Agreement(i + 1, j + 1, jaccard(first, second), adjusted_rand(first, second, candidates))
        for (i, first), (j, second) in combinations(enumerate(trials), 2)
    ]


def selection_frequency(trials: Sequence[Sequence[int]]) -> dict[int, float]:
    counts = Counter(gene for trial in trials for gene in trial)
    return {gene: count / len(trials) for gene, count in counts.most_common()}


class Equivalence:
    """Two genes are equivalent if their denoised expression is correlated across cells."""

    def __init__(self, genes: Sequence[int], profiles: np.ndarray) -> None:
        """`profiles` is genes × components: the part of each gene that the leading components explain."""
        unit = profiles / np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-30)
        self.unit = dict(zip(genes, unit, strict=True))

    def swaps(self, first: Collection[int], second: Collection[int]) -> dict[int, int]:
        """The most genes found only in `first` that can be paired with an equivalent found only in `second`."""
        ours, theirs = sorted(set(first) - set(second)), sorted(set(second) - set(first))
        if not ours or not theirs:
            return {}
        correlation = np.array([self.unit[g] for g in ours]) @ np.array([self.unit[g] for g in theirs]).T
        equivalent = csr_matrix(correlation >= EQUIVALENT)
        partners = maximum_bipartite_matching(equivalent, perm_type="column")
        return {gene: theirs[partner] for gene, partner in zip(ours, partners, strict=True) if partner >= 0}

    def frequency(self, panel: Collection[int], trials: Sequence[Sequence[int]]) -> dict[int, float]:
        """The share of the trials that have a gene of the panel, or an equivalent in its place."""
        return selection_frequency([[*trial, *self.swaps(panel, trial)] for trial in trials])

    def jaccard(self, first: Collection[int], second: Collection[int]) -> float:
        shared = len(set(first) & set(second)) + len(self.swaps(first, second))
        return shared / (len(first) + len(second) - shared)
