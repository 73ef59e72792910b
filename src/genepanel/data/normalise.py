"""Library size, logarithm and missing values."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genepanel.errors import GenepanelError
from genepanel.options import PrepareOptions, Values

MOST_GAPS = 0.2


@dataclass(frozen=True)
class Normaliser:
    depth: float | None
    """The library size that every cell is scaled to."""
    log: bool
    kept: np.ndarray
    """Columns with few enough gaps."""
    fill: np.ndarray
    """What stands in for a gap in each kept column."""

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
        gaps = np.bincount(train.indices[np.isnan(train.data)], minlength=train.shape[1])
        kept = np.flatnonzero(gaps <= MOST_GAPS * train.shape[0])
        if not len(kept):
            raise GenepanelError(f"every gene is missing in over {MOST_GAPS:.0%} of the training samples.")
        depth = float(np.median(_library_sizes(train[:, kept] if gaps.any() else train))) if normalise else None
        fill = np.zeros(len(kept), np.float32)
        totals = cls(depth, log, kept, fill).transform(train)
        sums = np.bincount(totals.indices, totals.data, len(kept))
        return cls(depth, log, kept, (sums / (train.shape[0] - gaps[kept])).astype(np.float32))

    def transform(self, raw: sparse.csr_matrix) -> sparse.csr_matrix:
        if len(self.kept) < raw.shape[1]:
            raw = raw[:, self.kept]
        values = raw.data.copy()
        if self.depth is not None:
            sizes = _library_sizes(raw)
            values *= np.repeat((self.depth / np.where(sizes > 0, sizes, 1)).astype(np.float32), np.diff(raw.indptr))
        if self.log:
            # Keeping the sign serves the small negative values that background subtraction leaves.
            np.copysign(np.log1p(np.abs(values)), values, out=values)
        gaps = np.isnan(values)
        values[gaps] = self.fill[raw.indices[gaps]]
        return sparse.csr_matrix((values, raw.indices, raw.indptr), raw.shape)


def _library_sizes(raw: sparse.csr_matrix) -> np.ndarray:
    known = sparse.csr_matrix((np.nan_to_num(raw.data), raw.indices, raw.indptr), raw.shape)
    return np.asarray(known.sum(1)).ravel().astype(np.float64)
