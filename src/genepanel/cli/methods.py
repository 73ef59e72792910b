import sys

from genepanel.cli.command import command
from genepanel.cli.console import emit


@command()
def methods() -> None:
    """List the methods, and the settings that --set can change.

    Example: genepanel methods
    """
    from genepanel.selection.registry import METHODS, selector_class
    from genepanel.workflows.methods import settings_of

    lines = []
    for name in METHODS:
        kind = selector_class(name)
        about = sys.modules[kind.__module__].__doc__ or ""
        lines.append(f"{name}: {about.splitlines()[0] if about else ''}")
        for setting in settings_of(kind):
            field = kind.model_fields[setting]
            default = "" if field.default is None else f"={str(field.default).lower()}"
            lines.append(f"    {setting + default:24}{field.description}")
    emit("".join(f"{line}\n" for line in lines))
