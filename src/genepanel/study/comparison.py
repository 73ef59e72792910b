"""Running several methods at several sizes, on the same folds."""

import hashlib
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from genepanel import __version__
from genepanel.errors import GenepanelError, UsageError
from genepanel.messages import Messages, Progress
from genepanel.options import LIST_OPTIONS, CompareOptions, ConstraintOptions, EvaluateOptions
from genepanel.output.work_folder import WorkFolder
from genepanel.papers.experiments import run_experiments
from genepanel.run.nomenclature import annotation_text
from genepanel.run.run import Comparison
from genepanel.run.schema import CompareReport, MethodResult
from genepanel.run.scores import panel_scores
from genepanel.runners import Runner, Tick
from genepanel.scoring.scorer import Outcome, PanelKey
from genepanel.scoring.table import POOLED, ScoreTable
from genepanel.seeds import derive_seed
from genepanel.selection.registry import METHODS, Method, configure, selector_class
from genepanel.selection.space import SearchSpace
from genepanel.selection.stability import pairwise_agreement, selection_frequency
from genepanel.selection.trials import Choice
from genepanel.study.provenance import provenance
from genepanel.study.study import Job, Study


@dataclass(frozen=True)
class _Fit:
    """One method at one size."""

    key: PanelKey
    delivered: Choice
    by_fold: Sequence[list[int]] = ()
    seconds: float | None = None
    error: str | None = None


def compare_methods(
    study: Study, methods: Sequence[Method], options: CompareOptions, job: Job, work_folder: Path | None
) -> Comparison:
    """Finished searches are kept in `work_folder`, so that an interrupted call can resume."""
    _check(study, options)
    if guided := [method.name for method in methods if method.label_weight]:
        job.messages.note(f"The labels guided only these methods: {', '.join(guided)}.")
    work = WorkFolder(work_folder, _context(study))
    fits = list(_fit_all(study, methods, options, work, job.runner, partial(job.progress, "Running methods")))
    return _score_all(study, fits, options, work, job.messages, job.progress)


def methods_to_compare(options: CompareOptions, lists: Collection[str]) -> list[Method]:
    names = options.method
    if "all" in names:
        names = [name for name in METHODS if options.labels or selector_class(name).labels != "required"]
    methods = configure(names, options, lists)
    if "elimination" in options.experiment:
        eliminating = [method for method in methods if hasattr(method.selector, "eliminate")]
        if not eliminating:
            raise UsageError("--experiment elimination needs bernoulli-rae or gaussian-rae in --method.")
        methods += [
            replace(m, name=f"{m.name} (one ranking)", selector=m.selector.model_copy(update={"eliminate": False}))
            for m in eliminating
        ]
    return methods


def _check(study: Study, options: CompareOptions) -> None:
    """Raise any error that would make every method fail."""
    whole = study.whole
    if study.unscored_because:
        raise GenepanelError(f"no method can be scored: {study.unscored_because}.")
    if whole.constraints.free_slots(min(options.k)) < 1:
        raise GenepanelError(
            f"--include fills all of --k {min(options.k)}, so the methods have no genes to select. Raise --k."
        )
    for k in sorted(options.k, reverse=True):
        whole.check_support(whole.problem(k, 0), k, study.folds.search_share)


def _context(study: Study) -> object:
    """Everything that a stored result depends on. Files are identified by content, so edits are detected."""
    names = {*EvaluateOptions.model_fields, *ConstraintOptions.model_fields} - {
        "metadata",
        "annotation",
        "threads",
        *LIST_OPTIONS,
    }
    shared = study.whole.options.model_dump(mode="json", include=names | {"trials", "max_candidates"})
    lists = [{option: list(one.genes) for option, one in own.items()} for own in (study.lists, *study.fold_lists)]
    if nomenclature := study.sample.genes.nomenclature:
        shared["annotation"] = hashlib.sha256(annotation_text(nomenclature).encode()).hexdigest()
    return [__version__, study.whole.device.type, shared, lists, study.source.fingerprint, study.folds.codes.tolist()]


def _fit_all(
    study: Study, methods: Sequence[Method], options: CompareOptions, work: WorkFolder, runner: Runner, tick: Tick
) -> Iterator[_Fit]:
    sizes, folds = sorted(options.k), study.folds.searches

    def key(method: Method, k: int, fold: int | None) -> object:
        return [method.name, method.selector.model_dump(mode="json"), method.label_weight, k, fold]

    # A ranked method runs once, at the largest size.
    searches = [(m, k, fold) for fold in folds for m in methods for k in (sizes[-1:] if m.selector.nested else sizes)]
    missing, errors = [search for search in searches if work.get(key(*search)) is None], {}
    for position, piece in runner.map(_search, study, missing, tick):
        method, k, fold = missing[position]
        if isinstance(piece, str):
            errors[method.name, k] = piece
        else:
            work.put(key(method, k, fold), piece)

    for method, k in ((method, k) for method in methods for k in sizes):
        largest, name = sizes[-1] if method.selector.nested else k, PanelKey(method.name, "panel", k)
        if error := errors.get((method.name, largest)):
            yield _Fit(name, Choice([]), error=error)
            continue
        pieces, cut = [work.get(key(method, largest, fold)) for fold in folds], slice(k - largest or None)
        choices = {search: Choice(**piece["choice"]) for search, piece in zip(folds, pieces, strict=True)}
        by_fold = [choices[study.folds.search_for(fold)].panel[cut] for fold in range(study.folds.count)]
        delivered = choices[None]
        trials = [trial[cut] for trial in delivered.trials]
        seconds = sum(piece["seconds"] for piece in pieces)
        yield _Fit(name, replace(delivered, panel=delivered.panel[cut], trials=trials), by_fold, seconds)


