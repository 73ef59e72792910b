"""The cheap decoder: fixed random ReLU units and a closed-form ridge solve."""

from dataclasses import dataclass

import torch
from torch import Tensor

from genepanel.compute import generator, precise
from genepanel.models.linalg import gram_of, solve_ridge

MOST_UNITS = 96
FEWEST_FOR_UNITS = 200  # cells; with fewer, units fit noise and blur the choice
LINEAR_GAIN = 5  # weakens the ridge on genes, or a duplicate gene would seem to help by halving its penalty
RIDGE = 0.01  # times the number of cells


@dataclass(frozen=True)
class RandomUnits:
    weights: Tensor
    """Slots × units. Weights depend on a gene's position, so all candidates for one position get the same weights."""
    biases: Tensor

    @classmethod
    def draw(cls, slots: int, cells: int, seed: int, device: torch.device) -> "RandomUnits":
        units = min(MOST_UNITS, max(0, cells - FEWEST_FOR_UNITS) // 5)
        draws = torch.randn(slots + 1, units, generator=generator(seed)).to(device)
        return cls(draws[1:], draws[0])

    def features(self, standardised: Tensor) -> Tensor:
        """… × cells × genes to the genes beside their units, not yet centred."""
        genes = standardised.shape[-1]
        hidden = standardised @ (self.weights[:genes] / max(genes, 1) ** 0.5)
        return torch.cat([LINEAR_GAIN * standardised, hidden.add_(self.biases).relu_()], -1)


def fit_decoder(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Coefficients for centred features and targets, and the fall in the penalised squared error."""
    cross = features.mT @ targets
    coefficients = solve_ridge(gram_of(features), cross, RIDGE * len(targets))
    return coefficients, (precise(coefficients) * cross).sum((-2, -1))
