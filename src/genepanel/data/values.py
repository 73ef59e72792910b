"""Detect whether values are counts, intensities, logs or scaled values."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from genepanel.errors import GenepanelError
from genepanel.options import Values

LARGEST_LOG = 30  # log2 of a billion
JUDGED_CELLS = 500
ENOUGH_VALUES = 200  # fewer say nothing by their distribution
LOG_BASES = (np.e, 2, 10)

DESCRIPTIONS: dict[Values, str] = {
    "counts": "raw counts",
    "log": "log values",
    "linear": "linear values",
    "scaled": "scaled values",
}


class Verdict(NamedTuple):
    kind: Values
    proved: bool = False
    """Whether there is evidence for this kind other than the range of the values."""
    in_doubt: bool = False
    """Whether the values could also be counts."""
    log_base: float | None = None
    """For log values, the base that turns them back into normalised counts."""

    def allows(self, asked: Values) -> bool:
        """Whether the values may be treated as this kind. This prevents taking the log twice."""
        if self.kind not in ("log", "scaled") or asked in ("log", "scaled") or self.in_doubt:
            return True
        return asked == "linear" and not self.proved


def judge_values(block: sparse.csr_matrix) -> Verdict:
    """The kind of values in some rows of cells by genes."""
    block = _finite(block[:: 1 + block.shape[0] // (JUDGED_CELLS + 1)])
    values = block.data
    if not len(values):
        return Verdict("counts")
    if values.min() < 0:
        return _judge_signed(block)
    if _is_whole(values).all():
        return Verdict("counts" if _varies_like_counts(block) else "linear", True)
    small = values.max() <= LARGEST_LOG
    # Undoing a logarithm hardly moves tiny values, such as counts by volume, so only their largest steps can tell.
    if small and _has_steps(block, block.shape[1]):
        return Verdict("linear", True)
    for base in LOG_BASES if small else ():
        if _is_normalised(_unlogged(block, base)):
            return Verdict("log", True, log_base=base)
    # RSEM and kallisto share out only the reads that map to several genes, and leave most counts whole.
    if np.mean(np.abs(values - values.round()) < 1e-3) > 0.3 and _varies_like_counts(block):
        return Verdict("counts", True)
    if _is_normalised(block):
        return Verdict("linear", True)
    if _has_single_molecules(values) and _varies_like_counts(block):
        # Their logs lie near 1 as well, but never reach far.
        return Verdict("counts", True) if values.max() > 12 else Verdict("log", in_doubt=True)
    zeros = 1 - block.nnz / np.prod(block.shape)
    if zeros > 0.2 and _has_unit_variances(block):
        return Verdict("scaled", True)
    shallow, deep = np.quantile(block.sum(1).A1, [0.1, 0.9])
    countable = bool(zeros > 0.01 and len(values) >= ENOUGH_VALUES and deep > 2 * shallow)
    long_tail = bool(np.mean((values - values.mean()) ** 3) > 4 * values.std() ** 3)  # which log values never have
    return Verdict("log" if small else "linear", in_doubt=countable and long_tail)


def undo_log(values: np.ndarray, base: float | None, single_cell: bool) -> np.ndarray:
    """Where the base was not detected, cells are assumed to hold log1p, and arrays log2."""
    if base is None and not single_cell:
        return np.exp2(values)
    return np.expm1(values * float(np.log(base or np.e)))


def on_one_scale(cells: sparse.csr_matrix, source: str | None) -> sparse.csr_matrix:
    """Refuses a matrix that was stacked from studies that store different things.

    Without a `source` to name in the refusal, it gives the cells of the commoner scale.
    """
    full = cells if (enough := np.diff(cells.indptr) >= 8).all() else cells[enough]
    if full.shape[0] < 2:
        return cells
    starts, known = full.indptr[:-1], full.data if np.isfinite(full.data).all() else np.nan_to_num(full.data)
    lowest, highest, totals = (way.reduceat(known, starts) for way in (np.minimum, np.maximum, np.add))
    whole, signed = np.logical_and.reduceat(_is_whole(known), starts), lowest < 0
    divisions = [whole] if np.mean(whole & (lowest == 1)) > 0.05 else []  # normalising leaves a few cells whole
    if not signed.any():
        divisions += [_above_gap(highest), _above_gap(totals)]
    elif (np.diff(full.indptr)[~signed] < 0.9 * full.shape[1]).all():  # a dense row may lack negatives by chance
        divisions += [signed]
    for part in (part for part in divisions if min(part.sum(), (~part).sum()) >= max(2, 0.005 * len(part))):
        one, other = (judge_values(full[np.flatnonzero(rows)[:JUDGED_CELLS]]).kind for rows in (part, ~part))
        two_totals = one == "linear" and _is_constant(totals[part]) and _is_constant(totals[~part])
        if one == other and not (two_totals and not _is_constant(totals)):
            continue
        if source is None:
            return full[part if part.mean() > 0.5 else ~part]
        raise GenepanelError(
            f"the cells of {source} are on two scales: some have {DESCRIPTIONS[one]} up to "
            f"{highest[part].max():,.0f}, and others have {DESCRIPTIONS[other]} up to {highest[~part].max():,.0f}. "
            "Keep one of the two groups, or choose a matrix of counts with --layer."
        )
    return cells


def _above_gap(sizes: np.ndarray) -> np.ndarray:
    """A mask of the larger of two well-separated groups, if they exist."""
    rising = np.sort(sizes[sizes > 0])
    steps = rising[1:] / rising[:-1]
    return sizes > (rising[steps.argmax()] if steps.max(initial=0) > 4 else np.inf)


def _finite(block: sparse.csr_matrix) -> sparse.csr_matrix:
    block = block.astype(np.float64)
    block.data[~np.isfinite(block.data)] = 0
    block.eliminate_zeros()
    return block[np.diff(block.indptr) > 0]


def _is_whole(values: np.ndarray) -> np.ndarray:
    return values == values.round()


def _is_constant(totals: np.ndarray) -> bool:
    return bool(np.ptp(np.quantile(totals, [0.1, 0.9])) < 0.005 * np.median(totals))


def _unlogged(block: sparse.csr_matrix, base: float) -> sparse.csr_matrix:
    return (block * np.log(base)).expm1()


def _moments(block: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each gene that has any value."""
    mean, square = block.mean(0).A1, block.power(2).mean(0).A1
    return mean[square > 0], (square - mean**2)[square > 0]


