"""The pairs of types that a panel confuses most, and the gene that would do most for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genepanel.data.folds import Folds
from genepanel.data.groups import Groups
from genepanel.data.split import Split
from genepanel.limits import MOST_TYPES
from genepanel.models.discriminant import classify, most_telling
from genepanel.scoring.bootstrap import interval
from genepanel.scoring.confusions import Confusions
from genepanel.scoring.table import ScoreTable, Typed
from genepanel.scoring.thinned import Thinned
from genepanel.seeds import derive_seed
from genepanel.selection.protocol import highest

MOST_PAIRS, CELLS_OF_A_TYPE, FEWEST_CELLS = 8, 600, 5
MOST_OF_THE_PANEL, SHORTLIST = 40, 100
LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Confused:
    types: tuple[int, int]
    cells: tuple[int, int]
    mistaken: tuple[int, int]
    """How many cells of each type were misclassified as the other."""
    share: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Remedy:
    """Errors are in telling these two types alone, on held-out cells."""

    gene: int | None
    error: float
    gain: float
    interval: tuple[float, float]


def confused_pairs(table: ScoreTable, typed: Typed, labels: Groups, targets: np.ndarray | None) -> list[Confused]:
    """The most certain confusions first, so that a type of three cells does not rank first."""
    truth, sizes = labels.codes[typed.rows], labels[typed.rows].sizes()
    counts = Confusions.of(labels.names, truth, typed.predicted, np.ones(len(truth))).rounded().mistakes
    one_way = sparse.diags_array(1 / sizes.clip(1)) @ (counts - counts.sqrt() / 2)
    pairs = sparse.triu(one_way + one_way.T, 1, "csr").tocoo()
    sure = pairs.data * (sizes[pairs.row] > 0) * (sizes[pairs.col] > 0)
    sure *= True if targets is None else targets[pairs.row] | targets[pairs.col]
    found = []
    for place in highest(sure, min(MOST_PAIRS, int(np.count_nonzero(sure)))):
        first, second = int(pairs.row[place]), int(pairs.col[place])
        if counts[second, first] / sizes[second] > counts[first, second] / sizes[first]:
            first, second = second, first
        own = np.isin(truth, (first, second))
        swapped = (typed.predicted[:, own] == first + second - truth[own]).mean(0)
        draws = table.bootstrap.balanced_mean(typed.rows[own], swapped, truth[own])
        cells, mistaken = (
            (int(sizes[first]), int(sizes[second])),
            (int(counts[first, second]), int(counts[second, first])),
        )
        found.append(Confused((first, second), cells, mistaken, float(draws[0]), interval(draws.clip(0, 1))))
    return found


@dataclass(frozen=True)
class Remedies:
    """Each fold adds a gene chosen without its test cells. The reported gene is chosen from all cells."""

    whole: Split
    folds: Folds
    panel: list[int]
    fold_panels: Sequence[list[int]]
    allowed: np.ndarray
    thinned: Thinned
    table: ScoreTable

    def find(self, pair: tuple[int, int]) -> Remedy | None:
        """None if there are too few cells to say."""
        labels, seed = self.whole.sample.labels, derive_seed(self.whole.seed, "pairs", pair[0] * MOST_TYPES + pair[1])
        assert labels is not None
        sides = np.select([labels.codes == code for code in pair], [0, 1], -1)
        rows = Groups(["", ""], sides).at_most(CELLS_OF_A_TYPE, seed)
        values, sides, folds = self._values(rows), sides[rows], self.folds.codes[rows]
        usable = [
            fold
            for fold in range(len(self.fold_panels))
            if (folds == fold).any() and np.bincount(sides[folds != fold], minlength=2).min() >= FEWEST_CELLS
        ]
        scored, seen = np.isin(folds, usable), ~self.whole.held_out[rows]
        if np.bincount(sides[scored], minlength=2).min() < FEWEST_CELLS:
            return None
        trained, panels = (
            [*(folds != fold for fold in usable), seen],
            [*(self.fold_panels[f] for f in usable), self.panel],
        )
        rivals = self._shortlists(values, sides, np.array(trained), panels)
        genes = np.unique(np.concatenate([*panels, *rivals]))
        dense, wrong = values[:, genes].toarray(), np.zeros((2, len(rows)))
        *by_fold, (_, added, beyond_chance) = (
            self._best(dense[train], sides[train], np.searchsorted(genes, panel), np.searchsorted(genes, own))
            for train, panel, own in zip(trained, panels, rivals, strict=True)
        )
        for fold, (known, own, _) in zip(usable, by_fold, strict=True):
            test = folds == fold
            for errors, inputs in zip(wrong, (dense[:, known], dense[:, [*known, *own]]), strict=True):
                errors[test] = classify(inputs[~test], sides[~test], inputs[test]) != sides[test]
        balance, ones = 1 / np.bincount(sides[scored])[sides[scored]], np.ones(scored.sum())
        balance /= self.whole.sample.weights[rows[scored]]
        before, after = (
            self.table.bootstrap.ratio(rows[scored], balance * own[scored], balance * ones) for own in wrong
        )
        helps = beyond_chance and before[0] - after[0] >= LEAST_GAIN
        return Remedy(
            int(genes[added[0]]) if helps else None,
            float(before[0]),
            float(before[0] - after[0]),
            interval(before - after),
        )

    def _values(self, rows: np.ndarray) -> sparse.csr_matrix:
        """As assayed, for counts."""
        cells = self.whole.cells
        return self.thinned.counts.stored[rows].log1p() if cells.counts else cells.normalised.stored[rows]

    def _shortlists(
        self, values: sparse.csr_matrix, sides: np.ndarray, trained: np.ndarray, panels: Sequence[list[int]]
    ) -> list[np.ndarray]:
        """For each panel, by the cells that its row of `trained` flags: the other genes that differ most alone."""
        shares = trained / trained.sum(1, keepdims=True)
        signs = np.array([np.where(train, _signs(sides, sides[train]), 0) for train in trained])
        spreads = shares @ values.power(2) - (shares @ values) ** 2
        found = []
        for alone, panel in zip(self.allowed * (signs @ values) ** 2 / (spreads + 1e-3), panels, strict=True):
            alone[panel] = 0
            found.append(np.array(highest(alone, min(SHORTLIST, int(np.count_nonzero(alone)))), np.int64))
        return found

    def _best(
        self, values: np.ndarray, sides: np.ndarray, panel: np.ndarray, rivals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """The panel's columns that separate the pair, the best gene to add, and whether its gain is significant."""
        kept = panel[most_telling(values[:, panel], sides, min(MOST_OF_THE_PANEL, len(sides) // 4))]
        # Partial correlation with the type, given the panel, with both types weighing the same.
        signs = _signs(sides, sides)
        root = np.sqrt(np.abs(signs))[:, None]
        basis = np.linalg.qr(root * np.column_stack([np.ones(len(sides)), values[:, kept]]))[0]
        rest = root * np.column_stack([sides, values[:, rivals]])
        rest -= basis @ (basis.T @ rest)
        rest /= np.linalg.norm(rest, axis=0) + 1e-6
        squares, cells = (rest[:, 0] @ rest[:, 1:]) ** 2, 4 / np.square(signs).sum() - len(kept)
        beyond_chance = cells * squares.max(initial=0) > 2 * np.log(max(2, self.allowed.sum()))
        return kept, rivals[highest(squares, 1)], bool(beyond_chance)


def _signs(sides: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Weights that give the second side's mean less the first's, over the cells `among`."""
    return np.array([-1, 1])[sides] / np.bincount(among, minlength=2).clip(1)[sides]
