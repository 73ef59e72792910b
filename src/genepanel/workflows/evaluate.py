"""Score any panels, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import torch

from genepanel.compute import computing
from genepanel.data.dataset import Dataset, prepare
from genepanel.errors import GenepanelError, UsageError
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import EvaluateOptions, SearchOptions, validated
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex
from genepanel.readers.load import Data, as_sources, load_reference
from genepanel.readers.table import STDIN
from genepanel.report.results import Evaluation
from genepanel.report.stored_run import StoredRun, is_run_folder, read_run
from genepanel.run.schema import EvaluateReport
from genepanel.workflows.brief import Brief
from genepanel.workflows.cautions import score_warnings
from genepanel.workflows.describe import describe_genes, find_roles, panel_loads
from genepanel.workflows.dossier import complete
from genepanel.workflows.provenance import provenance, split_table
from genepanel.workflows.replay import locate_data, replay_dataset, replay_options
from genepanel.workflows.scoring import Scored, Scorer, baseline_panels, differences
from genepanel.workflows.trials import Outcome

MOST_CURVES = 5  # more would not be legible


def run_evaluate(
    source: Data,
    panels: Sequence[GeneList],
    given: Mapping[str, Any],
    moved_data: "Data | None" = None,
    ignore_missing: bool = False,
    in_full: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """`source` is the data or a run folder. `given` holds only the data options that the user set.

    `in_full` adds all that a run folder holds, for the first panel.
    """
    first, *rest = as_sources(source)
    run = read_run(first) if isinstance(first, Path) and not rest and is_run_folder(first) else None
    if isinstance(first, Path) and first != STDIN and not first.exists():
        raise GenepanelError(f"{first} does not exist. Check the path.")
    if run is None and not panels:
        raise UsageError("evaluate needs --panel, or a run folder in place of the data.")
    if run is None and moved_data is not None:
        raise UsageError("--data says where the data of a run folder is now, but no run folder was given.")
    options = replay_options(EvaluateOptions, run, given) if run else validated(EvaluateOptions, given)
    if not options.test_fraction:
        raise GenepanelError(
            "with --test-fraction 0 there are no test cells to score. "
            + (f"Evaluate other data with --panel {run.folder}." if run else "Raise it.")
        )
    data = locate_data(run, moved_data) if run else source
    messages = Messages()
    with computing(options) as device:
        progress("Reading", 0)
        if run:
            dataset = replay_dataset(run, data, options, messages)
        else:
            dataset = prepare(load_reference(data, options, messages), options, messages)
        index = GeneIndex(dataset.genes, dataset.reference.name, dataset.variances)
        chosen = [(str(run.folder), run.columns)] if run else []
        matches = [index.match(panel, ignore_missing, messages) for panel in panels]
        chosen += [(panel.name, match.columns) for panel, match in zip(panels, matches, strict=True)]
        if panels:
            messages.note(
                "A list that was not chosen by select with these options may have seen the test cells, "
                "which would flatter its scores."
            )
        progress("Reading", 1)
        sizes = sorted({len(columns) for _, columns in chosen})
        baselines = [item for k in sizes for item in baseline_panels(dataset, k, options.seed).items()]
        scorer = Scorer(dataset, options, device, messages)
        scored = scorer.score(chosen + baselines, progress)
        ours, others = scored[: len(chosen)], scored[len(chosen) :]
        scorer.add_curves([*ours[:MOST_CURVES], *others[-2:]], progress)
        pairs = [*combinations(ours, 2), *((a, b) for a in ours for b in others if len(a.columns) == len(b.columns))]
        report = EvaluateReport(
            **provenance(data, dataset, options, device, messages),
            panels=[panel.scores for panel in ours],
            baselines=[panel.scores for panel in others],
            differences=differences(pairs),
        )
        report.warnings += score_warnings(report.panels, report.differences, dataset)
        evaluation = Evaluation(report, split_table(dataset))
        if in_full:
            progress("Drawing", 0)
            unscored = [gene.gene for gene in run.report.genes if gene.column is None] if run else matches[0].missing
            _describe_first(evaluation, dataset, ours[0], unscored, run, options, device)
    return evaluation


def _describe_first(
    evaluation: Evaluation,
    dataset: Dataset,
    first: Scored,
    unscored: list[str],
    run: StoredRun | None,
    options: EvaluateOptions,
    device: torch.device,
) -> None:
    """An earlier run's constraints stay with its panel, so that its backups and any replacement still meet them."""
    report, panel = evaluation.report, first.columns
    if run:
        report.options, report.lists = run.report.options | report.options, run.report.lists
    searched = validated(
        SearchOptions, {name: report.options[name] for name in SearchOptions.model_fields if name in report.options}
    )
    lists = {name: GeneList(name, genes) for name, genes in report.lists.items()}
    brief = Brief.of(dataset, searched, lists, device, Messages())
    brief = replace(brief, constraints=replace(brief.constraints, included=[], unscored=unscored))
    pool = replace(brief, options=searched.model_copy(update={"budget": None, "min_markers": 0}))
    whole, outcome = pool.problems(len(unscored), float(options.labels is not None))[1], Outcome(panel, [], [], [])
    report.genes = describe_genes(brief, whole, outcome, find_roles(brief, outcome))
    report.loads = panel_loads(brief, panel)
    complete(evaluation, brief.profiles, panel, first, options, device)
    if len(report.panels) > 1:
        report.notes.append(
            f"The tables, the pictures and the saved model are for the first panel, {first.scores.name}."
        )
