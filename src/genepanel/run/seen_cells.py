"""Track which cells an earlier run used, and plan folds so that no gene list is scored on those cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genepanel.data.fingerprints import cell_patterns
from genepanel.data.folds import DEFAULT_FOLDS, NO_FOLD, PARTS, TEST, UNPLACED, Folds, SingleSplit, assign_folds
from genepanel.data.groups import MISSING_GROUP
from genepanel.data.sample import FEWEST_TRAINING, Sample
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex
from genepanel.options import SearchOptions
from genepanel.output.tsv import unprotect
from genepanel.run.lists import RunList
from genepanel.run.run import Run

FEWEST_NAMESAKES, ALIKE = 10, 0.9
MOST_NAMESAKES = 10  # more cells of one name are a group, not copies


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
    """Whether the cell was used to select the run's final panel."""
    folds: np.ndarray
    """The run's fold that scored it. Otherwise `NO_FOLD` if the run saw it, and `UNPLACED` if not."""
    complete: bool
    """Whether every cell that its genes saw is among these."""

    @classmethod
    def of(cls, run: Run, sample: Sample) -> "Exposure":
        stored = run.read_split()
        rows, withheld = _find_cells(run, stored, sample), stored["part"] == TEST
        # A run that had no score for its withheld cells took its genes from one that saw them.
        trained = (stored["used"] & ~(withheld & (run.scores.unscored_because is None))).to_numpy()
        found = rows >= 0
        seen, folds = found & trained[rows], np.where(found, stored["fold"].fillna(0).to_numpy(int)[rows], 0) - 1
        if run.report.folds.saw_other_cells and found.any():
            seen |= ~found | ~stored["used"].to_numpy()[rows]  # any of which may be one of those
        complete = not run.report.folds.saw_other_cells and len(np.unique(rows[seen])) == trained.sum()
        return cls(seen, np.where((folds < 0) & ~seen, UNPLACED, folds), complete)

    def stand_ins(self, folds: Folds) -> list[int | None] | None:
        """For each fold, the run's fold whose genes were selected without it, or None if the final panel is valid.

        The whole result is None if some fold has no valid genes in the run.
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
    # The same cells may come normalised, or with fewer genes. Names or order alone prove nothing, as barcodes recur.
    index = GeneIndex(
        Genes(sample.genes.names, sample.genes.ids), sample.name
    )  # an ambiguous alias is not an error here
    patterns, known = cell_patterns(
        sample.raw, [index.find(gene, run.report.gene_ids.get(gene, "")) for gene in run.panel]
    )
    guesses = [_look_up(used["sample"].map(unprotect), sample.reference_names[sample.rows].astype(str))]
    if len(stored) == len(sample.reference_names):
        guesses.append(np.where(stored["used"].to_numpy()[sample.rows], sample.rows, -1))
    for guess in guesses:
        paired = guess >= 0
        theirs = np.array([int(text[1:], 16) for text in stored["pattern"].to_numpy()[guess[paired]]], np.uint64)
        if known and paired.sum() >= FEWEST_NAMESAKES and np.mean(theirs & known == patterns[paired]) >= ALIKE:
            return np.where(rows >= 0, rows, guess)
    return rows


def _look_up(keys: pd.Series, wanted: "list[str] | pd.Index") -> np.ndarray:
    keys = keys.drop_duplicates()
    return np.append(keys.index, -1)[pd.Index(keys).get_indexer(wanted)]


def _as_text(numbers: np.ndarray) -> list[str]:
    """Prefixed with x, so that a spreadsheet does not read them as numbers."""
    return [f"x{number:x}" for number in numbers.tolist()]


class FoldPlanner:
    def __init__(self, sample: Sample, options: SearchOptions) -> None:
        self.sample, self.options = sample, options
        self._exposures: dict[int, Exposure] = {}

    def folds(self, lists: Iterable[GeneList]) -> Folds:
        """The folds of a listed run that used these cells, if they can be reused. Prefer the most complete."""
        sample, seed, trials = self.sample, self.options.seed, self.options.trials
        if self.sample.one_split:
            test = sample.parts == TEST
            return SingleSplit(np.where(test, 0, NO_FOLD), int(test.any()))
        labels = states.codes if (states := sample.design.states) else np.zeros(len(sample), int)
        placed = np.full(len(sample), UNPLACED)
        if sample.donors and MISSING_GROUP in sample.donors.names:  # their donor is unknown, so they only train
            placed[sample.donors.codes == sample.donors.names.index(MISSING_GROUP)] = NO_FOLD
        count, first_cells = trials if trials > 1 else DEFAULT_FOLDS, _first_cell_with_same_name(sample)
        earlier = (
            assign_folds(
                max(len(listed.by_fold), DEFAULT_FOLDS), labels, sample.donors, seed, np.maximum(placed, exposure.folds)
            )
            for listed in lists
            if isinstance(listed, RunList) and listed.by_fold and (exposure := self._exposure(listed))
        )
        folds = max(filter(None, earlier), key=lambda folds: (folds.codes >= 0).sum(), default=None)
        if folds is None:
            own = assign_folds(count, labels, sample.donors, seed, placed)
            assert own is not None
            folds = own if sample.donors else Folds(own.codes[first_cells], own.count)
        trained = [fold for fold in range(folds.count) if 0 < folds.cells(fold).sum() <= len(sample) - FEWEST_TRAINING]
        return folds.only(trained[:1] if trials == 1 else trained)

    def stand_ins(self, listed: GeneList, folds: Folds) -> Sequence[GeneList] | None:
        """For each fold, the version of the list selected without it. None if some fold has no such version."""
        plain = without_run(listed)
        if not isinstance(listed, RunList) or (exposure := self._exposure(listed)) is None:
            return [plain] * folds.count
        theirs = exposure.stand_ins(folds)
        if theirs is None:
            return None
        # A stand-in can serve only a fold that has a search of its own.
        if any(fold is not None for fold in theirs) and (folds.searches == [None] or not listed.by_fold):
            return None
        return [plain if fold is None else replace(plain, genes=listed.by_fold[fold]) for fold in theirs]

    def why_unscored(self, listed: GeneList) -> str:
        assert isinstance(listed, RunList)
        if not listed.by_fold:
            return f"{listed.name} was selected from these cells, and has no cross-validation panels"
        if self.options.withheld is not None:
            remedy = "Leave out --test-fraction"
        elif self.sample.donor_column and not listed.run.report.folds.split_by:
            remedy = f"The folds mix the groups of {self.sample.donor_column}. To allow that, give --split-by none"
        else:
            remedy = "Give only runs that were made with the same options"
        return f"{listed.name} was selected from these cells, and its folds cannot be reused. {remedy}"

    def may_have_seen(self, listed: GeneList) -> bool:
        """Whether the list's genes may have been selected from these cells."""
        if not isinstance(listed, RunList) or listed.run.scores.may_have_seen_cells:
            return True
        report = listed.run.report
        rescaled = (report.input.values == "scaled") != (self.sample.values == "scaled")  # which hides a cell's pattern
        return not self._exposure(listed) and (report.folds.saw_other_cells or report.schema_version < 2 or rescaled)

    def saw_other_cells(self, listed: GeneList) -> bool:
        """Whether it comes from a run that saw cells beyond these, of which a new run can keep no record."""
        return isinstance(listed, RunList) and not self._known(listed).complete

    def shared_donors(self, listed: GeneList) -> list[str]:
        """Donors whose other cells were used to select a run's panel."""
        if not isinstance(listed, RunList) or not self.sample.donors or self._exposure(listed):
            return []
        return sorted(set(listed.run.report.folds.donor_names) & set(self.sample.donors.names) - {MISSING_GROUP})

    def _known(self, listed: RunList) -> Exposure:
        if id(listed.run) not in self._exposures:
            self._exposures[id(listed.run)] = Exposure.of(listed.run, self.sample)
        return self._exposures[id(listed.run)]

    def _exposure(self, listed: RunList) -> Exposure | None:
        """None if the run saw none of these cells."""
        exposure = self._known(listed)
        return exposure if exposure.seen.any() else None


def _first_cell_with_same_name(sample: Sample) -> np.ndarray:
    """For each cell, the first of its name. It may be the same cell processed twice, and must share its fold."""
    codes = pd.factorize(sample.reference_names[sample.rows], use_na_sentinel=False)[0]
    _, first, sizes = np.unique(codes, return_index=True, return_counts=True)
    return np.where(sizes[codes] <= MOST_NAMESAKES, first[codes], np.arange(len(codes)))


def without_run(listed: GeneList) -> GeneList:
    return (
        GeneList(listed.name, listed.genes, listed.ids, groups=listed.groups) if isinstance(listed, RunList) else listed
    )
