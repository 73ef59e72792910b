"""Pieces of work side by side on this machine. They are mostly small steps, for which threads would only take turns."""

import multiprocessing
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from genepanel.compute import limited_to
from genepanel.errors import GenepanelError
from genepanel.runners import SERIAL, Item, Result, Runner, Shared, Tick

TICK_SECONDS = 0.2
STOPS = {signal.SIGINT, signal.SIGTERM}


def on_cores(count: int) -> Runner:
    """Only a fork starts without importing and copying everything again, and only on Linux is it safe."""
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return Forks(count) if may_fork and count > 1 and not torch.cuda.is_initialized() else SERIAL


class Forks:
    """Each process computes on one thread, as it must: a thread pool does not survive a fork."""

    def __init__(self, count: int) -> None:
        self.count = count

    def map(
        self,
        work: Callable[[Shared, Item, Tick], Result],
        shared: Shared,
        items: Sequence[Item],
        tick: Tick,
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        context = multiprocessing.get_context("fork")
        shares, taken = context.RawArray("d", len(items)), context.Value("i", 0)

        def results() -> Iterator[tuple[int, Result]]:
            while True:
                with taken.get_lock():
                    index, taken.value = taken.value, taken.value + 1
                if index >= len(items):
                    return
                yield index, work(shared, items[index], partial(shares.__setitem__, index))

        with limited_to(1), ExitStack() as workers:
            pipes = [_start(context, results, workers) for _ in range(min(self.count - bool(meanwhile), len(items)))]
            if meanwhile:  # on the last core, which then joins the others
                meanwhile()
                pipes += [_start(context, results, workers)] if taken.value < len(items) else []
            while pipes:
                tick(sum(shares) / len(items))
                for pipe in wait(pipes, TICK_SECONDS):
                    assert isinstance(pipe, Connection)
                    if (message := _receive(pipe)) is None:
                        pipes.remove(pipe)
                    else:
                        shares[message[0]] = 1
                        yield message


def _start(context: Any, results: Callable[[], Iterator[Any]], workers: ExitStack) -> Connection:
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(results, ours, theirs), daemon=True)
    # Or the worker could run our handlers before it has set its own.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        with theirs, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)  # the idle pools
            process.start()
        for end in (ours.close, process.join, process.kill):
            workers.callback(end)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return ours


def _serve(results: Callable[[], Iterator[Any]], parents: Connection, pipe: Connection) -> None:
    """Sends each result, and then None or an error. If the parent is killed, the broken pipe ends it."""
    parents.close()
    for stop in STOPS:  # they reach the parent too, which ends its workers
        signal.signal(stop, signal.SIG_IGN)
    with suppress(BrokenPipeError):
        try:
            for result in results():
                pipe.send(result)
            pipe.send(None)
        except Exception as error:
            error.add_note(traceback.format_exc())
            pipe.send(error)


def _receive(pipe: Connection) -> Any:
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        raise GenepanelError("a worker process died, perhaps for lack of memory. Try --threads 1.") from None
    if isinstance(message, Exception):
        raise message
    return message
