"""How each gene behaves in each cell type, or in each cluster when there are no labels."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from genepanel.data.design import Design
from genepanel.data.expression import Moments
from genepanel.data.groups import Groups
from genepanel.data.matrix import PIECES, spans
from genepanel.data.split import CELLS_PER_CLUSTER, Cells, Split
from genepanel.data.values import undo_log

MARKER_CONTRAST, RESPONSE = 1.0, 0.5  # standard deviations within types
FEWEST_TO_RESPOND = 5
MOST_NAMED = 200  # groups in a list for one gene


class Profiles:
    """Arrays are groups × genes, made on first use."""

    def __init__(self, split: Split, cells: Cells, rare_types: bool = True) -> None:
        """`rare_types` are added to any clusters, except for the codebook of a format 1 run."""
        self.split, self.cells, self.rare_types = split, cells, rare_types

    @property
    def kind(self) -> str:
        return "type" if self.cells.labels else "cluster"

    @cached_property
    def groups(self) -> Groups:
        """Every group has at least one cell."""
        if (labels := self.cells.labels) and labels.sizes().any():
            return labels.present()
        if len(self.cells) < 2 * CELLS_PER_CLUSTER:
            return Groups(["all samples"], np.zeros(len(self.cells), int))
        codes = self.split.clusters if self.cells is self.split.train else self.split.clusters_of(self.cells)
        codes = self.cells.rare_types.added_to(codes) if self.rare_types and self.cells.single_cell else codes
        by_size = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        return Groups([f"cluster {number + 1}" for number in range(len(by_size))], by_size[codes])

    @property
    def by_state(self) -> "Profiles":
        """Profiles with a group for each type and condition, because detection and crowding depend on both."""
        return self._by_state or self  # to store itself would make a cycle, and keep every fold in memory

    @cached_property
    def _by_state(self) -> "Profiles | None":
        design = self.cells.design
        if design.conditions is None:
            return None
        return Profiles(
            self.split, replace(self.cells, design=Design({"state": design.pooled_states(FEWEST_TO_RESPOND)}))
        )

    @cached_property
    def moments(self) -> Moments:
        return self.cells.moments_by(self.groups)

    @property
    def means(self) -> np.ndarray:
        return self.moments.means

    @cached_property
    def counts(self) -> np.ndarray:
        """Mean raw counts in a cell."""
        assert self.cells.counts is not None
        return self.cells.counts.moments(self.groups.codes, len(self.groups.names), self.cells.weights).means

    @cached_property
    def levels(self) -> np.ndarray | None:
        """Mean counts, or their equivalent for log values. Scaled and linear values have no known unit."""
        if self.cells.counts is not None:
            return self.counts
        if self.split.sample.values != "log":
            return None
        logs = (self.means * self.split.spread + self.split.mean).clip(0)
        return undo_log(logs, self.split.sample.log_base, self.cells.single_cell)

    @cached_property
    def contrast(self) -> np.ndarray:
        """How far a gene stands above the typical other group, or 0 where it does not mark this one."""
        moments, contrast = self.moments, np.empty(self.means.shape, np.float32)
        for span in spans(self.means.shape[1], PIECES * len(contrast)):
            contrast[:, span] = _contrast(moments.sizes, moments.means[:, span].T.copy(), moments.squares[:, span].T).T
        return contrast

    @cached_property
    def response(self) -> np.ndarray:
        """Types × conditions × genes: how far a gene stands above the type's lowest condition, or 0 if not clearly."""
        states, conditions = self.cells.design.states, self.cells.design.conditions
        if states is None or conditions is None:
            return np.zeros((0, 0, self.cells.expression.shape[1]))
        moments = self.cells.moments_by(states)
        sizes = moments.sizes.reshape(-1, len(conditions.names), 1)
        means, squares = (x.reshape(*sizes.shape[:2], -1) for x in (moments.means, moments.squares))
        usable = sizes >= FEWEST_TO_RESPOND
        lowest = np.where(usable, means, np.inf).argmin(1, keepdims=True)
        raised = means - np.take_along_axis(means, lowest, 1)
        noise = np.sqrt(squares.sum(1, keepdims=True) / sizes.sum(1, keepdims=True).clip(1)).clip(1e-6)
        error = noise * np.sqrt(1 / sizes.clip(1) + 1 / np.take_along_axis(sizes, lowest, 1).clip(1))
        return np.where(usable & (raised > RESPONSE * noise) & (raised > 4 * error), raised / noise, 0)

    def marked(self, gene: int) -> list[str]:
        """The groups that a gene marks, clearest first."""
        moments = self.moments
        (contrast,) = _contrast(moments.sizes, moments.means[None, :, gene], moments.squares[None, :, gene])
        return self.highest(contrast, contrast > 0)

    def highest(self, values: np.ndarray, wanted: np.ndarray) -> list[str]:
        """The names of the groups that are flagged, the highest value first."""
        codes = np.flatnonzero(wanted)
        return [self.groups.names[code] for code in codes[np.argsort(-values[codes], kind="stable")[:MOST_NAMED]]]


def quantiles_by_gene(levels: np.ndarray, quantiles: list[float], units: np.ndarray | float = 1.0) -> np.ndarray:
    """Quantiles × genes, over the groups. `units` is what each group's levels are divided by."""
    places = np.array(quantiles) * (len(levels) - 1)
    below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
    found = []
    for span in spans(levels.shape[1], PIECES * len(levels)):
        # Sorting short rows is several times quicker than np.quantile, above all with many zeros.
        rows = np.sort(np.divide(levels[:, span].T, units, order="C"), 1)
        found.append(rows[:, below] + (places - below) * (rows[:, above] - rows[:, below]))
    return np.vstack(found).T


def _contrast(sizes: np.ndarray, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Genes × groups."""
    variances, middle = squares / sizes, (len(sizes) - 1) // 2
    # The lower median, so that of two groups the higher one is marked.
    raised = means - np.partition(means, middle, 1)[:, [middle]]
    noise = np.sqrt((variances + variances.mean(1, keepdims=True)) / 2).clip(1e-6)
    # In a type of a few cells, one background count must not make a marker.
    beyond_chance = raised > 3 * noise / np.sqrt(sizes)
    marks = (raised > MARKER_CONTRAST * noise) & (raised > raised.max(1, keepdims=True) / 2) & beyond_chance
    return np.where(marks, raised / noise, 0)
