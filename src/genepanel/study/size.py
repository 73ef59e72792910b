"""How many genes to recommend, from the curve of the score against the size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression, least_squares
from scipy.special import expit

from genepanel.data.folds import DEFAULT_FOLDS, assign_folds
from genepanel.data.split import preprocess
from genepanel.errors import GenepanelError, counted
from genepanel.messages import Messages
from genepanel.run.schema import CurvePoint, SizeAdvice
from genepanel.run.scores import size_curve
from genepanel.scoring.fold_scores import longest_curve
from genepanel.scoring.scorer import PanelKey, Scorer
from genepanel.scoring.table import ScoreTable
from genepanel.scoring.thinned import Thinned
from genepanel.selection.genes_to_add import extend
from genepanel.selection.space import SearchSpace
from genepanel.study.study import Job, Study

STEEPNESS = 1.15  # of the Hill curve. Fitting it too makes the advice vary by half between seeds.
WORTH_DOUBLING, MOST_MEASURED_GAIN = 0.014, 0.025  # on the Hill curve, and on the points themselves
LEAST_ROOM = 0.002


def recommend_k(curve: Sequence[CurvePoint], space: SearchSpace) -> int | None:
    """The smallest panel that meets the constraints and gains little from doubling its size."""
    given = len(space.constraints.forced)
    if not (points := [point for point in curve if point.k >= given]):
        return None
    sizes, scores = _rising(points, given)
    added = np.arange(1, max(1, sizes[-1]) + 1)
    hill = _hill_curve(sizes, np.array([point.size_score for point in points]), np.r_[added, 2 * added])
    measured = np.interp(np.log1p(np.r_[added, 2 * added]), np.log1p(sizes), scores)
    fitted_gain, measured_gain = (np.subtract(*np.split(own, 2)[::-1]) for own in (hill, measured))
    room = scores[-1] - measured[: len(added)] >= LEAST_ROOM  # a curve can reach its top faster than the Hill curve
    worth_more = ((fitted_gain >= WORTH_DOUBLING) & room) | (measured_gain >= MOST_MEASURED_GAIN)
    size = int(added[worth_more].max(initial=0)) + 1
    if labels := space.split.train.labels:  # a type that is known only by what it lacks would not be found in tissue
        targets = space.split.train.design.targets
        size = max(size, int(np.count_nonzero(labels.sizes() if targets is None else targets)) - given)
    return _nearest_allowed(min(size, int(added[-1])), given + len(space.constraints.unscored), space)


def size_advice(curve: Sequence[CurvePoint], space: SearchSpace, k: int) -> SizeAdvice:
    """Half and twice refer to the genes that are chosen, beside any that must be included."""
    given, unscored = len(space.constraints.forced), len(space.constraints.unscored)
    sizes, scores = _rising([point for point in curve if point.k >= given], given)
    added = [(k - given - unscored) * factor // 2 for factor in (1, 2, 4)]
    read = np.interp(np.log1p(added), np.log1p(sizes), scores)
    return SizeAdvice(
        score=curve[0].size_score_name,
        scores={
            given + unscored + size: score
            for size, score in zip(added, read, strict=True)
            if sizes[0] <= size <= sizes[-1]
        },
    )


def with_automatic_size(study: Study, job: Job) -> Study:
    """With the k of a curve that is measured before the search, in folds of the cells that the panel may see."""
    whole, options = study.whole, study.whole.options
    sample = study.sample[~whole.split.held_out]
    strata = sample.design.states.codes if sample.design.states else np.zeros(len(sample), int)
    donors = sample.donors if sample.donors and np.count_nonzero(sample.donors.sizes()) > 1 else None
    folds, thinned = (
        assign_folds(DEFAULT_FOLDS, strata, donors, options.seed),
        Thinned(sample.raw, options.detection, options.seed),
    )
    assert folds is not None
    given = len(whole.constraints.included)
    key, outcomes = PanelKey("auto", "panel", given + 1), []
    for fold in range(folds.count):
        job.progress("Choosing the panel size", fold / folds.count)
        split = preprocess(sample, folds.cells(fold), options, Messages())
        space = SearchSpace.of(split, options, study.lists, Messages(), False, study.pilot, whole.constraints.sites)
        ranking = [*whole.constraints.included, *extend(space, whole.constraints.included, longest_curve(space))]
        if len(ranking) > given:
            scorer = Scorer(split, fold, thinned, "fast", space.device, space.constraints.stock)
            outcomes += scorer.score(key, ranking[: key.k], ranking[key.k :], structure=False, given=given)
    curve = size_curve(ScoreTable(outcomes, sample, options.seed), key) if outcomes else []
    k = recommend_k(curve, whole) or max(1, given + len(whole.constraints.unscored))
    job.messages.note(f"--k auto chose {counted(k, 'gene')}, where the score on reference cells levels off.")
    sized = SearchSpace.of(
        whole.split,
        options.model_copy(update={"k": k}),
        study.lists,
        job.messages,
        True,
        study.pilot,
        whole.constraints.sites,
    )
    return replace(study, whole=sized, automatic_k=k)


def _rising(points: Sequence[CurvePoint], given: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of added genes, and the nearest scores that never fall. The report draws the same."""
    return np.array([point.k - given for point in points]), isotonic_regression([p.size_score for p in points]).x


def _hill_curve(sizes: np.ndarray, scores: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Smooth the curve, because one rare type can move a single point more than a doubling does."""

    def hill(shape: np.ndarray, genes: np.ndarray) -> np.ndarray:
        top, rise, log_midpoint = shape
        return top - rise * expit(STEEPNESS * (log_midpoint - np.log(genes + 1e-9)))

    bounds = ([-1, 0, -2], [1.5, 2, np.log(sizes[-1] + 1) + 1])
    return hill(least_squares(lambda shape: hill(shape, sizes) - scores, [0.8, 0.8, 0.5], bounds=bounds).x, at)


def _nearest_allowed(added: int, given: int, space: SearchSpace) -> int:
    if space.is_limited:
        sizes = {max(1, round(added * 1.25**step)) for step in range(-20, 8)}
        for size in sorted(sizes, key=lambda size: abs(np.log(size / added))):
            with suppress(GenepanelError):
                space.problem(given + size, float(space.split.train.design.states is not None))
                return given + size
    return given + added
