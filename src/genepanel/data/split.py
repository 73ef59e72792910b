"""Dividing samples into train, validation and test, once and without looking at them."""

import numpy as np

from genepanel.compute import derive_seed
from genepanel.data.parts import TEST, TRAIN, VALIDATION
from genepanel.errors import GenepanelError
from genepanel.readers.columns import Groups

VALIDATION_SHARE = 1 / 8  # of what the test leaves: 70, 10 and 20% by default


def split_samples(samples: int, test_fraction: float, groups: Groups | None, seed: int) -> np.ndarray:
    """The part of each sample."""
    codes = np.arange(samples) if groups is None else np.unique(groups.codes, return_inverse=True)[1]
    sizes = np.bincount(codes)
    needed = 3 if test_fraction else 2
    if len(sizes) < needed:
        raise GenepanelError(
            f"--split-by needs {needed} groups or more, one for each part, but the column has {len(sizes)}. "
            "Choose a finer column, or leave the option out."
        )
    order = np.random.default_rng(derive_seed(seed, "split")).permutation(len(sizes))
    test = _groups_to_reach(sizes[order[:-2]], test_fraction * samples) if test_fraction else 0
    rest = order[test:]
    validation = _groups_to_reach(sizes[rest[:-1]], VALIDATION_SHARE * sizes[rest].sum())
    parts = np.full(len(sizes), TRAIN, np.int8)
    parts[order[:test]] = TEST
    parts[rest[:validation]] = VALIDATION
    return parts[codes]


def _groups_to_reach(sizes: np.ndarray, target: float) -> int:
    """How many leading groups come nearest to the target: one at least, and two samples if possible."""
    return int(np.abs(sizes.cumsum() - max(target, 2)).argmin()) + 1
