"""Score any panels, side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from genepanel.api.arguments import Genes, Input, PathLike, as_data, as_gene_list, check_one_stdin, warn
from genepanel.errors import GenepanelError, UsageError
from genepanel.messages import Progress, no_progress
from genepanel.options import EvaluateOptions, SearchOptions, validated
from genepanel.readers.table import STDIN
from genepanel.report.folders import check_run_folder, write_run
from genepanel.run.lists import RunList, panel_list, stored_lists
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.run import Run, is_run_folder, read_run
from genepanel.study.evaluation import _Evaluation, _keep_codebook
from genepanel.study.study import Study, start_job


def evaluate(
    data: "Input | Run",
    panels: "Genes | Mapping[str, Genes]" = (),
    *,
    ignore_missing: bool = False,
    reference: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Run:
    """Score one panel, or several by name, on held-out cells. `out` writes a run folder for the first.

    `data` may be a run, whose own panel then comes first. `reference` says where its data is, if it has moved.
    """
    named = panels if isinstance(panels, Mapping) else {"panel": panels}
    given, moved = [] if isinstance(data, Run) else as_data(data), None if reference is None else as_data(reference)
    check_one_stdin(*given, *(moved or []), options.get("metadata"), *named.values())
    lists = [listed for name, genes in named.items() if (listed := as_gene_list(name, genes)).genes]
    run = data if isinstance(data, Run) else _run_among(given)
    if run is None and not lists:
        raise UsageError("evaluate needs --panel, or a run folder in place of the data.")
    if run is None and moved is not None:
        raise UsageError("--data says where the data of a run folder is now, but no run folder was given.")
    settings = validated(EvaluateOptions, options, str)
    settings = replay_options(EvaluateOptions, run, options) if run else settings
    if settings.withheld == 0:
        raise GenepanelError(
            "with --test-fraction 0 there are no test cells to score. "
            + (f"Evaluate other data with --panel {run.name}." if run else "Raise it.")
        )
    check_run_folder(out, force)
    sources = locate_data(run, moved) if run else given
    # A run's constraints stay with its panel, so that it meets the same baselines, and its backups still obey them.
    stored = {name: value for name, value in (run.report.options if run else {}).items() if name in _CONSTRAINTS}
    searched = validated(SearchOptions, stored | dict(settings))
    with start_job(searched, progress) as job:
        lists = [panel_list(run), *lists] if run else lists
        study = Study.open(sources, searched, stored_lists(run) if run else {}, job, run, lists)
        result = _Evaluation(study, lists, ignore_missing, run, job.messages).run(settings, out is not None, progress)
        if out is not None and isinstance(lists[0], RunList):
            _keep_codebook(result, lists[0].run, sources)
    result.report.command_line = command_line
    if out is not None:
        write_run(result, Path(out), force)
    warn(result.report.warnings)
    return result


_CONSTRAINTS = set(SearchOptions.model_fields) - set(EvaluateOptions.model_fields) - {"type_weight", "scheduler"}


def _run_among(sources: Sequence[Any]) -> Run | None:
    first, *rest = sources
    if isinstance(first, Path) and first != STDIN and not first.exists():
        raise GenepanelError(f"{first} does not exist. Check the path.")
    return read_run(first) if isinstance(first, Path) and not rest and is_run_folder(first) else None
