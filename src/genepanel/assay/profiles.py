"""The reference profiles that the model uses. Shapes: N cells, T profiles, G genes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from genepanel.data.matrix import spans

MOST_GENES, GENES_PER_TYPE = 500, 5
FEWEST_CELLS = 20  # a smaller type has less weight in the covariance


@dataclass(frozen=True)
class LogMoments:
    """Moments of log1p counts, for the genes that are likely to be measured."""

    genes: np.ndarray
    """Their columns in the profiles."""
    means: np.ndarray
    covariance: np.ndarray
    """Within types."""


@dataclass(frozen=True)
class TypeProfiles:
    types: list[str]
    """The type of each profile. A type has one profile for each of its conditions."""
    means: np.ndarray
    """T × G: counts in a cell, or for other values their linear level. NaN where it was not stored."""
    cells: np.ndarray
    """The number of cells behind each mean."""
    logs: LogMoments | None = None
    parents: list[list[str]] = field(default_factory=list)
    """For each coarser level, from fine to coarse: the name there of each profile's type."""

    @classmethod
    def fit(
        cls,
        counts: sparse.csr_matrix,
        codes: np.ndarray,
        types: list[str],
        panel: Sequence[int],
        weights: np.ndarray | None = None,
    ) -> "TypeProfiles":
        """`codes` gives each cell its profile, or -1 to leave it out. Each profile has cells.

        `panel` is what may be measured. `weights` says how many cells of the reference each one stands for.
        """
        rows = np.flatnonzero(codes >= 0)
        codes, weights = codes[rows], np.ones(len(rows)) if weights is None else weights[rows]
        cells, totals = np.bincount(codes), np.ravel(counts.sum(1))[rows]
        # A cell's weight grows with its counts, but levels off: neither a nearly empty cell nor a huge one sets a mean.
        shape = len(cells), counts.shape[0]
        weighted = sparse.csr_matrix((weights / (totals + np.median(totals) + 1e-9), (codes, rows)), shape, np.float32)
        sizes = np.bincount(codes, weights * totals) / np.bincount(codes, weights)
        means = np.empty((len(cells), counts.shape[1]), np.float32)
        for span in spans(*means.shape):
            sums = (weighted[span] @ counts).toarray()
            means[span] = sums * (sizes[span] / sums.sum(1, dtype=float).clip(1e-30))[:, None]

        genes = np.array(panel, int)[informative_genes(means[:, list(panel)])]
        logs = np.log1p(counts[:, genes][rows].toarray())
        members = sparse.csr_matrix((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))
        log_means = members @ logs / cells[:, None].astype(np.float32)
        balance = 1 / (cells[codes] + FEWEST_CELLS)
        residuals = np.subtract(logs, log_means[codes], out=logs)
        residuals *= np.sqrt(balance / balance.sum(), dtype=np.float32)[:, None]
        return cls(types, means, cells, LogMoments(genes, log_means, residuals.T @ residuals))

    def of_probes(self, probes: Sequence[Sequence[int]]) -> "TypeProfiles":
        """With a column for each probe, which counts the sum of its genes."""
        means = np.column_stack([self.means[:, genes].sum(1, dtype=float) for genes in probes])
        if self.logs is None:
            return replace(self, means=means)
        places = {gene: place for place, gene in enumerate(self.logs.genes.tolist())}
        known = {
            probe: places[genes[0]] for probe, genes in enumerate(probes) if len(genes) == 1 and genes[0] in places
        }
        kept = np.array(list(known.values()), int)
        logs = LogMoments(
            np.array(list(known), int), self.logs.means[:, kept], self.logs.covariance[np.ix_(kept, kept)]
        )
        return replace(self, means=means, logs=logs)

    def of_genes(self, flags: np.ndarray) -> "TypeProfiles":
        return self.of_probes(np.flatnonzero(flags)[:, None].tolist())


def informative_genes(means: np.ndarray) -> np.ndarray:
    """A mask of the genes used for cell typing. Small biases in thousands of genes would outweigh the markers."""
    spreads = np.sqrt(means / means.sum(1, keepdims=True).clip(1e-30)).var(0)
    best = np.argsort(-spreads, kind="stable")[: max(MOST_GENES, GENES_PER_TYPE * len(means))]
    return np.isin(np.arange(means.shape[1]), best)
