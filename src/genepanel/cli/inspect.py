from typing import Any

import genepanel
from genepanel.cli.command import AsJson, Quiet, References, command
from genepanel.cli.console import emit, render, warn_all
from genepanel.options import InputOptions, validated


@command(InputOptions)
def inspect(given: dict[str, Any], data: References, as_json: AsJson = False, quiet: Quiet = False) -> None:
    """Say what a file holds, how it will be read, and how to select from it.

    Example: genepanel inspect brain.h5ad
    """
    validated(InputOptions, given)
    from genepanel.report.terminal import inspection_summary

    found = genepanel.inspect(data, **given)
    if as_json:
        emit(found.model_dump_json(indent=1) + "\n")
    else:
        emit(render(inspection_summary(found), stderr=False))
        emit(f"\nTry: {found.suggested_command}\n" if found.suggested_command and not quiet else "")
    warn_all(found.warnings)
