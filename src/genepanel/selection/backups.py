"""Backup genes: genes with the same expression pattern across types, that the constraints allow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genepanel.data.matrix import spans
from genepanel.data.profiles import quantiles_by_gene
from genepanel.selection.feasibility import limit_rows
from genepanel.selection.space import SearchSpace

BACKUPS, CONSIDERED = 3, 10
SAME_PATTERN = 0.72  # correlation across types
FEWEST_TYPES = 4  # across fewer, unrelated genes correlate by chance
TOGETHER, TOGETHER_WITHOUT_TYPES = 0.1, 0.5  # correlation across cells
MORE_BACKGROUND = 0.25  # as a share of the highest level
BRIGHT_ENOUGH, FAINTER = 1.0, 0.2  # counts in a cell, or this share of the gene's own
MOST_SHARED = 0.2  # of a panel may have one first backup


class Backup(NamedTuple):
    gene: int
    correlation: float
    """Across types, or across samples if there are too few types."""


def find_backups(space: SearchSpace, panel: list[int]) -> list[list[Backup]]:
    """For each gene, best first. Each meets the constraints if it is the only swap."""
    found = list(_look_alikes(space, panel, panel))
    firsts: Counter[int] = Counter()
    for backups in sorted(filter(None, found), key=len):  # those with least choice come first
        place = next((i for i, one in enumerate(backups) if firsts[one.gene] + 1 <= MOST_SHARED * len(panel)), 0)
        backups.insert(0, backups.pop(place))
        firsts[backups[0].gene] += 1
    return [backups[:BACKUPS] for backups in found]


def substitutes(space: SearchSpace, k: int) -> dict[int, int]:
    """For the lost genes that have one: a backup, so that all of them together meet the constraints."""
    constraints, found = space.constraints, dict[int, int]()
    lost = constraints.lost[: max(0, constraints.free_slots(k))]
    for gene in lost:
        (backups,) = _look_alikes(space, [gene], [*constraints.included, *(found.get(one, one) for one in lost)])
        found |= {gene: backups[0].gene} if backups else {}
    return found


def with_substitutes(space: SearchSpace, k: int) -> SearchSpace:
    """With those included, so that a search fills only the places that have none."""
    if not (taken := list(substitutes(space, k).values())):
        return space
    constraints, names = space.constraints, space.split.sample.genes.names
    allowed = constraints.allowed & ~np.isin(names, names[taken])
    return replace(
        space,
        constraints=replace(constraints, included=constraints.included + taken, allowed=allowed, searched=allowed),
    )


def _look_alikes(space: SearchSpace, genes: Sequence[int], panel: list[int]) -> Iterator[list[Backup]]:
    profiles, cells, names = space.profiles, space.split.train, pd.Index(space.split.sample.genes.names)
    eligible = space.constraints.allowed & ~names.isin(names[panel]) & (space.split.variances > 0)
    limits = limit_rows(profiles, space.constraints, [], space.options, np.arange(len(names)), space.strict)
    # On both scales, since logs flatten what counts show, and under every condition as well as pooled.
    patterns = [own.means for own in dict.fromkeys([profiles, profiles.by_state])]
    patterns += [profiles.counts] if cells.counts else []
    # A correlation ignores a level that all types share, which would hide the pattern in tissue.
    levels = profiles.by_state.levels
    levels = np.ones((1, len(names))) if levels is None else levels
    low, highest = quantiles_by_gene(levels, [0.25, 1])
    background = low / highest.clip(1e-12)
    typed = len(profiles.groups.names) >= FEWEST_TYPES
    least = max(TOGETHER if typed else TOGETHER_WITHOUT_TYPES, cells.chance_correlation)
    for gene, together, alike in zip(
        genes, cells.correlations(list(genes)), _likeness(patterns, genes, eligible), strict=True
    ):
        fit = np.flatnonzero(eligible & (alike >= SAME_PATTERN) & (together >= least))
        fit = fit[background[fit] <= background[gene] + MORE_BACKGROUND]
        if cells.counts:  # a pattern is of no use if it is too faint to see in the gene's own type
            peak = levels[levels[:, gene].argmax()]
            fit = fit[peak[fit] >= min(BRIGHT_ENOUGH, FAINTER * peak[gene])]
        if limits:
            slack = limits.room - limits.uses[:, panel].sum(1) + limits.uses[:, gene]
            fit = fit[(limits.uses[:, fit] <= slack[:, None]).all(0)]
        fit = fit[np.argsort(-(alike[fit] ** 2) * together[fit], kind="stable")]
        best = fit[~names[fit].duplicated()][:CONSIDERED].tolist()
        yield [Backup(other, min(1.0, float((alike if typed else together)[other]))) for other in best]


def _likeness(patterns: list[np.ndarray], genes: Sequence[int], others: np.ndarray) -> np.ndarray:
    """These genes × all: the lowest correlation in any of the patterns. Only the `others` that are flagged have one."""
    lowest, columns = np.ones((len(genes), len(others)), np.float32), np.flatnonzero(others)
    for means in (means for means in patterns if len(means) > 1):
        own = _unit(means[:, list(genes)]).T
        for block in (columns[span] for span in spans(len(columns), len(means))):
            lowest[:, block] = np.minimum(lowest[:, block], own @ _unit(means.take(block, 1)))
    return lowest


def _unit(means: np.ndarray) -> np.ndarray:
    centred = means - means.mean(0)
    return centred / np.linalg.norm(centred, axis=0).clip(1e-12)
