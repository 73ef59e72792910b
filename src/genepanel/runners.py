"""Where independent pieces of work run: here in turn, in threads, or on a dask cluster."""

import concurrent.futures
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar
from uuid import uuid4

from genepanel.cleanup import cleaning_up, uninterrupted
from genepanel.errors import GenepanelError

Tick = Callable[[float], None]
"""Called with the share of the work that is done."""

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")
CONNECT_SECONDS, WORKER_SECONDS = 5, 900


class Runner(Protocol):
    def map(
        self, work: Callable[[Shared, Item, Tick], Result], shared: Shared, items: Sequence[Item], tick: Tick
    ) -> Iterator[tuple[int, Result]]:
        """Each item's position and result, as they finish. `work` is pure, so it can be run again."""


def no_tick(share: float) -> None:
    """The default callback, which reports nothing."""


class Serial:
    def map(
        self, work: Callable[[Shared, Item, Tick], Result], shared: Shared, items: Sequence[Item], tick: Tick
    ) -> Iterator[tuple[int, Result]]:
        def tick_within(index: int, share: float) -> None:
            tick((index + share) / len(items))

        for index, item in enumerate(items):
            tick_within(index, 0)
            yield index, work(shared, item, partial(tick_within, index))


SERIAL = Serial()


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count

    def map(
        self, work: Callable[[Shared, Item, Tick], Result], shared: Shared, items: Sequence[Item], tick: Tick
    ) -> Iterator[tuple[int, Result]]:
        pool = ThreadPoolExecutor(self.count)
        try:
            futures = {pool.submit(work, shared, item, no_tick): index for index, item in enumerate(items)}
            tick(0)
            for done, future in enumerate(concurrent.futures.as_completed(futures), 1):
                yield futures[future], future.result()
                tick(done / len(items))
        finally:
            pool.shutdown(cancel_futures=True)


class Cluster:
    def __init__(self, client: Any, threads: int) -> None:
        self.client, self.threads = client, threads

    def map(
        self, work: Callable[[Shared, Item, Tick], Result], shared: Shared, items: Sequence[Item], tick: Tick
    ) -> Iterator[tuple[int, Result]]:
        from distributed import KilledWorker, as_completed

        with warnings.catch_warnings():
            # A task, which each worker fetches once. Scattered data would be lost with the worker that held it.
            warnings.filterwarnings("ignore", "Sending large graph")
            data = self.client.submit(partial(_identity, shared), pure=False, key=f"genepanel-data-{uuid4().hex}")
        futures = {
            self.client.submit(partial(_on_worker, work, self.threads, item), data, pure=False): index
            for index, item in enumerate(items)
        }
        tick(0)
        try:
            for done, future in enumerate(as_completed(futures, loop=self.client.loop), 1):
                yield futures[future], future.result()
                tick(done / len(items))
        except KilledWorker as error:
            raise GenepanelError(
                "workers failed repeatedly on one task. Give them more memory, or lower --max-cells."
            ) from error
        except (CancelledError, ConnectionError) as error:
            raise GenepanelError("the connection to the dask scheduler was lost. Start it again.") from error


def _identity(shared: Shared) -> Shared:
    return shared


def _on_worker(work: Callable[[Shared, Item, Tick], Result], threads: int, item: Item, shared: Shared) -> Result:
    from genepanel.compute import computing
    from genepanel.options import MachineOptions

    with computing(MachineOptions(device="cpu", threads=threads)):
        return work(shared, item, no_tick)


@contextmanager
def connect(scheduler: str | None, threads: int | None) -> Iterator[Runner]:
    """`scheduler` is None, "local" or an address. Each task gets `threads`, or one."""
    if scheduler is None:
        yield SERIAL
        return
    try:
        import dask
        import distributed
        from dask.system import CPU_COUNT
    except ImportError:
        raise GenepanelError(
            "--scheduler needs dask. Install genepanel with its dask extra: pip install '.[dask]'"
        ) from None
    stack = ExitStack()
    with cleaning_up(stack.close):
        if scheduler == "local":
            stack.enter_context(dask.config.set(temporary_directory=stack.enter_context(tempfile.TemporaryDirectory())))
            workers = max(1, CPU_COUNT // (threads or 1))
            with uninterrupted():  # a cluster that is still starting cannot be closed
                cluster = distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
                scheduler = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise GenepanelError(
                f"no dask scheduler answers at {scheduler}. Check the address, or use --scheduler local."
            ) from error
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise GenepanelError(
                f"no worker joined the scheduler at {scheduler} in {WORKER_SECONDS // 60} minutes."
            ) from error
        yield Cluster(client, threads or 1)
