"""The commands that choose and score panels."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import genepanel
from genepanel.cli.command import AsJson, Force, MovedData, Quiet, References, command
from genepanel.cli.console import command_line, emit, progress_bars, render, tell, warn_all
from genepanel.messages import Progress
from genepanel.options import (
    CompareOptions,
    EvaluateOptions,
    MachineOptions,
    ReplaceOptions,
    ReviseOptions,
    SelectOptions,
    validated,
)
from genepanel.output.destination import OutputFolder, fresh_name

if TYPE_CHECKING:
    from genepanel.run.run import Run


@command(SelectOptions, main=("k", "labels", "include", "exclude", "pilot", "stock"))
def select(
    given: dict[str, Any],
    data: References,
    out: Annotated[Path | None, typer.Option(help="The folder for the results. Default: a new name.")] = None,
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Only print the panel, without scores or files.")
    ] = False,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Choose a panel of k genes from a reference, and print it with the best gene first.

    Example: genepanel select brain.h5ad --k 50 --labels cell_type --out run
    """
    options = validated(SelectOptions, given)
    from genepanel.api.arguments import paths_among

    def folder() -> OutputFolder:
        path = out or fresh_name(data[0].name.partition(".")[0], options.method, f"k{options.k}")
        return OutputFolder(path, "select", force, paths_among(data, options))

    if no_report and out:
        warn_all([f"--no-report writes no files, so nothing will be written to {out}."])
    deliver(
        lambda progress: genepanel.select(data, **given, report=not no_report, progress=progress),
        None if no_report else folder,
        quiet,
    )


def deliver(choose: "Callable[[Progress], Run]", folder: Callable[[], OutputFolder] | None, quiet: bool) -> None:
    """Choose a panel, write its run folder and print it. A new name is chosen late, as other runs may take it."""
    from genepanel.report.folders import RUN_FILES, run_files
    from genepanel.report.panel_summary import PanelSummary
    from genepanel.run.schema import SelectReport

    if folder:
        folder().check(RUN_FILES)
    with progress_bars(quiet) as progress:
        selection = choose(progress)
    assert isinstance(selection.report, SelectReport)
    try:
        if folder:
            selection.report.command_line = command_line()
            files = run_files(selection)
            destination = folder()
            destination.write(files)
            selection.folder = destination.path
    finally:  # a full disk must not cost the user the panel
        tell(PanelSummary(selection.report, selection.folder), quiet)
        warn_all(selection.report.warnings)
        emit("".join(f"{gene}\n" for gene in selection.panel))


@command(ReplaceOptions)
def replace(
    given: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="The run folder of the panel.")],
    genes: Annotated[list[str], typer.Argument(help="The genes whose probes failed.")],
    out: Annotated[Path | None, typer.Option(help="The new run folder. Default: a new name.")] = None,
    data: MovedData = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Replace genes of a panel, under the same constraints, and keep the rest in place.

    Example: genepanel replace run LYZ --out run-2
    """
    options = validated(ReplaceOptions, given)
    from genepanel.api.arguments import paths_among

    def folder() -> OutputFolder:
        path = out or fresh_name(run.resolve().name, "replaced")
        return OutputFolder(path, "replace", force, paths_among(run, data, options))

    deliver(
        lambda progress: genepanel.replace(run, genes, **given, reference=data or None, progress=progress),
        folder,
        quiet,
    )


@command(ReviseOptions, main=("drop", "add", "k"))
def revise(
    given: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="The run folder of the panel.")],
    out: Annotated[Path | None, typer.Option(help="The new run folder. Default: a new name.")] = None,
    data: MovedData = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Drop and add genes under the same constraints. The other genes keep their codewords.

    Example: genepanel revise run --drop LYZ FTL --add CD4 --k 50 --out run-2
    """
    options = validated(ReviseOptions, given)
    from genepanel.api.arguments import paths_among

    def folder() -> OutputFolder:
        path = out or fresh_name(run.resolve().name, "revised")
        return OutputFolder(path, "revise", force, paths_among(run, data, options, options.drop, options.add))

    deliver(lambda progress: genepanel.revise(run, **given, reference=data or None, progress=progress), folder, quiet)


@command(MachineOptions)
def explain(
    given: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="The run folder of the panel.")],
    genes: Annotated[list[str], typer.Argument(help="Any genes of its reference.")],
    data: MovedData = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Say where a gene is expressed, why it is in the panel or not, and what it adds.

    Example: genepanel explain run Pvalb Sst
    """
    from genepanel.report.terminal import explanation_summary

    with progress_bars(quiet) as progress:
        found = genepanel.explain(run, genes, **given, reference=data or None, progress=progress)
    records = json.dumps([one.model_dump(mode="json") for one in found], indent=1)
    emit(f"{records}\n" if as_json else render(explanation_summary(found), stderr=False))


@command(EvaluateOptions, main=("labels",))
def evaluate(
    given: dict[str, Any],
    source: Annotated[list[Path], typer.Argument(metavar="DATA_OR_RUN", help="The reference, or a run folder.")],
    panel: Annotated[
        list[Path] | None, typer.Option(help="A gene list, a run folder, or - for stdin. May be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a run folder, with a report and a model.")] = None,
    force: Force = False,
    data: MovedData = None,
    ignore_missing: Annotated[
        bool, typer.Option("--ignore-missing", help="Continue without genes that the data lacks.")
    ] = False,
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


@command(CompareOptions, main=("k", "method", "labels"))
def compare(
    given: dict[str, Any],
    data: References,
    out: Annotated[Path | None, typer.Option(help="Folder for the table and plots. Default: a new name.")] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Compare the selection methods on your data. If interrupted, the same command resumes.

    Example: genepanel compare brain.h5ad --k 5,10,20 --method all --labels cell_type --out comparison
    """
    validated(CompareOptions, given)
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
