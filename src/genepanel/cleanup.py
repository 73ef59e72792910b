"""Cleanup for a process that ends without unwinding its stack, as the command line does on a signal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_pending: list[Callable[[], object]] = []


@contextmanager
def cleaning_up(action: Callable[[], object]) -> Iterator[None]:
    """Run the action when the block ends, or in `clean_up_now` if that comes first."""
    _pending.append(action)
    try:
        yield
    finally:
        try:
            action()
        finally:
            _pending.remove(action)


def clean_up_now() -> None:
    for action in _pending[::-1]:
        with suppress(Exception):
            action()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and a scheduler's SIGTERM until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, lambda number, _: held.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for received in held:
        signal.raise_signal(received)
