"""Dividing cells into folds, or into one split, so that no cell is scored by a model that saw it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from genepanel.data.groups import Groups
from genepanel.errors import GenepanelError
from genepanel.seeds import derive_seed

PARTS = ("train", "validation", "test", "unused")
TRAIN, VALIDATION, TEST, UNUSED = range(4)
VALIDATION_SHARE = 1 / 8  # of what the test leaves
DEFAULT_FOLDS = 5
NO_FOLD, UNPLACED = -1, -2


@dataclass(frozen=True, eq=False)
class Folds:
    """Each fold is scored with the panel of a search that did not see it.

    A search is named by the fold that it leaves out. The search for the delivered panel is None.
    """

    codes: np.ndarray
    """For each cell, the fold that scores it, or `NO_FOLD` if it is used only for training."""
    count: int

    search_share: ClassVar[float] = 1 - 1 / DEFAULT_FOLDS
    """The share of the delivered panel's cells that the search of a fold has."""

    def cells(self, fold: int) -> np.ndarray:
        return self.codes == fold

    def search_for(self, fold: int) -> int | None:
        return fold

    @property
    def searches(self) -> list[int | None]:
        return list(dict.fromkeys([None, *map(self.search_for, range(self.count))]))

    def only(self, kept: list[int]) -> "Folds":
        """These folds, renumbered in ascending order."""
        codes = np.where(np.isin(self.codes, kept), np.searchsorted(kept, self.codes), NO_FOLD)
        return replace(self, codes=codes, count=len(kept))


class SingleSplit(Folds):
    """One fold, or none, that is withheld from the delivered panel too. That panel is then scored itself."""

    search_share = 1

    def search_for(self, fold: int) -> None:
        return None


def assign_folds(
    count: int, labels: np.ndarray, donors: Groups | None, seed: int, placed: np.ndarray | None = None
) -> Folds | None:
    """Spread each type evenly over the folds, and keep each donor in one fold.

    `placed` gives the cells' folds in an earlier run. If those split a donor, there is no solution.
    """
    codes = np.full(len(labels), UNPLACED) if placed is None else placed.copy()
    if donors is None:
        free = np.flatnonzero(codes == UNPLACED)
        shuffle = np.random.default_rng(derive_seed(seed, "folds")).random(len(labels))
        codes[free[np.lexsort([shuffle[free], labels[free]])]] = np.arange(len(free)) % count
    else:
        of_donor = np.full(len(donors.names), UNPLACED)
        known = codes != UNPLACED
        of_donor[donors.codes[known]] = codes[known]
        if (of_donor[donors.codes] != codes)[known].any():
            return None
        codes = _place_donors(of_donor, donors.codes, labels, count)[donors.codes]
    return Folds(codes, count).only(np.unique(codes[codes >= 0]).tolist())


def _place_donors(folds: np.ndarray, donors: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Assign each group, largest first, to the fold with the fewest of its types. No seed affects the result."""
    shares = np.zeros((len(folds), labels.max() + 3))
    np.add.at(shares, (donors, labels + 1), 1)
    shares[:, -1] = shares.sum(1)
    shares /= shares.sum(0).clip(1)
    held = np.array([shares[folds == fold].sum(0) for fold in range(count)])
    for donor in np.argsort(-shares[:, -1], kind="stable"):
        if folds[donor] == UNPLACED:
            folds[donor] = (held @ shares[donor]).argmin()
            held[folds[donor]] += shares[donor]
    return folds


def split_samples(samples: int, test_fraction: float, groups: Groups | None, seed: int) -> np.ndarray:
    """Assign each cell to a part of one split, without using its expression values."""
    codes = np.arange(samples) if groups is None else np.unique(groups.codes, return_inverse=True)[1]
    sizes = np.bincount(codes)
    needed = 3 if test_fraction else 2
    if len(sizes) < needed:
        raise GenepanelError(
            f"--split-by needs {needed} groups or more, one for each part of the split, but the column has "
            f"{len(sizes)}. Choose a column with more groups, or remove the option."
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
