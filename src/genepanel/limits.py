"""Sizes past which input is refused at once. They lie well above real use."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from genepanel.errors import GenepanelError


class Limit(NamedTuple):
    most: int
    things: str
    remedy: str


FEWEST_SAMPLES = 20
MOST_TYPES, MOST_BATCHES = 10_000, 1000
MOST_CONDITIONS = 20
MOST_SAMPLES = Limit(100_000_000, "samples", "Keep only the tissue or region that the panel is for.")
MOST_FEATURES = Limit(2_000_000, "features", "Keep only the genes, and check --genes-in.")
MOST_LISTED = Limit(200_000, "genes", "Check that it is a gene list, and not the data.")


def check_limit(source: str, count: int, limit: Limit) -> None:
    if count > limit.most:
        raise GenepanelError(f"{source} has {count:,} {limit.things}; the limit is {limit.most:,}. {limit.remedy}")


def check_memory(source: str, size: int, copies: int, remedy: str) -> None:
    """For what is read whole, and held `copies` times over meanwhile. `size` is in bytes, unpacked."""
    if size > (most := free_memory() // copies):
        raise GenepanelError(
            f"{source} holds over {most / 2**20:,.0f} MiB, which is the limit for the available memory. {remedy}"
        )


def free_memory() -> int:
    """In bytes. psutil does not report a container's memory limit, so that is checked too."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        allowed = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, allowed - psutil.Process().memory_info().rss)
    return max(free, 0)
