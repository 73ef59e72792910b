"""Fingerprints that identify a data set, or a single cell, when it is read again."""

import hashlib
import json
import zlib

import numpy as np
from scipy import sparse

from genepanel.data.groups import Groups
from genepanel.data.matrix import spans

FEWEST_TO_IDENTIFY = 8  # stored values; emptier cells are often alike by chance
PATTERN_GENES = 32


def values_fingerprint(raw: sparse.csr_matrix, genes: np.ndarray) -> str:
    """A hash of the values and gene names. It does not depend on the file format."""
    digest = hashlib.sha256("\n".join(genes).encode())
    for array in (raw.indptr.astype(np.int64), raw.indices.astype(np.int32, copy=False), raw.data):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def groups_fingerprint(groups: Groups) -> str:
    return hashlib.sha256(json.dumps(groups.names).encode() + groups.codes.astype("<i4").tobytes()).hexdigest()


def cell_checksums(raw: sparse.csr_matrix, genes: np.ndarray) -> np.ndarray:
    """A hash of each cell that does not depend on gene order. It is 0 for a cell with too few values."""
    keys = np.array([zlib.crc32(gene.casefold().encode()) for gene in genes], np.uint64)
    checksums = np.zeros(raw.shape[0], np.uint64)
    for span in spans(raw.shape[0], 8 * raw.nnz / max(raw.shape[0], 1)):
        block = raw[span]
        mixed = block.data.view(np.uint32).astype(np.uint64) << np.uint64(32) | keys[block.indices]
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # of SplitMix64
            mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(multiplier)
        checksums[span] = np.diff(np.concatenate([np.zeros(1, np.uint64), mixed.cumsum()])[block.indptr])
    return checksums * (np.diff(raw.indptr) >= FEWEST_TO_IDENTIFY)


def cell_patterns(raw: sparse.csr_matrix, columns: list[int | None]) -> tuple[np.ndarray, np.uint64]:
    """As bits: which of a panel's leading genes a cell has, and whether each exceeds the next.

    Normalising, taking logs and dropping other genes all leave this alone. Also gives the bits that are known,
    for a panel some of whose genes the data lacks.
    """
    columns = [*columns, *[None] * PATTERN_GENES][:PATTERN_GENES]
    known = np.array([column is not None for column in columns])
    values = raw[:, [column or 0 for column in columns]].toarray()
    bits = np.hstack([values > 0, values[:, :-1] > values[:, 1:]])
    powers = np.uint64(1) << np.arange(bits.shape[1], dtype=np.uint64)
    mask = powers[np.concatenate([known, known[:-1] & known[1:]])].sum()
    return (bits * powers).sum(1) & mask, mask
