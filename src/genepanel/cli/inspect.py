from typing import Any

from genepanel.cli.command import AsJson, Quiet, References, command
from genepanel.cli.console import emit, render, warn_all
from genepanel.options import DataOptions, validated


@command(DataOptions)
def inspect(given: dict[str, Any], data: References, as_json: AsJson = False, quiet: Quiet = False) -> None:
    """Say what a file holds, how it will be read, and how to select from it.

    Example: genepanel inspect brain.h5ad
    """
    options = validated(DataOptions, given)
    from genepanel.report.terminal import inspection_summary
    from genepanel.workflows.inspect import run_inspect

    found = run_inspect(data, options)
    if as_json:
        emit(found.model_dump_json(indent=1) + "\n")
    else:
        emit(render(inspection_summary(found), stderr=False))
        emit(f"\nTry: {found.suggested_command}\n" if found.suggested_command else "")
    warn_all(found.warnings)
