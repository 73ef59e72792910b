"""Many small networks as one, so that a step trains them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor

from genepanel.compute import generator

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
