"""Which cells an earlier run saw, and folds in which no gene list has seen the cells that it is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genepanel.data.folds import DEFAULT_FOLDS, NO_FOLD, PARTS, TEST, UNPLACED, Folds, assign_folds
from genepanel.data.identity import cell_patterns
from genepanel.data.sample import FEWEST_TRAINING, Sample
from genepanel.options import CHOOSING_LISTS, SearchOptions
from genepanel.output.tsv import unprotect
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex
from genepanel.run.lists import RunList
from genepanel.run.run import Run

FEWEST_NAMESAKES, ALIKE = 10, 0.9


def split_table(sample: Sample, folds: Folds, panel: list[int]) -> pd.DataFrame:
    """What a run stores about each row of its reference, including what a later command knows the cell by."""
    names = sample.reference_names.astype(str)
    fold, marks = np.zeros(len(names), int), np.full((2, len(names)), "", object)
    fold[sample.rows] = folds.codes + 1
    fold[list(sample.copies)] = fold[list(sample.copies.values())]
    marks[:, sample.rows] = _as_text(sample.checksums), _as_text(cell_patterns(sample.raw, list(panel))[0])
    return pd.DataFrame(
        {
            "sample": names,
            "part": np.array(PARTS)[sample.reference_parts],
            "used": np.isin(np.arange(len(names)), sample.rows),
            "fold": pd.Series(fold, dtype="Int64").where(fold > 0),
            "checksum": marks[0],
            "pattern": marks[1],
        }
    )


@dataclass(frozen=True)
class Exposure:
    """Arrays have an entry for each cell of the present sample."""

    seen: np.ndarray
    """By the run's delivered panel."""
    folds: np.ndarray
    """The run's fold that scored it. Otherwise `NO_FOLD` if the run saw it, and `UNPLACED` if not."""

    @classmethod
    def of(cls, run: Run, sample: Sample) -> "Exposure":
        stored = run.read_split()
        rows = _find_cells(run, stored, sample)
        seen = (rows >= 0) & (stored["used"] & (stored["part"] != TEST)).to_numpy()[rows]
        folds = np.where(rows >= 0, stored["fold"].fillna(0).to_numpy(int)[rows], 0) - 1
        return cls(seen, np.where((folds < 0) & ~seen, UNPLACED, folds))

    def stand_ins(self, folds: Folds) -> list[int | None] | None:
        """For each of these folds, the run's fold whose genes never saw it, or None if the delivered ones will do.

        None in all if there is a fold that no genes of the run are fit for.
        """
        found = [np.unique(self.folds[folds.cells(fold) & self.seen]).tolist() for fold in range(folds.count)]
        if any(len(theirs) > 1 or NO_FOLD in theirs for theirs in found):
            return None
        return [theirs[0] if theirs else None for theirs in found]


def _find_cells(run: Run, stored: pd.DataFrame, sample: Sample) -> np.ndarray:
    """For each cell, its row in the run's split, or -1."""
    same_file = run.report.input.fingerprints["values"] == sample.fingerprints["values"]
    rows = sample.rows if same_file and len(stored) == len(sample.reference_names) else np.full(len(sample), -1)
    if "checksum" not in stored:
        return rows
    used = stored[stored["used"]]
    by_values = np.where(sample.checksums > 0, _look_up(used["checksum"], _as_text(sample.checksums)), -1)
    rows = np.where(by_values >= 0, by_values, rows)
    if same_file or (rows >= 0).all():
        return rows
    # The same cells may come normalised, or with fewer genes. Names alone prove nothing, as barcodes recur.
    by_name = _look_up(used["sample"].map(unprotect), sample.reference_names[sample.rows].astype(str))
    named, index = by_name >= 0, GeneIndex(sample.genes, sample.name)
    patterns, known = cell_patterns(sample.raw, [index.find(gene) for gene in run.panel])
    theirs = np.array([int(text[1:], 16) for text in stored["pattern"].to_numpy()[by_name[named]]], np.uint64)
    if known and named.sum() >= FEWEST_NAMESAKES and np.mean(theirs & known == patterns[named]) >= ALIKE:
        rows = np.where(rows >= 0, rows, by_name)
    return rows


def _look_up(keys: pd.Series, wanted: "list[str] | pd.Index") -> np.ndarray:
    keys = keys.drop_duplicates()
    return np.append(keys.index, -1)[pd.Index(keys).get_indexer(wanted)]


def _as_text(numbers: np.ndarray) -> list[str]:
    """After an x, so that no spreadsheet takes one for a number."""
    return [f"x{number:x}" for number in numbers.tolist()]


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
