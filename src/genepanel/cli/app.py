"""The `genepanel` program. Commands import the heavy libraries only when they run."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from genepanel import __version__
from genepanel.cleanup import clean_up_now
from genepanel.cli.bench import annotate, export, impute, probes
from genepanel.cli.command import Debug, ListsCommand
from genepanel.cli.console import emit
from genepanel.cli.design import compare, evaluate, explain, replace, revise, select
from genepanel.cli.start import example, inspect, methods

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
# An older glibc refuses a threshold over 32 MiB, and then keeps the first.
MALLOC_SETTINGS = ((M_MMAP_THRESHOLD, 32 << 20), (M_MMAP_THRESHOLD, 160 << 20), (M_TRIM_THRESHOLD, 512 << 20))
STOP_SIGNALS: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
PANELS = {
    "Start": (example, inspect),
    "Design": (select, explain, revise, replace, evaluate, compare, methods),
    "Order and analyse": (export, probes, annotate, impute),
}
for panel, functions in PANELS.items():
    for function in functions:
        app.command(cls=ListsCommand, rich_help_panel=panel)(function)


def _show_version(wanted: bool) -> None:
    if wanted:
        emit(f"genepanel {__version__}\n")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    debug: Debug = False,
) -> None:
    """Design gene panels for FISH from a single-cell or microarray reference."""


def _stop(number: int, _: object) -> None:
    """Clean up and exit at once. An exception is not enough: one raised inside a callback of h5py is ignored."""
    clean_up_now()
    with suppress(OSError):
        show_cursor = "\x1b[?25h\n" * os.isatty(2)  # a progress bar hides it
        os.write(2, f"{show_cursor}error: {STOP_SIGNALS[number]}.\n".encode())
    os._exit(128 + number)


def _leave(succeeded: threading.Event) -> None:
    """Skip taking the libraries apart, which costs as much as the search for a small panel."""
    if succeeded.is_set():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)


def main() -> None:
    atexit.register(_leave, succeeded := threading.Event())  # first, so that it runs after all other handlers
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as Ctrl-C is in a background job
            signal.signal(number, _stop)
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115  (None if the caller closed it)
    if sys.stdout:  # compiled libraries, such as the HiGHS solver, print to descriptor 1, where the result goes
        sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        atexit.register(sys.stdout.flush)
    # Importing torch makes a million lasting objects. Tracing them at start costs half a second.
    gc.set_threshold(2_000_000)
    if platform.libc_ver()[0] == "glibc":  # which hands freed arrays back at once, and faults each page in again
        for parameter, size in MALLOC_SETTINGS:
            ctypes.CDLL(None).mallopt(parameter, size)
    try:
        app(prog_name="genepanel")
    except SystemExit as ending:
        if not ending.code:
            succeeded.set()
        raise
