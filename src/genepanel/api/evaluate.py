"""Score any panels, side by side."""

from collections.abc import Mapping
from typing import Any

from genepanel.api.arguments import (
    Genes,
    Input,
    PathLike,
    as_data,
    as_gene_list,
    as_run_or_data,
    check_one_stdin,
    output_folder,
    warn,
)
from genepanel.errors import UsageError
from genepanel.messages import Progress, no_progress
from genepanel.options import EvaluateOptions, validated
from genepanel.report.folders import RUN_FILES, write_run
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.run import Run
from genepanel.study.evaluation import evaluate_panels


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
    source, moved = as_run_or_data(data), None if reference is None else as_data(reference)
    run, given = (source, []) if isinstance(source, Run) else (None, source)
    check_one_stdin(*given, *(moved or []), options.get("metadata"), *named.values())
    lists = [listed for name, genes in named.items() if (listed := as_gene_list(name, genes)).genes]
    if run is None and not lists:
        raise UsageError("evaluate needs --panel, or a run folder in place of the data.")
    if run is None and moved is not None:
        raise UsageError("--data gives the new path of a run's data, but no run folder was given.")
    settings = validated(EvaluateOptions, options, str)
    settings = replay_options(EvaluateOptions, run, options) if run else settings
    folder = output_folder(out, "evaluate", force, RUN_FILES, source, moved, named, lists, settings)
    sources = locate_data(run, moved) if run else given
    result = evaluate_panels(sources, run, lists, settings, ignore_missing, folder is not None, progress)
    result.report.command_line = command_line
    if folder:
        write_run(result, folder)
    warn(result.report.warnings)
    return result