def _judge_signed(block: sparse.csr_matrix) -> Verdict:
    mean, variance = _moments(block)
    if np.median(np.abs(mean) / np.sqrt(variance + mean**2)) < 0.15:
        return Verdict("scaled", True)
    if np.abs(block.data).max() <= LARGEST_LOG:
        return Verdict("log")
    # Background subtraction leaves small negative values beside large intensities.
    return Verdict("linear" if np.quantile(block.data, 0.95) > 3 * LARGEST_LOG else "scaled")


def _varies_like_counts(block: sparse.csr_matrix) -> bool:
    """Counts have at least Poisson variance, and large counts are rare. This need not hold for intensities."""
    values, sums, depths = block.data, block.sum(0).A1, block.sum(1).A1
    if len(values) < ENOUGH_VALUES or block.shape[0] < 10:
        return True
    if values.max() == 1:  # 0 and 1 alone, where chance would have given many a 2
        return bool(block.shape[0] * np.sum((sums / len(depths)) ** 2) / 2 < 10)
    if len(values) == np.prod(block.shape):  # no zero: ratings would have some as counts, and measures hardly vary
        mean, variance = _moments(block)
        if len(depths) * np.exp(-mean).sum() > 30 or np.median(variance / mean**2) < 0.12**2:
            return False
    if block.shape[1] >= 100 and np.ptp(depths) < 0.1 * depths.mean() and np.mean(values == 1) < 0.02:
        return bool(block.nnz > 0.9 * np.prod(block.shape))  # normalised and then rounded, which leaves no ones
    saturated = values.max() >= 10 and np.mean(values >= 0.9 * values.max()) > 0.05
    frequent = (sums > len(depths)) & (sums < sums.sum() / 2)
    shares = sums[frequent] / sums.sum()
    pearson = (block.power(2).T @ (1 / depths))[frequent] / shares - sums[frequent]
    return not saturated and np.sum(pearson < 0.5 * len(depths) * (1 - shares)) <= 0.15 * frequent.sum()


def _is_normalised(block: sparse.csr_matrix) -> bool:
    """Every cell has the same total, or holds counts times a factor of its own."""
    return (min(block.shape) >= 10 and _is_constant(block.sum(1).A1)) or _has_steps(block, 4)


def _has_steps(block: sparse.csr_matrix, lowest: int) -> bool:
    """Whether in most cells, this many of the lowest values are multiples of the first."""
    verdicts = []
    for row in np.split(block.data, block.indptr[1:-1])[:: 1 + block.shape[0] // 100]:
        steps, repeats = np.unique(row, return_counts=True)
        # Values that were merely rounded have steps too, but seldom repeat their smallest.
        if len(steps) > 2:
            multiples = steps[:lowest] / steps[0]
            whole = np.abs(multiples - multiples.round()).max() < 0.06 and 1.5 < multiples[1] < 4.5
            verdicts.append(whole and repeats[0] >= max(2, 0.05 * len(row)))
    return bool(verdicts) and bool(np.mean(verdicts) > 0.5)


def _has_single_molecules(values: np.ndarray) -> bool:
    """Tools such as SoupX subtract a little from each count, so the many counts of 1 stay near 1."""
    ones = np.mean((values > 0.55) & (values < 1.25))
    return bool(len(values) >= ENOUGH_VALUES and ones > 0.25 and ones > 2.5 * np.mean(values < 0.45))


def _has_unit_variances(block: sparse.csr_matrix) -> bool:
    """Detect scaling without centring. Only genes expressed in many of these cells can show it."""
    detected = np.bincount(block.indices, minlength=block.shape[1])
    spreads = np.sqrt(_moments(block[:, detected >= max(30, np.quantile(detected, 0.5))])[1])
    return len(spreads) >= 10 and bool(np.abs(np.quantile(spreads, [0.25, 0.75]) - 1).max() < 0.12)
