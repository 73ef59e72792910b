"""The device and threads used for computation."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from genepanel.errors import GenepanelError
from genepanel.options import MachineOptions, SearchOptions


@cache
def resolve_device(name: str) -> torch.device:
    if name == "auto":  # MPS lacks float64, so it is used only on request
        return torch.device("cpu" if _why_unusable("cuda") else "cuda")
    if name != "cpu" and (cause := _why_unusable(name)):
        raise GenepanelError(f"--device {name} cannot be used: {cause}. Use --device cpu or auto.")
    return torch.device(name)


def _why_unusable(name: str) -> str | None:
    if name == "mps" and not torch.backends.mps.is_available():
        return "no Apple GPU is visible"
    if name == "cuda" and not torch.cuda.is_available():
        return "no GPU is visible" if torch.version.cuda else "this build of torch has no CUDA support"
    try:  # a card that is too old for this build of torch is available, and then fails
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=torch.device(name))
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"the GPU failed a test operation ({str(error).strip().partition(chr(10))[0]})"
    return None


@contextmanager
def computing(options: MachineOptions) -> Iterator[torch.device]:
    """Apply the device and thread options, and give the caller's settings back afterwards."""
    device = resolve_device(options.device)
    try:
        with limited_to(options.threads), _full_precision():
            yield device
    except torch.cuda.OutOfMemoryError as error:
        remedy = "Lower --trials or --max-candidates, or use" if isinstance(options, SearchOptions) else "Use"
        raise GenepanelError(f"the GPU ran out of memory. {remedy} --device cpu.") from error


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    if threads is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Turn off TF32, which ruins Gram matrices. torch has two APIs for it and rejects a mix, so use the caller's."""
    with ExitStack() as restore:
        try:
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                restore.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        except RuntimeError:
            for backend in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
                restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        yield


def precise(tensor: torch.Tensor) -> torch.Tensor:
    """Convert to the widest float type that the device supports."""
    return tensor.float() if tensor.device.type == "mps" else tensor.double()


def generator(seed: int, device: torch.device | None = None) -> torch.Generator:
    """A private stream. Without a device it is on the host, and gives the same draws everywhere."""
    on_device = device is not None and device.type != "meta"
    return torch.Generator(device if on_device else "cpu").manual_seed(seed)
