import genepanel
from genepanel.cli.command import command
from genepanel.cli.console import emit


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
