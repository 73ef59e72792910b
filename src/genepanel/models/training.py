"""Training a stack of networks, each until its own validation loss stops falling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil

import torch
from torch import Tensor

from genepanel.compute import generator
from genepanel.models.graphs import Graphed
from genepanel.models.network import Activation, StackedNetwork
from genepanel.optimiser import Adam

Loss = Callable[[Tensor, Tensor], Tensor]
"""From outputs and targets to one number for each member."""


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
    """Judge a running mean of the weights. It does the work of a falling rate, for each member apart."""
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
            # A member that has stopped stays stopped, so its result is the same in any company.
            better = (current < lowest) & (stale < schedule.patience)
            clearly = better & (current < lowest * (1 - schedule.tolerance))
            lowest, stale = torch.where(better, current, lowest), torch.where(clearly, 0, stale + 1)
            for kept, latest in zip(best.parameters(), judged.parameters(), strict=True):
                kept.copy_(torch.where(better[:, None, None], latest, kept))
        if device.type != "meta" and bool((stale >= schedule.patience).all()):
            break
    return best
