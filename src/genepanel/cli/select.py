from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import genepanel
from genepanel.cli.command import Force, Quiet, References, command
from genepanel.cli.console import command_line, emit, progress_bars, tell, warn_all
from genepanel.feedback import Progress
from genepanel.options import SelectOptions, validated

if TYPE_CHECKING:
    from genepanel.run.run import Run


@command(SelectOptions)
def select(
    given: dict[str, Any],
    data: References,
    out: Annotated[Path | None, typer.Option(help="Run folder. Default: a fresh name.")] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="The same panel; no scores or files.")] = False,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Choose the k genes that best stand in for all the others, and print them, best first.

    Example: genepanel select brain.h5ad --k 50 --labels cell_type --out run
    """
    options = validated(SelectOptions, given)
    from genepanel.output.folder import fresh_name

    def folder() -> Path:
        return out or fresh_name(data[0].name.partition(".")[0], options.method, f"k{options.k}")

    if no_report and out:
        warn_all([f"--no-report writes no files, so nothing will be written to {out}."])
    deliver(
        lambda progress: genepanel.select(data, **given, report=not no_report, progress=progress),
        None if no_report else folder,
        force,
        quiet,
    )


def deliver(choose: "Callable[[Progress], Run]", folder: Callable[[], Path] | None, force: bool, quiet: bool) -> None:
    """Choose a panel, write its run folder and print it. A fresh name is settled late, as runs may race."""
    from genepanel.output.folder import write_output
    from genepanel.report.run_folder import check_run_folder, run_files
    from genepanel.report.terminal import select_summary
    from genepanel.run.schema import SelectReport

    if folder:
        check_run_folder(folder(), force)
    with progress_bars(quiet) as progress:
        selection = choose(progress)
    assert isinstance(selection.report, SelectReport)
    try:
        if folder:
            selection.report.command_line = command_line()
            files = run_files(selection)
            selection.folder = folder()
            write_output(selection.folder, files, force)
    finally:  # a full disk must not cost the user the panel
        tell(select_summary(selection.report), quiet)
        warn_all(selection.report.warnings)
        emit("".join(f"{gene}\n" for gene in selection.panel))
    if selection.folder:
        tell(f"Wrote {selection.folder}", quiet)
