"""The outcomes of every panel on every fold, as one tidy table of scores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genepanel.data.groups import Groups
from genepanel.data.sample import Sample
from genepanel.limits import MOST_BATCHES
from genepanel.scoring.bootstrap import Bootstrap, interval
from genepanel.scoring.confusions import Confusions
from genepanel.scoring.pilot_scores import PilotOutcome
from genepanel.scoring.scorer import Outcome, PanelKey, View
from genepanel.seeds import derive_seed

COLUMNS = (*PanelKey._fields, "view", "level", "metric", "fold", "by", "group", "value", "low", "high")
POOLED, CONDITION = "all", "condition_accuracy"
FEWEST_TO_RESAMPLE = 3  # donors

Row = tuple[str, str, str, str, float, float, float]
"""From `metric` on."""


class Typed(NamedTuple):
    """The scored cells that have a label, and the type that each classifier gave them."""

    rows: np.ndarray
    predicted: np.ndarray


class ScoreTable:
    """`frame` has the pooled scores with their intervals, and the same for each fold, type, donor and batch."""

    def __init__(self, outcomes: Sequence[Outcome], sample: Sample, seed: int) -> None:
        self.sample, self.finest = sample, next(reversed(sample.design.levels), "")
        scored = np.unique(np.concatenate([outcome.rows for outcome in outcomes]))
        self.donors = int(np.count_nonzero(sample.donors[scored].sizes())) if sample.donors else 0
        self.resamples_donors = self.donors >= FEWEST_TO_RESAMPLE
        units = sample.donors.codes if sample.donors and self.resamples_donors else np.arange(len(sample))
        self.bootstrap = Bootstrap(units, sample.weights, derive_seed(seed, "bootstrap"))
        self.draws: dict[tuple[PanelKey, View, str], np.ndarray] = {}
        """Cell type scores are for the finest level."""
        self.typed: dict[tuple[PanelKey, View, str], Typed] = {}
        """By level too."""
        self.gene_sums: dict[tuple[PanelKey, View], np.ndarray] = {}
        self.in_pilot: dict[PanelKey, list[PilotOutcome]] = defaultdict(list)

        pooled = defaultdict(list)
        for outcome in outcomes:
            pooled[outcome.key, outcome.view].append(outcome)
            self.in_pilot[outcome.key] += [outcome.in_pilot] if outcome.in_pilot else []
        rows = []
        for (key, view), folds in pooled.items():
            if key.leading and {one.fold for one in folds} != {
                one.fold for one in pooled[key._replace(leading=None), view]
            }:
                continue  # some fold had too few genes to go so far
            for metric in dict.fromkeys(metric for fold in folds for metric in fold.ratios):
                rows += [(*key, view, "", *row) for row in self._ratio_rows(key, view, metric, folds)]
            for level in sample.design.levels:  # the finest comes last, and so its draws are kept
                rows += [(*key, view, level, *row) for row in self._type_rows(key, view, level, folds)]
            rows += [(*key, view, self.finest, *row) for row in self._condition_rows(key, view, folds)]
            if sums := [fold.gene_sums for fold in folds if fold.gene_sums is not None]:
                self.gene_sums[key, view] = np.sum(sums, 0)
        self.frame = pd.DataFrame(rows, columns=COLUMNS).astype({"leading": "Int64"})

    def of(self, key: PanelKey, view: View) -> pd.DataFrame:
        """The rows of one panel."""
        frame = self.frame
        same = (frame["panel"] == key.panel) & (frame["role"] == key.role) & (frame["k"] == key.k)
        return frame[same & (frame["leading"].fillna(0) == (key.leading or 0)) & (frame["view"] == view)]

    def _ratio_rows(self, key: PanelKey, view: View, metric: str, folds: Sequence[Outcome]) -> Iterator[Row]:
        folds = [fold for fold in folds if metric in fold.ratios]
        above, below = np.hstack([fold.ratios[metric] for fold in folds])
        return self._ratio(key, view, metric, *_pool(folds), above, below)

    def _ratio(
        self, key: PanelKey, view: View, metric: str, rows: np.ndarray, folds: np.ndarray, *sides: np.ndarray
    ) -> Iterator[Row]:
        yield self._pooled(key, view, metric, self.bootstrap.ratio(rows, *sides))
        for by, groups in self._groupings(key, rows, folds):
            above, below = (np.bincount(groups.codes, side * self.sample.weights[rows]) for side in sides)
            yield from _by_group(metric, by, groups, np.flatnonzero(below), above / below.clip(1e-30))

    def verdict(self, typed: Typed, level: str) -> tuple[Groups, np.ndarray]:
        """Every cell's true type, and the scored cells' predicted ones, with all but any targets as one type."""
        labels = self.sample.design.levels[level]
        if level != self.finest:
            return labels, typed.predicted
        names, places = self.sample.design.merged()
        return Groups(names, np.append(places, -1)[labels.codes]), places[typed.predicted]

    def confusion(self, key: PanelKey, view: View, level: str, weighted: bool = True) -> Confusions:
        """In cells of the reference, or else in scored cells."""
        typed = self.typed[key, view, level]
        labels, predicted = self.verdict(typed, level)
        weights = self.sample.weights[typed.rows] if weighted else np.ones(len(typed.rows))
        return Confusions.of(labels.names, labels.codes[typed.rows], predicted, weights)

    def _type_rows(self, key: PanelKey, view: View, level: str, outcomes: Sequence[Outcome]) -> Iterator[Row]:
        if not (outcomes := [outcome for outcome in outcomes if level in outcome.predicted]):
            return
        rows, folds = _pool(outcomes)
        if not (labelled := self.sample.design.levels[level].codes[rows] >= 0).any():
            return
        rows, folds = rows[labelled], folds[labelled]
        typed = Typed(rows, np.hstack([outcome.predicted[level] for outcome in outcomes])[:, labelled])
        self.typed[key, view, level], (labels, predicted) = typed, self.verdict(typed, level)
        truth, weights, types = labels.codes[rows], self.sample.weights[rows], len(labels.names)
        right = (predicted == truth).mean(0)
        yield from self._ratio(key, view, "accuracy", rows, folds, right, np.ones(len(rows)))
        yield self._pooled(key, view, "balanced_accuracy", self.bootstrap.balanced_mean(rows, right, truth))
        for by, groups in self._groupings(key, rows, folds):
            pairs, pair_of_cell = np.unique(groups.codes * types + truth, return_inverse=True)
            recalls = np.bincount(pair_of_cell, weights * right) / np.bincount(pair_of_cell, weights)
            counts = np.bincount(pairs // types)
            means = np.bincount(pairs // types, recalls) / counts.clip(1)
            yield from _by_group("balanced_accuracy", by, groups, np.flatnonzero(counts), means)
        if key.leading:
            return
        cells = self.confusion(key, view, level).cells
        for metric, totals in (("recall", cells.sum(1)), ("precision", cells.sum(0))):
            yield from _by_group(metric, "type", labels, np.flatnonzero(totals), cells.diagonal() / totals.clip(1e-30))
        yield from _by_group("cells", "type", labels, range(types), labels[rows].sizes())
        # A type with all its cells in one fold is tested by a model that was not trained on it.
        in_folds = np.zeros((types, folds.max() + 1))
        np.add.at(in_folds, (truth, folds), 1)
        yield from _by_group("training_cells", "type", labels, range(types), labels.sizes() - in_folds.max(1))

    def _condition_rows(self, key: PanelKey, view: View, outcomes: Sequence[Outcome]) -> Iterator[Row]:
        """The mean recall of the conditions within each type that matters, and over all of them."""
        design, given = self.sample.design, [one.conditions for one in outcomes if one.conditions is not None]
        if not given or not design.conditions or not design.states:
            return
        rows, guesses = _pool([one for one in outcomes if one.conditions is not None])[0], np.concatenate(given)
        types = design.states.codes[rows] // len(design.conditions.names)
        wanted = (guesses >= 0) & (True if design.targets is None else design.targets[types])
        right, states = (guesses == design.conditions.codes[rows]).astype(float), design.states.codes[rows]
        judged = np.zeros(len(rows), bool)
        for type in np.unique(types[wanted]):
            if len(np.unique(states[own := wanted & (types == type)])) > 1:
                draws, judged = self.bootstrap.balanced_mean(rows[own], right[own], states[own]), judged | own
                name = design.labels.names[type] if design.labels else "all samples"
                yield CONDITION, POOLED, "type", name, draws[0], *interval(draws.clip(0, 1))
                yield "condition_cells", POOLED, "type", name, own.sum(), np.nan, np.nan
        if judged.any():
            yield self._pooled(
                key, view, CONDITION, self.bootstrap.balanced_mean(rows[judged], right[judged], states[judged])
            )

    def _pooled(self, key: PanelKey, view: View, metric: str, draws: np.ndarray) -> Row:
        self.draws[key, view, metric] = draws
        low, high = np.clip(interval(draws), 0, None if metric.endswith("loss") else 1)
        return metric, POOLED, "", "", draws[0], low, high

    def _groupings(self, key: PanelKey, rows: np.ndarray, folds: np.ndarray) -> Iterator[tuple[str, Groups]]:
        if key.leading:
            return
        yield "fold", Groups([str(fold + 1) for fold in range(folds.max() + 1)], folds)
        for by, groups in (("donor", self.sample.donors), ("batch", self.sample.batches)):
            if groups and len(groups.names) <= MOST_BATCHES:
                yield by, groups[rows]


def _pool(outcomes: Sequence[Outcome]) -> tuple[np.ndarray, np.ndarray]:
    """The cells of all these folds, and the fold of each."""
    folds = np.repeat([outcome.fold for outcome in outcomes], [len(outcome.rows) for outcome in outcomes])
    return np.concatenate([outcome.rows for outcome in outcomes]), folds


def _by_group(metric: str, by: str, groups: Groups, codes: Iterable[int], values: np.ndarray) -> Iterator[Row]:
    for code in codes:
        place = (groups.names[code], "", "") if by == "fold" else (POOLED, by, groups.names[code])
        yield metric, *place, float(values[code]), np.nan, np.nan
