from pathlib import Path
from typing import Annotated, Any

import typer

from genepanel.cli.command import Quiet, command
from genepanel.cli.console import emit, tell, warn_all
from genepanel.feedback import Messages
from genepanel.options import ExportOptions


@command(ExportOptions)
def export(
    given: dict[str, Any],
    panel: Annotated[Path, typer.Argument(help="A run folder, a gene list, or - for stdin.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="A reference, for IDs and to spread out bright genes.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Print a panel as a list, a Xenium table, a codebook or a plan of rounds.

    Example: genepanel export run --format merlin > codebook.csv
    """
    from genepanel.workflows.export import run_export

    messages = Messages()
    text = run_export(panel, given, data or None, messages)
    for note in messages.notes:
        tell(note, quiet)
    warn_all(messages.warnings)
    emit(text)
