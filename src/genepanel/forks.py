"""Pieces of work side by side on this machine. They are mostly small steps, for which threads would only take turns."""

import multiprocessing
import os
import signal
import sys
import threading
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
    # Another thread of the caller's may hold a lock that a worker would wait for, and CUDA does not survive a fork.
    alone = threading.current_thread() is threading.main_thread() and not torch.cuda.is_initialized()
    may_fork = sys.platform == "linux" and alone and not multiprocessing.current_process().daemon
    return Forks(count) if may_fork and count > 1 else SERIAL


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
        context, parent = multiprocessing.get_context("fork"), os.getpid()
        try:
            shares, taken = context.RawArray("d", len(items)), context.Value("i", 0)
        except OSError:  # some containers have no shared memory
            with limited_to(1):
                yield from SERIAL.map(work, shared, items, tick, meanwhile)
            return

        def tick_within(index: int, share: float) -> None:
            if parent not in (os.getpid(), os.getppid()):
                raise BrokenPipeError("the parent was killed")
            shares[index] = share

        def results() -> Iterator[tuple[int, Result]]:
            while True:
                with taken.get_lock():
                    index, taken.value = taken.value, taken.value + 1
                if index >= len(items):
                    return
                yield index, work(shared, items[index], partial(tick_within, index))

        with limited_to(1), ExitStack() as workers:
            pipes: list[Connection] = []

            def start(count: int) -> None:
                with suppress(OSError):  # at a limit on processes or memory, fewer do the work
                    for _ in range(min(count, len(items) - taken.value)):
                        pipes.append(_start(context, results, workers))

            start(self.count - bool(meanwhile))
            if meanwhile:  # on the last core, which then joins the others
                meanwhile()
                start(1)
            while pipes:
                tick(sum(shares) / len(items))
                for pipe in wait(pipes, TICK_SECONDS):
                    assert isinstance(pipe, Connection)
                    if (message := _receive(pipe)) is None:
                        pipes.remove(pipe)
                    else:
                        shares[message[0]] = 1
                        yield message
            yield from results()  # if no worker could be started


def _start(context: Any, results: Callable[[], Iterator[Any]], workers: ExitStack) -> Connection:
    ours, theirs = context.Pipe(duplex=False)
    workers.callback(ours.close)
    process = context.Process(target=_serve, args=(results, ours, theirs), daemon=True)
    # Or the worker could run our handlers before it has set its own.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        with theirs, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)  # the idle pools
            process.start()
        workers.callback(process.join)
        workers.callback(process.kill)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return ours


def _serve(results: Callable[[], Iterator[Any]], parents: Connection, pipe: Connection) -> None:
    """Sends each result, and then None or an error."""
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
