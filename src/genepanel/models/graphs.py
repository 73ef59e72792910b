"""CUDA graphs. A training step is dozens of tiny kernels, and launching them costs more than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 3


class Graphed:
    """Runs a step as it is, except on CUDA, where it is recorded once and then replayed.

    The step must change its state in place, and neither read from the device nor draw random numbers.
    """

    def __init__(self, step: Callable[..., None]) -> None:
        self.step, self.calls = step, 0
        self.inputs: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> None:
        if inputs[0].is_cuda and not self.inputs:
            self.inputs, self.stream = [tensor.clone() for tensor in inputs], torch.cuda.Stream()
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self.inputs]:
            self.step(*inputs)  # not on CUDA, or the short last batch of an epoch
            return
        for static, tensor in zip(self.inputs, inputs, strict=True):
            static.copy_(tensor)
        self.calls += 1
        if self.calls <= WARM_UP:  # real steps, on a side stream as torch asks
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(*self.inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):  # records, and runs nothing
                self.step(*self.inputs)
        self.graph.replay()
