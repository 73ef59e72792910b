"""Choosing a panel, and measuring how good and how stable it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from genepanel.compute import limited_to
from genepanel.errors import GenepanelError
from genepanel.options import SelectOptions
from genepanel.report.cautions import score_warnings
from genepanel.run.plot_data import plot_data
from genepanel.run.run import Run
from genepanel.run.schema import PanelScores, SelectReport
from genepanel.run.scores import differences, panel_scores
from genepanel.run.seen_cells import split_table
from genepanel.runners import Threads, Tick
from genepanel.scoring.fold_scores import baselines_of
from genepanel.scoring.scorer import Outcome, PanelKey
from genepanel.selection.constraints import UNSTORED
from genepanel.selection.registry import Method
from genepanel.selection.trials import Choice
from genepanel.study.describe import (
    complete,
    describe_constraints,
    describe_limits,
    describe_stability,
    find_equivalence,
)
from genepanel.study.explanation import explain_named_genes
from genepanel.study.provenance import gene_ids, provenance
from genepanel.study.size import recommend_k, size_advice, with_automatic_size
from genepanel.study.study import Job, Study


@dataclass(frozen=True)
class _Trial:
    """The same search without one fold, and its scores on that fold."""

    panel: list[int]
    included: list[int]
    names: list[str]
    outcomes: list[Outcome]


def select_panel(
    study: Study, method: Method, job: Job, report: bool = True, arrange: Callable[[list[int]], list[int]] = list
) -> Run:
    """`arrange` may put the delivered panel in another order."""
    # The number of threads can change a sum, and the panel must be the same with and without trials.
    with limited_to(1 if study.fold_threads else None):
        if getattr(study.whole.options, "k", None) == "auto":
            study = with_automatic_size(study, job)
        return _select(study, method, job, report, arrange)


def _select(study: Study, method: Method, job: Job, report: bool, arrange: Callable[[list[int]], list[int]]) -> Run:
    whole, names, messages, options = study.whole, study.sample.genes.names, job.messages, study.whole.options
    assert isinstance(options, SelectOptions)
    key = PanelKey(method.name, "panel", options.largest_k - len(whole.constraints.unscored))

    choice = _deliver(study, method, options, job, report)
    choice = replace(choice, panel=arrange(choice.panel))
    trials: list[_Trial] = []
    if report:
        study, trials = _run_trials(study, method, options, key, choice, job)
    panel = choice.panel
    table = study.tabulate([outcome for trial in trials for outcome in trial.outcomes])
    scores = panel_scores(table, key, [], bool(options.in_situ)) if table else PanelScores(name=key.panel, panel=[])
    scores.panel = [*names[panel], *whole.constraints.unscored]
    scores.may_have_seen_cells, scores.unscored_because = study.may_have_seen_cells, study.unscored_because
    scores.by_siblings = table is not None and len(study.folds.searches) > 1
    if report and study.unscored_because:
        messages.warn(f"There is no held-out score: {study.unscored_because}.")
    elif report and not study.folds.count:
        scores.unscored_because = "--test-fraction 0 holds out no cells"
        messages.note("With --test-fraction 0 there are no test cells, and so no test scores.")

    repeats = choice.trials or [trial.panel for trial in trials]
    given = set(whole.constraints.included).intersection(*(trial.included for trial in trials))
    equivalence = find_equivalence(whole, panel, repeats)
    differ_in = "seed" + " and subsample of the data" * method.selector.resamples
    stability = describe_stability(
        whole, replace(choice, trials=repeats), given, equivalence, method.label_weight,
        differ_in if choice.trials else "the held-out fold",
    )  # fmt: skip
    figures = SelectReport(
        **provenance(study, options, table, [trial.names for trial in trials] if table else [], messages),
        **dict(scores),
        stability=stability,
        recommended_k=study.automatic_k,
        constraints=describe_constraints(whole, panel),
        lists={name: list(listed.genes) for name, listed in study.lists.items() if name not in UNSTORED},
        forced=[*names[whole.constraints.forced], *whole.constraints.unscored],
    )
    if table:
        baselines = baselines_of(whole, [len(panel)])
        figures.baselines = [panel_scores(table, other, names[genes]) for other, genes in baselines.items()]
        if start := _starting_point(study):
            figures.starting_point = panel_scores(table, start, names[whole.constraints.before])
        figures.differences = differences(table, ((key, other) for other in (start, *baselines) if other))
        figures.warnings += score_warnings([figures], figures)
        if size := recommend_k(figures.curve, whole):
            figures.recommended_k = study.automatic_k or size
            figures.size_advice = size_advice(figures.curve, whole, figures.recommended_k)
    run = Run(figures, split_table(study.sample, study.folds, panel), nomenclature=study.sample.genes.nomenclature)
    figures.gene_ids = gene_ids(study, [figures.panel, *figures.folds.panels])
    if report:
        job.progress("Describing the panel", 0)
        run.plot_data = plot_data(whole.profiles, study.sample, panel, len(whole.constraints.included))
        complete(run, whole, panel, method.label_weight, table, key, repeats, equivalence)
        figures.named_genes = explain_named_genes(whole, panel)
        if table:
            describe_limits(figures, study, panel, [trial.panel for trial in trials], table, key)
    return run


def _starting_point(study: Study) -> PanelKey | None:
    """What a revision or an add-on is compared with."""
    constraints = study.whole.constraints
    if constraints.before:
        return PanelKey("the panel before", "baseline", len(constraints.before))
    return PanelKey("the stock panel alone", "baseline", 0) if constraints.stock else None


def _deliver(study: Study, method: Method, options: SelectOptions, job: Job, report: bool) -> Choice:
    """The panel from all the cells that are not withheld."""
    trials = options.trials if report or not method.selector.refits else 1
    constraints, selector, messages = study.whole.constraints, method.selector, job.messages
    included, slots = constraints.included, constraints.free_slots(options.largest_k)
    if not slots and not included and not constraints.stock:
        raise GenepanelError(
            f"{study.sample.name} has none of the included genes, and --k leaves no room for other genes. Raise --k."
        )
    choice = study.choose(method, options.largest_k, None, trials, partial(job.progress, "Choosing genes"), job.runner)
    if options.condition and not (method.label_weight and selector.plans):
        messages.note("The condition was used only for scoring, not to select genes.")
    if options.labels and method.label_weight:
        messages.note(f"The labels guided gene selection, with weight {method.label_weight:g}.")
    elif options.labels:
        messages.note("The labels were used only for cell-type scores, not to select genes.")
    if (included or constraints.stock) and slots and selector.included == "ignored":
        messages.note(f"{method.name} ignores the included genes, so it may select genes that are redundant with them.")
    for note in choice.notes:
        messages.note(note)
    return choice


def _run_trials(
    study: Study, method: Method, options: SelectOptions, key: PanelKey, delivered: Choice, job: Job
) -> tuple[Study, list[_Trial]]:
    """Also gives the study without any fold in which the search had no answer."""
    folds = list(range(study.folds.count))
    shared = study, method, options.largest_k, key, delivered.panel
    runner = Threads(study.fold_threads) if study.fold_threads and study.fold_threads > 1 else job.runner
    results = dict(runner.map(_run_trial, shared, folds, partial(job.progress, "Running trials")))
    trials = {fold: trial for fold in folds if isinstance(trial := results[fold], _Trial)}
    if failures := [f"{results[fold]}".rstrip(".") for fold in folds if fold not in trials]:
        if not trials:
            return replace(study.only([]), unscored_because=f"with one fold held out, {failures[0]}"), []
        job.messages.warn(
            f"{len(failures)} of {len(folds)} folds were not scored. With one of them held out, {failures[0]}."
        )
        for number, trial in enumerate(trials.values()):
            trial.outcomes[:] = [replace(outcome, fold=number) for outcome in trial.outcomes]
    elif not delivered.trials and 1 < options.trials != len(folds):
        job.messages.note(
            f"There are {len(folds)} folds. The number is limited by the donors, the cells or an earlier run."
        )
    return study.only(list(trials)), list(trials.values())


def _run_trial(shared: tuple[Study, Method, int, PanelKey, list[int]], fold: int, tick: Tick) -> _Trial | str:
    """The trial, or why there is none."""
    study, method, k, key, panel = shared
    study = replace(study)  # with a fold of its own in memory, which is freed when it is done
    try:
        space = study.space(fold)
        if study.folds.search_for(fold) is not None:
            panel = study.choose(method, k, fold, 1, lambda share: tick(share / 2)).panel
    except GenepanelError as error:
        return str(error)
    starts = {start: space.constraints.before} if (start := _starting_point(study)) else {}
    outcomes = [] if study.unscored_because else study.score(fold, {key: panel} | starts, [key.k], sized=True)
    names = [*study.sample.genes.names[panel], *space.constraints.unscored]
    return _Trial(panel, space.constraints.included, names, outcomes)
