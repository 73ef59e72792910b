from pathlib import Path
from typing import Annotated, Any

import typer

from genepanel.cli.command import AsJson, Force, MovedData, Quiet, command
from genepanel.cli.console import command_line, emit, progress_bars, render, tell, warn_all
from genepanel.errors import UsageError
from genepanel.options import EvaluateOptions


@command(EvaluateOptions)
def evaluate(
    given: dict[str, Any],
    source: Annotated[list[Path], typer.Argument(metavar="DATA_OR_RUN", help="The reference, or a run folder.")],
    panel: Annotated[
        list[Path] | None, typer.Option(help="A gene list, a run folder, or - for stdin. May be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a run folder, with a report and a model.")] = None,
    force: Force = False,
    data: MovedData = None,
    ignore_missing: Annotated[bool, typer.Option("--ignore-missing", help="Go on without unknown genes.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Score gene lists, or an earlier run, on held-out cells.

    Example: genepanel evaluate brain.h5ad --panel ours.txt --panel theirs.csv --labels cell_type
    """
    if [*source, *(data or []), given.get("metadata"), *(panel or [])].count(Path("-")) > 1:
        raise UsageError("only one input can come from stdin.")
    from genepanel.output.folder import check_output, write_output
    from genepanel.report.run_folder import RUN_FILES, run_files
    from genepanel.report.stored_run import read_panel
    from genepanel.report.terminal import evaluate_summary, verdict
    from genepanel.workflows.evaluate import run_evaluate

    if out:
        check_output(out, RUN_FILES, force)
    panels = [read_panel(path) for path in panel or []]
    with progress_bars(quiet) as progress:
        evaluation = run_evaluate(source, panels, given, data or None, ignore_missing, out is not None, progress)
    report = evaluation.report
    report.command_line = command_line()
    if out:
        write_output(out, run_files(evaluation), force)
    tell(evaluate_summary(report), quiet)
    warn_all(report.warnings)
    if out:
        tell(f"Wrote {out}", quiet)
    table = verdict(report.panels, report.baselines, report.differences)
    emit(report.model_dump_json(indent=1) + "\n" if as_json else render(table, stderr=False))
