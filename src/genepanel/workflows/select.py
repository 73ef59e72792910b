"""Choose a panel, and say how good and how stable it is."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from genepanel.compute import computing
from genepanel.errors import GenepanelError
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import SelectOptions
from genepanel.readers.gene_list import GeneList
from genepanel.readers.load import Data
from genepanel.report.results import Selection
from genepanel.run.schema import SelectReport
from genepanel.runners import SERIAL, Runner, connect
from genepanel.workflows.brief import Brief
from genepanel.workflows.cautions import score_warnings
from genepanel.workflows.describe import (
    describe_constraints,
    describe_genes,
    describe_stability,
    find_roles,
    panel_loads,
)
from genepanel.workflows.dossier import complete
from genepanel.workflows.methods import Method, configure
from genepanel.workflows.provenance import provenance, split_table
from genepanel.workflows.scoring import Scored, Scorer, baseline_panels, differences
from genepanel.workflows.trials import search


def run_select(
    data: Data,
    options: SelectOptions,
    report: bool = True,
    progress: Progress = no_progress,
    lists: Mapping[str, GeneList] | None = None,
) -> Selection:
    """Without `report` the panel is the same, but nothing is scored."""
    (method,) = configure([options.method], options)
    messages = Messages()
    with computing(options) as device, connect(options.scheduler, options.threads) as runner:
        progress("Reading", 0)
        brief = Brief.load(data, options, lists or {}, device, messages, runner, progress)
        return select_within(brief, data, method, options, report, messages, progress, runner)


def select_within(
    brief: Brief,
    data: Data,
    method: Method,
    options: SelectOptions,
    report: bool,
    messages: Messages,
    progress: Progress,
    runner: Runner = SERIAL,
    arrange: Callable[[list[int]], list[int]] = list,
) -> Selection:
    """`arrange` may put the panel in another order."""
    dataset = brief.dataset
    train, whole = brief.problems(options.k, method.label_weight)
    if not train.k and not len(train.included):
        raise GenepanelError(
            f"{dataset.reference.name} has none of the included genes, and --k leaves room for no other."
        )
    dataset.steps.append(f"{len(train.candidates):,} candidate genes")
    if options.labels and method.label_weight:
        messages.note(f"The labels guided the choice, with weight {method.label_weight:g}.")
    elif options.labels:
        messages.note("The labels did not guide the choice. They only add cell-type scores.")
    if len(train.included) and train.k and method.selector.included == "ignored":
        messages.note(f"{method.name} takes no account of included genes, so it may repeat what they tell.")
    outcome = search(method.selector, train, whole, options.trials, partial(progress, "Running trials"), runner)
    outcome = replace(outcome, panel=arrange(outcome.panel))
    for note in outcome.notes:
        messages.note(note)
    if report and not options.test_fraction:
        messages.note("With --test-fraction 0 there are no test cells, and so no test scores.")

    roles = find_roles(brief, outcome)
    candidates = len(train.candidates) + len(train.included)
    figures = SelectReport(
        **provenance(data, dataset, options, brief.device, messages),
        name=method.name,
        panel=[*dataset.genes.names[outcome.panel], *brief.constraints.unscored],
        stability=describe_stability(brief, outcome, roles, method.selector.resamples, candidates),
        constraints=describe_constraints(brief, outcome.panel),
        lists={name: list(listed.genes) for name, listed in brief.lists.items()},
    )
    selection = Selection(figures, split_table(dataset))
    if report:
        progress("Finding backups", 0)
        figures.genes, figures.loads = describe_genes(brief, whole, outcome, roles), panel_loads(brief, outcome.panel)
        scored = _add_scores(figures, brief, outcome.panel, progress) if options.test_fraction else None
        progress("Drawing", 0)
        complete(selection, brief.profiles, outcome.panel, scored, options, brief.device)
    return selection


def _add_scores(report: SelectReport, brief: Brief, panel: list[int], progress: Progress) -> Scored:
    dataset, messages = brief.dataset, Messages()
    # The baselines fill the same free slots from the same allowed genes.
    included, allowed = brief.constraints.included, brief.constraints.allowed
    if len(included) == len(panel):
        included, allowed = [], np.ones_like(allowed)
    baselines = baseline_panels(dataset, len(panel) - len(included), brief.options.seed, allowed)
    scorer = Scorer(dataset, brief.options, brief.device, messages)
    ours, *others = scorer.score(
        [(report.name, panel), *((n, included + genes) for n, genes in baselines.items())], progress
    )
    scorer.add_curves([ours, *others], progress)
    for name in ("imputation", "classification", "structure", "assayed", "curve"):
        setattr(report, name, getattr(ours.scores, name))
    report.baselines = [baseline.scores for baseline in others]
    report.differences = differences((ours, baseline) for baseline in others)
    report.warnings += messages.warnings + score_warnings([report], report.differences, dataset)
    return ours
