"""Laying out folds in which no gene list has seen the cells that it is scored on."""

from collections.abc import Iterable, Sequence

import numpy as np

from genepanel.data.folds import DEFAULT_FOLDS, NO_FOLD, TEST, Folds, assign_folds
from genepanel.data.sample import FEWEST_TRAINING, Sample
from genepanel.options import CHOOSING_LISTS, SearchOptions
from genepanel.readers.gene_list import GeneList
from genepanel.run.exposure import Exposure
from genepanel.run.lists import RunList


class FoldPlanner:
    def __init__(self, sample: Sample, options: SearchOptions) -> None:
        self.sample, self.options = sample, options
        self._exposures: dict[int, Exposure] = {}

    def folds(self, lists: Iterable[GeneList]) -> Folds:
        """Those of the first run among the lists that saw these cells, if they can be taken over."""
        sample, seed, trials = self.sample, self.options.seed, self.options.trials
        if self.sample.one_split:
            test = sample.parts == TEST
            return Folds(np.where(test, 0, NO_FOLD), int(test.any()))
        labels = sample.labels.codes if sample.labels else np.zeros(len(sample), int)
        earlier = (
            assign_folds(max(len(listed.by_fold), DEFAULT_FOLDS), labels, sample.donors, seed, exposure.folds)
            for listed in lists
            if isinstance(listed, RunList) and listed.by_fold and (exposure := self._exposure(listed))
        )
        folds = next(filter(None, earlier), None) or assign_folds(
            trials if trials > 1 else DEFAULT_FOLDS, labels, sample.donors, seed
        )
        assert folds is not None
        trained = [fold for fold in range(folds.count) if (~folds.cells(fold)).sum() >= FEWEST_TRAINING]
        return folds.only(trained[:1] if trials == 1 else trained)

    def stand_ins(self, listed: GeneList, folds: Folds) -> Sequence[GeneList] | None:
        """For each fold, the form of the list that never saw it. None if there is a fold without one."""
        plain = without_run(listed)
        if not isinstance(listed, RunList) or (exposure := self._exposure(listed)) is None:
            return [plain] * folds.count
        theirs = exposure.stand_ins(folds)
        if theirs is None:
            return None
        # On one split, the delivered panel is itself scored.
        if any(fold is not None for fold in theirs) and (self.sample.one_split or not listed.by_fold):
            return None
        return [plain if fold is None else GeneList(listed.name, listed.by_fold[fold], listed.ids) for fold in theirs]

    def why_unscored(self, listed: GeneList) -> str:
        assert isinstance(listed, RunList)
        cause = (
            "its folds do not fit these ones" if listed.by_fold else "it stored no panels that were chosen without them"
        )
        return f"{listed.name} was chosen from these cells, and {cause}"

    def may_have_seen(self, listed: GeneList) -> bool:
        """Whether its genes may have been chosen from these cells, for all that we can tell."""
        if not isinstance(listed, RunList):
            return True
        report = listed.run.report
        if self._exposure(listed):
            return listed.run.scores.may_have_seen_cells
        # A run knows the cells that it chose from, but not those that its own lists came from.
        return report.command != "select" or report.schema_version < 2 or bool(set(CHOOSING_LISTS) & set(report.lists))

    def _exposure(self, listed: RunList) -> Exposure | None:
        """None if the run saw none of these cells."""
        if id(listed.run) not in self._exposures:
            self._exposures[id(listed.run)] = Exposure.of(listed.run, self.sample)
        exposure = self._exposures[id(listed.run)]
        return exposure if exposure.seen.any() else None


def without_run(listed: GeneList) -> GeneList:
    return GeneList(listed.name, listed.genes, listed.ids) if isinstance(listed, RunList) else listed
