"""The Bernoulli RAE (equation 8): each gene is zeroed with a learned probability p."""

from collections.abc import Sequence

import torch
from torch import Tensor

from genepanel.selection.methods.elimination import RestrictedAutoencoder

TEMPERATURE = 0.1  # of the concrete relaxation, which gives p a gradient


class BernoulliRae(RestrictedAutoencoder):
    def draw(self, shape: Sequence[int], stream: torch.Generator, device: torch.device) -> Tensor:
        uniform = torch.rand(shape, generator=stream, device=device).clamp_(1e-6, 1 - 1e-6)
        return uniform.div_(1 - uniform).log_()

    def corrupt(self, inputs: Tensor, noise: Tensor, draws: Tensor) -> Tensor:
        # The clamp keeps denormal floats, which are very slow on a CPU, out of the products.
        return inputs * torch.sigmoid(((draws - noise) / TEMPERATURE).clamp(-15, 15))

    def regulariser(self, noise: Tensor) -> Tensor:
        """−log p"""
        return torch.nn.functional.softplus(-noise)

    def paper_penalty(self, single_cell: bool) -> float:
        return 10.0

    def needs_more_noise(self, noise: Tensor) -> bool:
        return bool(noise.sigmoid().mean() <= 0.5)
