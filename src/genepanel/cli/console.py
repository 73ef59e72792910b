"""The two streams: results on stdout, and all else on stderr."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.text import Text

from genepanel.messages import Progress, no_progress

PIPE_WIDTH = 120


def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, highlight=False, width=None if stream.isatty() else PIPE_WIDTH)


def emit(result: str) -> None:
    """The same bytes in any locale."""
    sys.stdout.buffer.write(result.encode())
    sys.stdout.buffer.flush()


def render(content: RenderableType, stderr: bool) -> str:
    console = _console(stderr)
    with console.capture() as captured:
        console.print(content)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def tell(content: RenderableType, quiet: bool = False) -> None:
    if not quiet:
        sys.stderr.write(render(Text(content) if isinstance(content, str) else content, stderr=True))


def complain(kind: str, message: str) -> None:
    style = "bold red" if kind == "error" else "bold yellow"
    _console(stderr=True).print(Text.assemble((f"{kind}: ", style), message), soft_wrap=True)


def warn_all(warnings: Sequence[str]) -> None:
    for warning in warnings:
        complain("warning", warning)


@contextmanager
def progress_bars(quiet: bool) -> Iterator[Progress]:
    if quiet or not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress

    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=_console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def advance(stage: str, share: float) -> None:
            if stage not in tasks:
                for earlier in tasks.values():
                    bars.update(earlier, completed=1)
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=share)

        yield advance


def command_line() -> str:
    return shlex.join(["genepanel", *sys.argv[1:]])
