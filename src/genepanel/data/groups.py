"""Turning a column of sample annotations into groups: cell types, batches or donors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "--", "---", "?", "."})

MISSING_GROUP = "(missing)"
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null"})
NO_LABEL = NO_VALUE | (MISSING - {"none", "-"}) | {"unknown", "unassigned", "unlabeled", "unlabelled"}


@dataclass(frozen=True)
class Groups:
    names: list[str]
    codes: np.ndarray
    """A position in `names` for each sample, or -1 where it has no value."""

    def __getitem__(self, rows: np.ndarray) -> "Groups":
        return Groups(self.names, self.codes[rows])

    def find(self, name: str) -> int | None:
        """The code of a name that a user typed. Spacing never matters, and case only if it tells two groups apart."""
        for key in (str, str.casefold):
            if (wanted := key(_spelling(name))) in (keys := [key(own) for own in self.names]):
                return keys.index(wanted)
        return None

    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def of_each(self) -> np.ndarray:
        """The name of each sample's group."""
        return np.array([*self.names, ""], object)[self.codes]

    def at_most(self, most: int, seed: int) -> np.ndarray:
        """Rows, group by group, drawn at random from any group that has more than this."""
        random = np.random.default_rng(seed)
        return np.concatenate(
            [
                rows if len(rows) <= most else np.sort(random.choice(rows, most, replace=False))
                for rows in self.members()
            ]
        )

    def members(self) -> list[np.ndarray]:
        """The rows of each group, in ascending order."""
        order = np.argsort(self.codes, kind="stable")
        return np.split(order, np.searchsorted(self.codes[order], np.arange(len(self.names))))[1:]

    def with_at_least(self, fewest: int) -> "Groups":
        """Cells of smaller groups get no group."""
        return Groups(self.names, np.where(np.append(self.sizes() >= fewest, False)[self.codes], self.codes, -1))

    def present(self) -> "Groups":
        """Without the groups that have no samples."""
        kept = np.flatnonzero(self.sizes())
        return Groups(
            [self.names[code] for code in kept], np.where(self.codes < 0, -1, np.searchsorted(kept, self.codes))
        )

    def with_missing_as_group(self) -> "Groups":
        if (self.codes >= 0).all():
            return self
        return Groups([*self.names, MISSING_GROUP], np.where(self.codes < 0, len(self.names), self.codes))


def as_groups(column: pd.Series, missing: frozenset[str] = NO_VALUE) -> Groups:
    """Spellings that differ only in case or spacing are one group, named by the commonest."""
    codes, values = pd.factorize(column)
    spellings = [_spelling(value) for value in values]
    # A and a may well be two groups; "B cell" and "b cell" are not.
    keys = [text.casefold() if len(text) > 2 else text for text in spellings]
    names: dict[str, str] = {}
    for index in np.argsort(-np.bincount(codes[codes >= 0], minlength=len(values)), kind="stable"):
        if spellings[index].casefold() not in missing:
            names.setdefault(keys[index], spellings[index])
    order = sorted(names, key=lambda key: (not key.isdecimal(), len(key) if key.isdecimal() else 0, key))
    position = {key: index for index, key in enumerate(order)}
    recoded = np.array([*(position.get(key, -1) for key in keys), -1])
    return Groups([names[key] for key in order], recoded[codes])


def _spelling(value: object) -> str:
    text = " ".join(str(value).split())
    # One gap turns a column of integers into floats.
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text
