"""How many genes to recommend. It is judged within the cells that the delivered panel may see, whatever --k is."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import isotonic_regression

from genepanel.assay.platform import Assay
from genepanel.data.folds import DEFAULT_FOLDS, assign_folds
from genepanel.data.split import Cells
from genepanel.errors import GenepanelError
from genepanel.models.discriminant import Discriminant, most_telling
from genepanel.readers.columns import Groups
from genepanel.seeds import derive_seed
from genepanel.selection.extension import extend
from genepanel.selection.space import SearchSpace

SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300)
GENES_PER_CELL = 0.4
NEAR_BEST = {"types": 0.02, "variance": 0.05}
CELLS, FEWEST_OF_A_TYPE, MOST_GIVEN, COMPONENTS = 4000, 100, 200, 15

Scoring = Callable[[np.ndarray, np.ndarray], float]
"""From the values of some genes, and a fold for each row, to a cross-validated score."""


def recommend_k(space: SearchSpace) -> int:
    """The fewest genes that come near the best score of any size, and that the constraints allow."""
    cells, constraints, seed = space.split.train, space.constraints, derive_seed(space.options.seed, "size")
    given = len(constraints.included) + len(constraints.unscored)
    path = extend(space, constraints.included, min(SIZES[-1], max(1, int(GENES_PER_CELL * len(cells)))))
    if not (sizes := [size for size in SIZES if size <= len(path)]):
        return max(1, given)
    groups = cells.design.states or (space.profiles.groups if cells.single_cell else None)
    groups = groups if groups and np.count_nonzero(groups.sizes()) > 1 else None
    everyone = groups or Groups([""], np.zeros(len(cells), int))
    rows = np.sort(everyone.at_most(max(FEWEST_OF_A_TYPE, CELLS // len(everyone.names)), seed))
    donors = space.split.sample.donors and space.split.sample.donors[~space.split.held_out][rows]
    folds = assign_folds(
        DEFAULT_FOLDS, everyone.codes[rows], donors if donors and len(set(donors.codes)) > 2 else None, seed
    )
    assert folds is not None
    values = _as_assayed(cells[rows], [*constraints.included, *path], Assay(space.options.detection), seed)
    base, added = np.split(values, [len(constraints.included)], 1)
    base = base[:, most_telling(base, everyone.codes[rows], MOST_GIVEN)]
    score = _typing(cells[rows], groups[rows]) if groups else _explaining(cells.components[rows, :COMPONENTS])
    scores = isotonic_regression([score(np.hstack([base, added[:, :size]]), folds.codes) for size in sizes]).x
    first = int(np.argmax(scores >= scores[-1] - NEAR_BEST["types" if groups else "variance"]))
    if space.options.budget is not None or space.options.min_markers:
        for size in sizes[first:] + sizes[:first][::-1]:
            with suppress(GenepanelError):
                return given + space.problem(given + size, float(cells.design.states is not None)).k
    return given + sizes[first]


def _as_assayed(cells: Cells, genes: list[int], assay: Assay, seed: int) -> np.ndarray:
    if cells.counts is None:
        return cells.normalised.columns(genes)
    return np.log1p(assay.measure(cells.counts.columns(genes), genes, seed))


def _typing(cells: Cells, groups: Groups) -> Scoring:
    """The mean recall of types, of targets, or of each under each condition."""
    wanted, targets = groups.sizes() > 0, cells.design.targets
    if targets is not None and (own := targets.repeat(len(wanted) // len(targets)) & wanted).any():
        wanted = own

    def score(values: np.ndarray, folds: np.ndarray) -> float:
        right = np.zeros(len(values))
        for test in (folds == fold for fold in range(folds.max() + 1)):
            right[test] = Discriminant.fit(values[~test], groups.codes[~test])(values[test]) == groups.codes[test]
        return float((np.bincount(groups.codes, right, len(wanted)) / groups.sizes().clip(1))[wanted].mean())

    return score


def _explaining(targets: np.ndarray) -> Scoring:
    """The share of the leading components' variance that ridge regression recovers."""

    def score(values: np.ndarray, folds: np.ndarray) -> float:
        values, error = (values - values.mean(0)) / values.std(0).clip(1e-6), 0.0
        for test in (folds == fold for fold in range(folds.max() + 1)):
            seen, ridge = values[~test].astype(float), 0.02 * len(values) * np.eye(values.shape[1])
            weights = np.linalg.solve(seen.T @ seen + ridge, seen.T @ targets[~test])
            error += np.square(values[test] @ weights - targets[test]).sum()
        return float(1 - error / np.square(targets).sum())

    return score
