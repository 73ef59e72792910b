"""torch's functional Adam. Its optimiser class imports the compiler, which costs over a second."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Sequence[Tensor], rate: float) -> None:
        self.parameters, self.rate = list(parameters), rate
        self.first = [torch.zeros_like(p) for p in parameters]
        self.second = [torch.zeros_like(p) for p in parameters]
        self.fused = parameters[0].device.type in ("cpu", "cuda")
        self.steps = [torch.zeros((), device=p.device if self.fused else "cpu") for p in parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self.first,
            self.second,
            [],
            self.steps,
            fused=self.fused,
            foreach=False,
            capturable=self.parameters[0].is_cuda,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def descend(self, loss: Tensor) -> None:
        self.step(torch.autograd.grad(loss, self.parameters))
