"""The commands that take a panel to the bench and back."""

from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import Force, MovedData, Quiet, command
from genepanel.cli.console import emit, progress_bars, tell, warn_all
from genepanel.feedback import Messages
from genepanel.options import ExportOptions, ImputeOptions, validated


@command(ExportOptions)
def export(
    given: dict[str, Any],
    panel: Annotated[Path, typer.Argument(help="A run folder, a gene list, or - for stdin.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="A reference, for IDs, and to spread out a bare list's bright genes.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Print a panel as a list, a Xenium table, a codebook or a plan of rounds.

    Example: genepanel export run --format merlin > codebook.csv
    """
    validated(ExportOptions, given)
    messages = Messages()
    text = genepanel.export(panel, **given, data=data or None, messages=messages)
    for note in messages.notes:
        tell(note, quiet)
    warn_all(messages.warnings)
    emit(text)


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
