from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import AsJson, Force, MovedData, Quiet, command
from genepanel.cli.console import command_line, emit, progress_bars, render, tell, warn_all
from genepanel.options import EvaluateOptions, validated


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
    validated(EvaluateOptions, given)
    from genepanel.report.terminal import evaluate_summary, verdict
    from genepanel.run.schema import EvaluateReport

    panels = {str(place): path for place, path in enumerate(panel or [])}
    with progress_bars(quiet) as progress:
        report = genepanel.evaluate(
            source,
            panels,
            **given,
            ignore_missing=ignore_missing,
            reference=data or None,
            out=out,
            force=force,
            progress=progress,
            command_line=command_line(),
        ).report
    assert isinstance(report, EvaluateReport)
    tell(evaluate_summary(report), quiet)
    warn_all(report.warnings)
    if out:
        tell(f"Wrote {out}", quiet)
    table = verdict(report.panels, report)
    emit(report.model_dump_json(indent=1) + "\n" if as_json else render(table, stderr=False))