def _search(study: Study, item: tuple[Method, int, int | None], tick: Tick) -> dict[str, Any] | str:
    """The finished piece, or what went wrong. Without a fold, it is the delivered panel."""
    method, k, fold = item
    start = time.perf_counter()
    try:
        choice = study.choose(method, k, fold, study.whole.options.trials, tick)
    except Exception as error:  # one method's failure must not stop the others
        return f"{type(error).__name__}: {error}"
    return {"choice": asdict(choice), "seconds": time.perf_counter() - start}


def _random_panels(space: SearchSpace, options: CompareOptions) -> dict[PanelKey, list[int]]:
    """Baselines fill the same slots as the methods, from the same candidates."""
    pool, constraints = space.problem(max(options.k), 0).candidates, space.constraints
    random = np.random.default_rng(derive_seed(options.seed, "random panels"))
    draws = [
        pool[random.random(len(constraints.allowed))[pool].argsort()].tolist() for _ in range(options.random_panels)
    ]
    return {
        PanelKey(f"random {number}", "baseline", k): constraints.included + draw[: constraints.free_slots(k)]
        for k in sorted(options.k)
        for number, draw in enumerate(draws, 1)
    }


def _trial_panels(fit: _Fit) -> dict[PanelKey, list[int]]:
    trials = enumerate(fit.delivered.trials, 1)
    return {fit.key._replace(panel=f"{fit.key.panel}, trial {number}"): trial for number, trial in trials}


def _score_all(
    study: Study,
    fits: Sequence[_Fit],
    options: CompareOptions,
    work: WorkFolder,
    messages: Messages,
    progress: Progress,
) -> Comparison:
    for fit in (fit for fit in fits if fit.error):
        messages.warn(f"{fit.key.panel} failed at k = {fit.key.k}: {fit.error}")
    if not (finished := [fit for fit in fits if not fit.error]):
        raise GenepanelError(f"every method failed. {messages.warnings[-1]}")
    outcomes: list[Outcome] = []
    for done, fold in enumerate(reversed(range(study.folds.count))):  # the first is then at hand for the experiments
        space = study.space(fold)
        panels = {fit.key: fit.by_fold[fold] for fit in finished} | _random_panels(space, options)
        for fit in finished if "spread" in options.experiment else []:
            panels |= _trial_panels(fit)
        scorer = study.scorer(fold)
        for place, (key, panel) in enumerate(panels.items()):
            progress("Scoring", (done + place / len(panels)) / study.folds.count)
            outcomes += scorer.score(key, panel, structure=False)
    table, names = ScoreTable(outcomes, study.sample, options.seed), study.sample.genes.names
    chosen = {(fit.key.panel, fit.key.k): fit.by_fold[0] for fit in finished}
    experiments = run_experiments(study.space(0).split, chosen, options, study.whole.device, work, progress)
    if work.resumed:
        messages.note(f"Resumed: {work.resumed} finished tasks were found in {work.path}.")
    candidates = study.whole.pool_size(0)
    report = CompareReport(
        **provenance(study, options, table, [], messages),
        results=[_result(fit, study, table, candidates, "spread" in options.experiment) for fit in fits],
        random_panels=[
            MethodResult.model_validate(dict(panel_scores(table, key, names[panel]), name="random", k=key.k))
            for key, panel in _random_panels(study.whole, options).items()
        ],
        experiments=experiments,
    )
    return Comparison(report, table.frame)


def _result(fit: _Fit, study: Study, table: ScoreTable, candidates: int, with_spread: bool) -> MethodResult:
    if fit.error:
        return MethodResult(name=fit.key.panel, k=fit.key.k, panel=[], error=fit.error)
    names, trials = study.sample.genes.names, fit.delivered.trials or list(fit.by_fold)
    pairs, losses = pairwise_agreement(trials, candidates), []
    if with_spread and fit.delivered.trials:
        losses = [table.draws[key, "reference", "loss"][0] for key in _trial_panels(fit)]
    elif with_spread:
        rows = table.of(fit.key, "reference")
        losses = rows.loc[(rows["metric"] == "loss") & (rows["fold"] != POOLED), "value"].tolist()
    scores = panel_scores(table, fit.key, names[fit.delivered.panel])
    scores.may_have_seen_cells = study.may_have_seen_cells
    scores.by_siblings = len(study.folds.searches) > 1
    return MethodResult(
        **dict(scores),
        k=fit.key.k,
        seconds=fit.seconds,
        jaccard=fmean(pair.jaccard for pair in pairs) if pairs else None,
        adjusted_rand=fmean(pair.adjusted_rand for pair in pairs) if pairs else None,
        frequency={names[gene]: share for gene, share in selection_frequency(trials).items()},
        trial_losses=losses,
        notes=fit.delivered.notes,
    )
