from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import Force, Quiet, References, command
from genepanel.cli.console import command_line, emit, progress_bars, tell, warn_all
from genepanel.options import CompareOptions, validated


@command(CompareOptions)
def compare(
    given: dict[str, Any],
    data: References,
    out: Annotated[Path | None, typer.Option(help="Folder for the table and plots. Default: a fresh name.")] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """See which method to trust on your data. If interrupted, the same command resumes.

    Example: genepanel compare brain.h5ad --k 5,10,20 --method all --labels cell_type --out comparison
    """
    validated(CompareOptions, given)
    from genepanel.output.folder import fresh_name
    from genepanel.report.terminal import compare_summary

    out = out or fresh_name(data[0].name.partition(".")[0], "compare")
    with progress_bars(quiet) as progress:
        comparison = genepanel.compare(
            data, **given, out=out, force=force, progress=progress, command_line=command_line()
        )
    tell(compare_summary(comparison.report), quiet)
    warn_all(comparison.report.warnings)
    tell(f"Wrote {out}", quiet)
    emit((out / "results.tsv").read_text("utf-8"))
