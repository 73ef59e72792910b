"""Reference counts as a platform that detects only a share of the molecules would see them."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse


def thin_genes(counts: np.ndarray, genes: Iterable[int], detection: float, seed: int) -> np.ndarray:
    """Cells × genes. Each gene has its own random stream, and so the same counts in every panel."""
    measured = np.zeros(counts.shape, np.float32)
    for place, gene in enumerate(genes):
        cells = np.flatnonzero(counts[:, place])
        molecules = counts[cells, place].round().astype(np.int64)
        measured[cells, place] = np.random.default_rng([seed, gene]).binomial(molecules, detection)
    return measured


def thin_all(counts: sparse.csr_matrix, detection: float, seed: int) -> sparse.csr_matrix:
    """The same for all genes at once, from one stream."""
    random, molecules = np.random.default_rng(seed), counts.data.round()
    # Most counts are 1, for which a binomial draw is needlessly slow.
    seen = molecules * (random.random(len(molecules), np.float32) < detection)
    several = molecules > 1
    seen[several] = random.binomial(molecules[several].astype(np.int64), detection)
    return sparse.csr_matrix((seen.astype(np.float32), counts.indices, counts.indptr), counts.shape)
