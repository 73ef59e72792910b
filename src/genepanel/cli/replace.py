from pathlib import Path
from typing import Annotated, Any

import typer

import genepanel
from genepanel.cli.command import Force, MovedData, Quiet, command
from genepanel.cli.select import deliver
from genepanel.options import MachineOptions, validated


@command(MachineOptions)
def replace(
    given: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="The run folder of the panel.")],
    genes: Annotated[list[str], typer.Argument(help="The genes whose probes failed.")],
    out: Annotated[Path | None, typer.Option(help="The new run folder. Default: a fresh name.")] = None,
    data: MovedData = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Replace genes of a panel, under the same constraints, and keep the rest in place.

    Example: genepanel replace run LYZ --out run-2
    """
    validated(MachineOptions, given)
    from genepanel.output.folder import fresh_name

    failed = [name for gene in genes for name in gene.split(",") if name]
    deliver(
        lambda progress: genepanel.replace(run, failed, **given, reference=data or None, progress=progress),
        lambda: out or fresh_name(run.resolve().name, "replaced"),
        force,
        quiet,
    )
