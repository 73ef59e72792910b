"""The commands that take a panel to the bench and back."""

from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import Force, MovedData, Quiet, command
from genepanel.cli.console import command_line, emit, progress_bars, tell, warn_all
from genepanel.messages import Messages
from genepanel.options import AnnotateOptions, ExportOptions, ImputeOptions, ProbeOptions, validated


@command(ExportOptions, main=("format",))
def export(
    given: dict[str, Any],
    panel: Annotated[
        Path,
        typer.Argument(help="A run folder, a gene list, or - for stdin. For xenium-reference, a run or a reference."),
    ],
    data: Annotated[
        list[Path] | None, typer.Option(help="A reference, for IDs, and to spread out a bare list's bright genes.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="xenium-reference: the zip archive to write.")] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Print a panel as a list, a vendor's order, a codebook or a plan of rounds.

    Example: genepanel export run --format merlin > codebook.csv
    """
    validated(ExportOptions, given)
    messages = Messages()
    text = genepanel.export(panel, **given, data=data or None, out=out, force=force, messages=messages)
    for note in messages.notes:
        tell(note, quiet)
    warn_all(messages.warnings)
    emit(text)


@command(ProbeOptions, main=("transcripts", "chemistry", "readouts"))
def probes(
    given: dict[str, Any],
    panel: Annotated[Path, typer.Argument(metavar="RUN_OR_LIST", help="A run folder, a gene list, or - for stdin.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="For a gene list: a reference, for the genes' expression.")
    ] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Design the oligos for MERFISH, smFISH or HCR. None has been tested at the bench.

    Example: genepanel probes run --transcripts cdna.fa.gz ncrna.fa.gz --chemistry hcr --out order
    """
    validated(ProbeOptions, given)
    from genepanel.report.terminal import probes_summary

    with progress_bars(quiet) as progress:
        report = genepanel.probes(
            panel, **given, data=data or None, out=out, force=force, progress=progress, command_line=command_line()
        ).report
    tell(probes_summary(report), quiet)
    warn_all(report.warnings)
    emit(f"{out}\n")


@command(AnnotateOptions, main=("labels",))
def annotate(
    given: dict[str, Any],
    reference: Annotated[
        Path, typer.Argument(metavar="RUN_OR_REFERENCE", help="A run folder, or a labelled reference.")
    ],
    measured: Annotated[
        list[Path], typer.Argument(help="The counts or the output folder of each sample, or of a run.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Type the cells of measured tissue, and say which probes failed.

    Example: genepanel annotate run xenium-output --out tissue
    """
    validated(AnnotateOptions, given)
    from genepanel.report.terminal import annotation_summary

    with progress_bars(quiet) as progress:
        report = genepanel.annotate(
            reference, measured, **given, out=out, force=force, progress=progress, command_line=command_line()
        ).report
    tell(annotation_summary(report), quiet)
    advice = [f"To replace them: {report.replace_command}"] if report.replace_command else []
    warn_all(report.warnings + advice)
    emit(f"{out}\n")


@command(ImputeOptions)
def impute(
    given: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="A run folder from select or evaluate --out.")],
    measured: Annotated[Path, typer.Argument(help="The experiment's counts, in any format that select reads.")],
    out: Annotated[Path, typer.Option(help="The h5ad to write.")],
    data: MovedData = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Predict every gene and a cell type from a panel's measured counts.

    Example: genepanel impute run cell_by_gene.csv --out imputed.h5ad
    """
    options, messages = validated(ImputeOptions, given), Messages()
    from genepanel.api.impute import impute_to_file

    with progress_bars(quiet) as progress:
        impute_to_file(run, measured, out, options, messages, force, data or None, progress)
    for note in messages.notes:
        tell(note, quiet)
    warn_all(messages.warnings)
    emit(f"{out}\n")
