"""The two streams: results on stdout, and all else on stderr."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, RenderableType
from rich.text import Text

from genepanel.errors import GenepanelError
from genepanel.messages import Progress, no_progress

PIPE_WIDTH = 120


def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, highlight=False, width=None if stream.isatty() else PIPE_WIDTH)


def emit(result: str) -> None:
    """Write all of it, as the same bytes in any locale. It is no error if the reader stops early, as head does."""
    remaining = memoryview(result.encode())
    try:
        while remaining:  # an unbuffered stream may take only a part
            remaining = remaining[sys.stdout.buffer.write(remaining) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise GenepanelError(f"cannot write the result to stdout: {error.strerror}.") from error


def _say(text: str) -> None:
    """The result must not be lost because nobody reads the messages."""
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes each stream again on its way out, and would fail then."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def render(content: RenderableType, stderr: bool, soft_wrap: bool = False) -> str:
    console = _console(stderr)
    with console.capture() as captured:
        console.print(content, soft_wrap=soft_wrap)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def tell(content: RenderableType, quiet: bool = False) -> None:
    if not quiet:
        _say(render(Text(content) if isinstance(content, str) else content, stderr=True))


def complain(kind: str, message: str) -> None:
    style = "bold red" if kind == "error" else "bold yellow"
    _say(render(Text.assemble((f"{kind}: ", style), message), stderr=True, soft_wrap=True))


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
