"""Where the arithmetic runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from genepanel.errors import GenepanelError
from genepanel.options import MachineOptions


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        # MPS lacks float64, so it is used only on request.
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        cause = "no GPU is visible" if torch.version.cuda else "this build of torch has no CUDA support"
        raise GenepanelError(f"--device cuda cannot be used: {cause}. Use --device cpu or auto.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise GenepanelError("--device mps cannot be used: no Apple GPU is visible. Use --device cpu or auto.")
    return torch.device(name)


@contextmanager
def computing(options: MachineOptions) -> Iterator[torch.device]:
    """Apply the device and thread options, and give the caller's settings back afterwards."""
    device = resolve_device(options.device)
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    torch.set_num_threads(options.threads or threads)
    torch.set_float32_matmul_precision("highest")  # TF32 ruins Gram matrices
    try:
        with threadpool_limits(options.threads):
            yield device
    except torch.cuda.OutOfMemoryError as error:
        raise GenepanelError(
            "the GPU ran out of memory. Lower --trials or --max-candidates, or use --device cpu."
        ) from error
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)


def precise(tensor: torch.Tensor) -> torch.Tensor:
    """In the widest float that the device has: a float32 Cholesky fails on collinear genes."""
    return tensor.float() if tensor.device.type == "mps" else tensor.double()


def generator(seed: int, device: torch.device | None = None) -> torch.Generator:
    """A private stream. Without a device it is on the host, and gives the same draws everywhere."""
    on_device = device is not None and device.type != "meta"
    return torch.Generator(device if on_device else "cpu").manual_seed(seed)
