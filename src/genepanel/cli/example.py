import shlex
from pathlib import Path
from typing import Annotated

import typer

import genepanel
from genepanel.cli.command import Force, Quiet, command
from genepanel.cli.console import emit, tell


@command()
def example(
    out: Annotated[Path, typer.Option(help="Folder to write it in.")] = Path("genepanel-example"),
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Write a small real data set, 700 labelled blood cells, and print its path.

    Example: genepanel example --out demo
    """
    path = genepanel.example(out, force=force)
    emit(f"{path}\n")
    tell(f"Try: genepanel select {shlex.quote(str(path))} --k 20 --labels cell_type", quiet)
