"""Reference counts as a platform that detects only a share of the molecules would see them."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from genepanel.data.matrix import PIECES, spans


def thin_genes(counts: np.ndarray, genes: Iterable[int], detection: float, seed: int) -> np.ndarray:
    """Cells × genes. Each gene has its own random stream, and so the same counts in every panel."""
    measured = np.zeros(counts.shape, np.float32)
    for place, gene in enumerate(genes):
        cells = np.flatnonzero(counts[:, place])
        molecules = counts[cells, place].round().astype(np.int64)
        measured[cells, place] = np.random.default_rng([seed, gene]).binomial(molecules, detection)
    return measured


def thin_all(counts: sparse.csr_matrix, detection: float, seed: int) -> sparse.csr_matrix:
    """The same for all genes at once, from one stream. A missing value counts as 0."""
    random, blocks = np.random.default_rng(seed), []
    for span in spans(counts.shape[0], PIECES * counts.nnz / max(counts.shape[0], 1)):
        block = counts[span]
        molecules = np.nan_to_num(block.data).round()
        # Most counts are 1, for which a binomial draw is needlessly slow.
        block.data = molecules * (random.random(len(molecules), np.float32) < detection)
        several = np.flatnonzero(molecules > 1)
        block.data[several] = random.binomial(molecules[several].astype(np.int64), detection)
        block.eliminate_zeros()
        blocks.append(block)
    return sparse.vstack(blocks, "csr", np.float32)
