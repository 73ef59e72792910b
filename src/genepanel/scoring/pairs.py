"""The pairs of types that a panel confuses most, and the gene that would do most for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genepanel.assay.platform import Assay
from genepanel.data.folds import Folds
from genepanel.data.split import Split
from genepanel.limits import MOST_GROUPS
from genepanel.models.discriminant import Discriminant, most_telling
from genepanel.readers.columns import Groups
from genepanel.scoring.bootstrap import interval
from genepanel.scoring.table import ScoreTable, Typed
from genepanel.seeds import derive_seed

MOST_PAIRS, CELLS_OF_A_TYPE, FEWEST_CELLS = 8, 600, 5
MOST_OF_THE_PANEL, SHORTLIST = 40, 100
LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Confused:
    types: tuple[int, int]
    cells: tuple[int, int]
    mistaken: tuple[int, int]
    """How many of each were taken for the other."""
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
    """The surest confusions first, so that a type of three cells does not lead."""
    truth, types = labels.codes[typed.rows], len(labels.names)
    counts = np.mean([np.bincount(truth * types + guess, minlength=types**2) for guess in typed.predicted], 0)
    counts, sizes = counts.reshape(types, types).round().astype(int), labels[typed.rows].sizes()
    sure = (counts - np.sqrt(counts) / 2) / sizes.clip(1)[:, None]
    sure = np.triu(sure + sure.T, 1) * np.outer(sizes > 0, sizes > 0)
    sure *= True if targets is None else targets | targets[:, None]
    found = []
    for place in np.argsort(-sure, axis=None, kind="stable")[: min(MOST_PAIRS, np.count_nonzero(sure))]:
        first, second = divmod(int(place), types)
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
    """Each fold chooses a gene without its own cells, to add to its own panel. The gene that is named saw them all."""

    whole: Split
    folds: Folds
    panel: list[int]
    fold_panels: Sequence[list[int]]
    allowed: np.ndarray
    assay: Assay
    table: ScoreTable

    def find(self, pair: tuple[int, int]) -> Remedy | None:
        """None if there are too few cells to say."""
        labels, seed = self.whole.sample.labels, derive_seed(self.whole.seed, "pairs", pair[0] * MOST_GROUPS + pair[1])
        assert labels is not None
        sides = np.select([labels.codes == code for code in pair], [0, 1], -1)
        rows = Groups(["", ""], sides).at_most(CELLS_OF_A_TYPE, seed)
        values, sides, folds = self._values(rows, seed), sides[rows], self.folds.codes[rows]
        wrong, scored = np.zeros((2, len(rows))), np.zeros(len(rows), bool)
        for fold, panel in enumerate(self.fold_panels):
            test = folds == fold
            if test.any() and np.bincount(sides[~test], minlength=2).min() >= FEWEST_CELLS:
                known, gene, _ = self._best(values[~test], sides[~test], panel)
                for errors, genes in zip(wrong, (known, [*known, gene]), strict=True):
                    dense = values[:, genes].toarray()
                    errors[test] = Discriminant.fit(dense[~test], sides[~test])(dense[test]) != sides[test]
                scored |= test
        if np.bincount(sides[scored], minlength=2).min() < FEWEST_CELLS:
            return None
        seen = ~self.whole.held_out[rows]
        _, gene, beyond_chance = self._best(values[seen], sides[seen], self.panel)
        balance, ones = 1 / np.bincount(sides[scored])[sides[scored]], np.ones(scored.sum())
        balance /= self.whole.sample.weights[rows[scored]]
        before, after = (
            self.table.bootstrap.ratio(rows[scored], balance * own[scored], balance * ones) for own in wrong
        )
        helps = beyond_chance and before[0] - after[0] >= LEAST_GAIN
        return Remedy(gene if helps else None, float(before[0]), float(before[0] - after[0]), interval(before - after))

    def _values(self, rows: np.ndarray, seed: int) -> sparse.csr_matrix:
        """As assayed, for counts."""
        cells = self.whole.cells
        return (
            self.assay.thin(cells.counts.stored[rows], seed).log1p() if cells.counts else cells.normalised.stored[rows]
        )

    def _best(self, values: sparse.csr_matrix, sides: np.ndarray, panel: list[int]) -> tuple[list[int], int, bool]:
        """The panel's genes that bear on the pair, the gene that adds most, and whether that is beyond chance."""
        signs = np.where(sides, 1 / sides.sum(), -1 / (len(sides) - sides.sum()))
        spreads = values.power(2).mean(0).A1 - values.mean(0).A1 ** 2
        alone = np.where(self.allowed, (values.T @ signs) ** 2 / (spreads + 1e-3), -1)
        alone[panel] = -1
        rivals = np.argsort(-alone, kind="stable")[:SHORTLIST]
        inputs = values[:, panel].toarray()
        kept = most_telling(inputs, sides, min(MOST_OF_THE_PANEL, len(sides) // 4))
        # Partial correlation with the type, given the panel, with both types weighing the same.
        root = np.sqrt(np.abs(signs))[:, None]
        basis = np.linalg.qr(root * np.column_stack([np.ones(len(sides)), inputs[:, kept]]))[0]
        rest = root * np.column_stack([sides, values[:, rivals].toarray()])
        rest -= basis @ (basis.T @ rest)
        rest /= np.linalg.norm(rest, axis=0) + 1e-6
        squares = np.where(alone[rivals] > 0, (rest[:, 0] @ rest[:, 1:]) ** 2, 0)
        cells = 4 / np.square(signs).sum() - len(kept)
        beyond_chance = cells * squares.max() > 2 * np.log(max(2, self.allowed.sum()))
        return [panel[place] for place in kept], int(rivals[squares.argmax()]), bool(beyond_chance)
