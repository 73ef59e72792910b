"""Describe a file as select would read it."""

from typing import Any

from genepanel.api.arguments import Input, as_data, warn
from genepanel.options import InspectOptions, validated
from genepanel.run.schema import Inspection
from genepanel.study.inspection import inspect_data


def inspect(data: Input, **options: Any) -> Inspection:
    """What the data holds, how it will be read, and a command to select from it."""
    found = inspect_data(as_data(data), validated(InspectOptions, options, str))
    warn(found.warnings)
    return found
