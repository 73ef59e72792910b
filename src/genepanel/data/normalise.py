"""Library size, logarithm and missing values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from genepanel.data.matrix import PIECES, spans
from genepanel.errors import GenepanelError, counted
from genepanel.options import PrepareOptions, Values


@dataclass(frozen=True)
class Normaliser:
    depth: float | None
    """The library size that every cell is scaled to."""
    log: bool
    fill: np.ndarray | float = 0
    """The value that replaces missing values, for each gene."""

    @classmethod
    def fit(cls, sizes: np.ndarray, values: Values, options: PrepareOptions) -> "Normaliser":
        """`sizes` are the library sizes of the training cells."""
        if options.log and values in ("log", "scaled"):
            raise GenepanelError(
                f"--log would take the logarithm of {values} values. If they are linear, give --values linear."
            )
        normalise = values == "counts" if options.normalise is None else options.normalise
        if normalise and values in ("log", "scaled"):
            raise GenepanelError(
                f"--normalise needs counts or linear values, but these are {values} values. "
                "If they are linear, give --values linear."
            )
        log = values in ("counts", "linear") if options.log is None else options.log
        return cls(float(np.median(sizes)) if normalise else None, log)

    def filling(self, train: sparse.csr_matrix) -> "Normaliser":
        """A normaliser that fills missing values with each gene's mean in these cells."""
        genes = train.shape[1]
        gaps = np.bincount(train.indices[np.isnan(train.data)], minlength=genes)
        totals = self.transform(train)
        sums = np.bincount(totals.indices, totals.data, genes)
        return replace(self, fill=(sums / (train.shape[0] - gaps).clip(1)).astype(np.float32))

    def describe(self, raw: sparse.csr_matrix) -> list[str]:
        steps = [f"library size scaled to {self.depth:,.0f}"] if self.depth is not None else []
        steps += ["log1p"] * self.log
        if gapped := len(np.unique(raw.indices[np.isnan(raw.data)])):
            steps.append(f"missing values in {counted(gapped, 'gene')} filled with the training mean")
        return steps

    def transform(self, raw: sparse.csr_matrix, sizes: np.ndarray | None = None) -> sparse.csr_matrix:
        """`sizes` are the cells' library sizes, if they are at hand."""
        factors = np.ones(raw.shape[0], np.float32)
        if self.depth is not None:
            sizes = library_sizes(raw) if sizes is None else sizes
            factors[:] = self.depth / np.where(sizes > 0, sizes, 1)
        values = np.repeat(factors, np.diff(raw.indptr))
        values *= raw.data
        for span in spans(len(values), PIECES):
            piece = values[span]
            if self.log:
                # Keeping the sign serves the small negative values that background subtraction leaves.
                np.copysign(np.log1p(np.abs(piece)), piece, out=piece)
            if (gaps := np.isnan(piece)).any():
                piece[gaps] = np.broadcast_to(self.fill, raw.shape[1])[raw.indices[span][gaps]]
        return sparse.csr_matrix((values, raw.indices, raw.indptr), raw.shape)


def library_sizes(raw: sparse.csr_matrix) -> np.ndarray:
    known = sparse.csr_matrix((np.where(np.isnan(raw.data), 0, raw.data), raw.indices, raw.indptr), raw.shape)
    return np.asarray(known.sum(1)).ravel().astype(np.float64)
