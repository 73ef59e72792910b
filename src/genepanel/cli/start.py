"""The commands that a new user starts with."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import AsJson, Force, Quiet, References, command
from genepanel.cli.console import emit, render, tell, warn_all
from genepanel.options import InspectOptions, validated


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
    tell(f"Try: genepanel select {shlex.quote(str(path))} --k 20 --labels lineage", quiet)


@command(InspectOptions)
def inspect(given: dict[str, Any], data: References, as_json: AsJson = False, quiet: Quiet = False) -> None:
    """Say what a file holds, how it will be read, and how to select from it.

    Example: genepanel inspect brain.h5ad
    """
    validated(InspectOptions, given)
    from genepanel.report.terminal import inspection_summary

    found = genepanel.inspect(data, **given)
    if as_json:
        emit(found.model_dump_json(indent=1) + "\n")
    else:
        emit(render(inspection_summary(found), stderr=False))
        emit(f"\nTry: {found.suggested_command}\n" if found.suggested_command and not quiet else "")
    warn_all(found.warnings)


@command()
def methods() -> None:
    """List the methods, and the settings that --set can change.

    Example: genepanel methods
    """
    lines = []
    for name, method in genepanel.methods().items():
        lines.append(f"{name}: {method.description}")
        for setting, (default, description) in method.settings.items():
            shown = setting if default is None else f"{setting}={str(default).lower()}"
            lines.append(f"    {shown:24}{description}")
    emit("".join(f"{line}\n" for line in lines))
