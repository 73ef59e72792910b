"""Library size, logarithm and missing values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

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
    def fit(cls, train: sparse.csr_matrix, values: Values, options: PrepareOptions) -> "Normaliser":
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
        return cls(float(np.median(_library_sizes(train))) if normalise else None, log)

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

    def transform(self, raw: sparse.csr_matrix) -> sparse.csr_matrix:
        values = raw.data.copy()
        if self.depth is not None:
            sizes = _library_sizes(raw)
            values *= np.repeat((self.depth / np.where(sizes > 0, sizes, 1)).astype(np.float32), np.diff(raw.indptr))
        if self.log:
            # Keeping the sign serves the small negative values that background subtraction leaves.
            np.copysign(np.log1p(np.abs(values)), values, out=values)
        gaps = np.isnan(values)
        values[gaps] = np.broadcast_to(self.fill, raw.shape[1])[raw.indices[gaps]]
        return sparse.csr_matrix((values, raw.indices, raw.indptr), raw.shape)


def _library_sizes(raw: sparse.csr_matrix) -> np.ndarray:
    known = sparse.csr_matrix((np.where(np.isnan(raw.data), 0, raw.data), raw.indices, raw.indptr), raw.shape)
    return np.asarray(known.sum(1)).ravel().astype(np.float64)
