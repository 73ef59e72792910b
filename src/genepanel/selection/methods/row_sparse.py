"""A one-layer network with an ℓ₂,₁ penalty on its input weights: the heart of AEFS and U-TSFS."""

from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor

from genepanel.compute import generator
from genepanel.models.networks import Activation, StackedNetwork, minibatches, squared_error
from genepanel.models.optimiser import Adam
from genepanel.runners import Tick
from genepanel.selection.methods.reconstruction import Reconstruction
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import highest

RATE, BATCH = 0.01, 128
VANISHED = 1e-3  # of the largest weight under any penalty
TUNING_SIZES = (5, 10, 20, 40)


def row_norms(
    inputs: Tensor,
    targets: Tensor,
    hidden: int,
    activation: Activation,
    penalties: Sequence[float],
    decay: float,
    steps: int,
    seed: int,
    tick: Tick,
) -> Tensor:
    """Penalties × genes: ‖W¹ᵢ‖ at the minimum of ½ mean ‖y − ŷ‖² + C‖W¹‖₂,₁ + ½λ Σ‖W‖², for each C."""
    device = inputs.device
    network = StackedNetwork.start(
        [inputs.shape[1], hidden, targets.shape[1]], [seed] * len(penalties), device, activation
    )
    optimiser, c = Adam(network.parameters(), RATE), torch.tensor(penalties, device=device)[:, None, None]
    for step, rows in enumerate(islice(minibatches(len(inputs), BATCH, generator(seed), device), steps)):
        # Falling to zero, or the rows that should vanish would jitter around it.
        optimiser.rate = RATE * (1 - step / steps)
        error = squared_error(network(inputs[rows].expand(len(penalties), -1, -1)), targets[rows]).sum() / 2
        gradients = torch.autograd.grad(error, optimiser.parameters)
        first, second = (weight.detach() for weight in network.weights)
        gradients[0].addcmul_(first, c / first.norm(dim=2, keepdim=True).clamp_min(1e-8) + decay)
        gradients[1].add_(second, alpha=decay)
        optimiser.step(gradients)
        tick((step + 1) / steps)
    return network.weights[0].detach().norm(dim=2)


def best_on_validation(problem: Problem, norms: Tensor, seed: int) -> int:
    """Judged at fixed panel sizes, so that the ranking does not depend on k."""
    if len(norms) == 1:
        return 0
    sizes = {max(1, min(size, norms.shape[1] // 2)) for size in TUNING_SIZES}
    judge = Reconstruction(problem, max(sizes), seed)
    # A penalty that sets every weight to zero ranks by jitter, and could win by luck.
    largest = norms.amax(1).cpu()
    usable = (largest >= VANISHED * largest.max()).nonzero()[:, 0].tolist()
    return min(usable, key=lambda c: sum(judge.validation_loss(highest(norms[c], size)) for size in sorted(sizes)))
