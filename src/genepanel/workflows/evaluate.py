"""Score any panels, side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from genepanel.compute import computing
from genepanel.errors import GenepanelError, UsageError
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.io.gene_list import GeneList, read_gene_list
from genepanel.io.gene_match import GeneIndex
from genepanel.io.load import Data, as_sources, load_reference
from genepanel.options import EvaluateOptions, validated
from genepanel.preprocess.dataset import prepare
from genepanel.report.results import Evaluation
from genepanel.report.run_folder import is_run_folder, read_run
from genepanel.report.schema import EvaluateReport
from genepanel.workflows.provenance import provenance
from genepanel.workflows.replay import locate_data, replay_dataset, replay_options
from genepanel.workflows.scoring import Scorer, baseline_panels


def read_panel(path: Path) -> GeneList:
    if path.is_dir():
        if not is_run_folder(path):
            raise GenepanelError(f"{path} is a folder, but not a run folder: it has no report.json.")
        return GeneList(str(path), read_run(path).report.panel)
    return read_gene_list(path)


def run_evaluate(
    source: Data,
    panels: Sequence[GeneList],
    given: Mapping[str, Any],
    moved_data: "Data | None" = None,
    ignore_missing: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """`source` is the data or a run folder. `given` holds only the data options that the user set."""
    first, *others = as_sources(source)
    run = read_run(first) if isinstance(first, Path) and not others and is_run_folder(first) else None
    if run is None and not panels:
        raise UsageError("evaluate needs --panel, or a run folder in place of the data.")
    if run is None and moved_data is not None:
        raise UsageError("--data says where the data of a run folder is now, but no run folder was given.")
    options = replay_options(run, given) if run else validated(EvaluateOptions, given)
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
        chosen = [(str(run.folder), [gene.column for gene in run.report.genes])] if run else []
        chosen += [(p.name, index.match(p, ignore_missing, messages).columns) for p in panels]
        if panels:
            messages.note(
                "A list that was not chosen by select with these options may have seen the test cells, "
                "which would flatter its scores."
            )
        progress("Reading", 1)
        sizes = sorted({len(columns) for _, columns in chosen})
        baselines = [item for k in sizes for item in baseline_panels(dataset, k, options.seed).items()]
        scored = Scorer(dataset, options, device, messages).score(chosen + baselines, progress)
    scores = [panel.scores for panel in scored]
    return Evaluation(
        EvaluateReport(
            **provenance(data, dataset, options, device, messages),
            panels=scores[: len(chosen)],
            baselines=scores[len(chosen) :],
        )
    )
