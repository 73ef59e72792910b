"""Many small networks stacked as one, each trained until its own validation loss stops falling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from math import ceil
from typing import Literal

import torch
from torch import Tensor

from genepanel.compute import generator
from genepanel.models.optimiser import Adam

WARM_UP = 3

Activation = Literal["elu", "relu", "sigmoid"]


@dataclass
class StackedNetwork:
    """Tensors lead with the member: weights are members × inputs × outputs."""

    weights: list[Tensor]
    biases: list[Tensor]
    activation: Activation = "elu"

    @classmethod
    def start(
        cls, sizes: Sequence[int], seeds: Sequence[int], device: torch.device, activation: Activation = "elu"
    ) -> "StackedNetwork":
        """Each member is drawn from its own seed, so it does not depend on the others."""
        streams = [generator(seed) for seed in seeds]
        weights, biases = [], []
        for inputs, outputs in pairwise(sizes):
            draws = torch.stack([torch.rand(inputs + 1, outputs, generator=stream) for stream in streams])
            layer = ((2 * draws - 1) / inputs**0.5).to(device)
            weights.append(layer[:, :-1].contiguous().requires_grad_())
            biases.append(layer[:, -1:].contiguous().requires_grad_())
        return cls(weights, biases, activation)

    def parameters(self) -> list[Tensor]:
        return [*self.weights, *self.biases]

    def copy(self) -> "StackedNetwork":
        weights, biases = ([p.detach().clone() for p in group] for group in (self.weights, self.biases))
        return StackedNetwork(weights, biases, self.activation)

    def member(self, index: int) -> "StackedNetwork":
        weights, biases = ([p[index : index + 1].detach() for p in group] for group in (self.weights, self.biases))
        return StackedNetwork(weights, biases, self.activation)

    def __call__(self, inputs: Tensor) -> Tensor:
        """Members × cells × inputs to members × cells × outputs."""
        activate = torch.sigmoid if self.activation == "sigmoid" else getattr(torch.nn.functional, self.activation)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = torch.baddbmm(bias, activate(inputs) if layer else inputs, weight)
        return inputs


Loss = Callable[[Tensor, Tensor], Tensor]
"""From outputs and targets to one number for each member."""


class Graphed:
    """Runs a step as it is, except on CUDA, where it is recorded once and then replayed.

    A training step is dozens of tiny kernels, and launching them costs more than running them.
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


@dataclass(frozen=True)
class Schedule:
    hidden: tuple[int, ...]
    rate: float
    batch: int
    patience: int
    most_checks: int
    steps_per_check: int | None = None
    """Default: one epoch."""
    averaged: bool = False
    """Validate a running mean of the weights. It acts like a decaying learning rate, for each member separately."""
    activation: Activation = "elu"
    tolerance: float = 0
    """The relative fall in loss that counts as progress."""


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).square().sum(2).mean(1)


def cross_entropy(outputs: Tensor, labels: Tensor) -> Tensor:
    return -outputs.log_softmax(2).gather(2, labels.expand(len(outputs), -1)[..., None]).mean((1, 2))


def minibatches(cells: int, size: int, stream: torch.Generator, device: torch.device) -> Iterator[Tensor]:
    """Endless epochs, with one transfer to the device for each."""
    while True:
        yield from torch.randperm(cells, generator=stream).to(device).split(size)


def train_stack(
    train: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
    outputs: int,
    loss: Loss,
    schedule: Schedule,
    seeds: Sequence[int],
) -> StackedNetwork:
    """Inputs are members × cells × features. Targets are shared, or members × cells × outputs."""
    inputs, targets = train
    members, cells, features = inputs.shape
    device = inputs.device
    network = StackedNetwork.start([features, *schedule.hidden, outputs], seeds, device, schedule.activation)
    optimiser = Adam(network.parameters(), schedule.rate)
    batches = minibatches(cells, schedule.batch, generator(seeds[0]), device)
    judged = network.copy() if schedule.averaged else network
    best = network.copy()
    lowest = torch.full((members,), torch.inf, device=device)
    stale = torch.zeros(members, device=device)

    @Graphed
    def learn(rows: Tensor) -> None:
        wanted = targets[:, rows] if targets.ndim == 3 else targets[rows]
        optimiser.descend(loss(network(inputs[:, rows]), wanted).sum())

    for _ in range(schedule.most_checks):
        for step, rows in enumerate(islice(batches, schedule.steps_per_check or ceil(cells / schedule.batch))):
            learn(rows)
            if schedule.averaged and step % 4 == 3:
                for mean, latest in zip(judged.parameters(), network.parameters(), strict=True):
                    mean.lerp_(latest.detach(), 0.15)
        with torch.no_grad():
            current = loss(judged(validation[0]), validation[1])
            # A member that has stopped stays stopped, so its result does not depend on the other members.
            better = (current < lowest) & (stale < schedule.patience)
            clearly = better & (current < lowest * (1 - schedule.tolerance))
            lowest, stale = torch.where(better, current, lowest), torch.where(clearly, 0, stale + 1)
            for kept, latest in zip(best.parameters(), judged.parameters(), strict=True):
                kept.copy_(torch.where(better[:, None, None], latest, kept))
        if device.type != "meta" and bool((stale >= schedule.patience).all()):
            break
    return best
