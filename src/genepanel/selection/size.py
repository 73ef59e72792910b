"""How many genes to recommend. It is judged within the cells that the delivered panel may see, whatever --k is."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit

from genepanel.assay.thinning import thin_genes
from genepanel.data.design import Design
from genepanel.data.folds import assign_folds
from genepanel.data.groups import Groups
from genepanel.data.split import Cells
from genepanel.errors import GenepanelError
from genepanel.models.discriminant import Discriminant, most_telling
from genepanel.seeds import derive_seed
from genepanel.selection.genes_to_add import extend
from genepanel.selection.space import SearchSpace

SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300)
FOLDS, GENES_PER_CELL = 3, 0.3
WORTH_DOUBLING = 0.015
CELLS, FEWEST_OF_A_TYPE, MOST_GIVEN, COMPONENTS = 4000, 100, 200, 15


def recommend_k(space: SearchSpace) -> int:
    """The fewest genes that twice as many would hardly beat, and that the constraints allow."""
    cells, constraints = space.split.train, space.constraints
    given = len(constraints.included) + len(constraints.unscored)
    groups = cells.design.states or (space.profiles.groups if cells.single_cell else None)
    groups = groups if groups and np.count_nonzero(groups.sizes()) > 1 else None
    most = min(max(1, GENES_PER_CELL * len(cells)), space.pool_size(0) - len(constraints.included))
    if not (sizes := [size for size in SIZES if size <= most]):
        return max(1, given)
    first = _levelling_off(np.array(sizes), _cross_validate(space, groups, sizes))
    if cells.labels:  # a type that is known only by what it lacks would not be found in tissue
        first = max(first, min(int(np.searchsorted(sizes, _types(cells.design) - given)), len(sizes) - 1))
    if space.options.budget is not None or space.options.min_markers:
        for size in sizes[first:] + sizes[:first][::-1]:
            with suppress(GenepanelError):
                return given + space.problem(given + size, float(cells.design.states is not None)).k
    return given + sizes[first]


def _types(design: Design) -> int:
    assert design.labels is not None
    return int(np.count_nonzero(design.labels.sizes() if design.targets is None else design.targets))


def _levelling_off(sizes: np.ndarray, scores: np.ndarray) -> int:
    """By a Hill curve through the scores, since one rare type moves each by more than a doubling does."""

    def hill(shape: np.ndarray, genes: np.ndarray) -> np.ndarray:
        start, rise, midpoint, steepness = shape
        return start + rise * expit(steepness * (np.log(genes) - midpoint))

    bounds = ([-1, 0, -2, 0.5], [1, 2, np.log(sizes[-1]) + 1, 6])
    shape = least_squares(lambda shape: hill(shape, sizes) - scores, [0, 0.5, 0.5, 1], bounds=bounds).x
    rising = np.flatnonzero(hill(shape, 2 * sizes) - hill(shape, sizes) >= WORTH_DOUBLING)
    return min(int(rising.max(initial=-1)) + 1, len(sizes) - 1)


def _cross_validate(space: SearchSpace, groups: Groups | None, sizes: list[int]) -> np.ndarray:
    """For each size, the mean recall of the groups, or without any the share of the leading components' variance."""
    train, included, seed = space.split.train, space.constraints.included, derive_seed(space.options.seed, "size")
    strata = groups or Groups([""], np.zeros(len(train), int))
    rows = np.sort(strata.at_most(max(FEWEST_OF_A_TYPE, CELLS // len(strata.names)), seed))
    cells, codes = train[rows], strata.codes[rows]
    donors = space.split.sample.donors and space.split.sample.donors[~space.split.held_out][rows]
    folds = assign_folds(FOLDS, codes, donors if donors and len(set(donors.codes)) >= FOLDS else None, seed)
    assert folds is not None
    targets = None if groups else train.components[rows, :COMPONENTS]
    outcomes = np.zeros((len(sizes), len(rows)))
    for test in map(folds.cells, range(folds.count)):
        order = extend(space, included, sizes[-1], cells[~test])
        base, added = np.split(_as_assayed(cells, [*included, *order], space, seed), [len(included)], 1)
        base = base[:, most_telling(base[~test], codes[~test], MOST_GIVEN)]
        for place, values in enumerate(np.hstack([base, added[:, :size]]) for size in sizes):
            if targets is None:
                outcomes[place, test] = Discriminant.fit(values[~test], codes[~test])(values[test])
            else:
                outcomes[place, test] = _squared_errors(values, targets, test)
    if targets is not None:
        return 1 - outcomes.sum(1) / np.square(targets).sum()
    return np.array([_mean_recall(cells.design, codes, own) for own in outcomes])


def _as_assayed(cells: Cells, genes: list[int], space: SearchSpace, seed: int) -> np.ndarray:
    if cells.counts is None:
        return cells.normalised.columns(genes)
    return np.log1p(thin_genes(cells.counts.columns(genes), genes, space.options.detection, seed))


def _mean_recall(design: Design, truth: np.ndarray, predicted: np.ndarray) -> float:
    """Of the types or targets, and beside that of any conditions. Codes are those of `design.states`."""
    conditions, predicted = len(design.conditions.names) if design.conditions else 1, predicted.astype(int)
    pairs = [] if design.conditions is None else [(truth % conditions, predicted % conditions)]
    if design.labels or not pairs:
        places = design.merged()[1] if design.labels else np.arange(truth.max() + 1)
        pairs.append((places[truth // conditions], places[predicted // conditions]))
    return float(np.mean([pd.Series(own == given).groupby(own).mean().mean() for own, given in pairs]))


def _squared_errors(values: np.ndarray, targets: np.ndarray, test: np.ndarray) -> np.ndarray:
    values = (values - values[~test].mean(0)) / values[~test].std(0).clip(1e-6)
    seen, ridge = values[~test].astype(float), 0.02 * len(values) * np.eye(values.shape[1])
    weights = np.linalg.solve(seen.T @ seen + ridge, seen.T @ targets[~test])
    return np.square(values[test] @ weights - targets[test]).sum(1)
