from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import Quiet, command
from genepanel.cli.console import emit, tell, warn_all
from genepanel.feedback import Messages
from genepanel.options import ExportOptions, validated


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
