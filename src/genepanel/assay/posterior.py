"""The probability of each profile for each fitted cell, on a device. Shapes: N cells, T profiles, G genes."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from genepanel.assay.likelihood import on_device

LOWEST_LOG_ODDS = -50.0  # lower ones lead to subnormal numbers, which are slow to compute with


@dataclass(frozen=True)
class Posterior:
    probabilities: Tensor
    """N × T."""
    cells: np.ndarray
    """The expected number of cells of each profile."""

    @classmethod
    def of(cls, likelihood: Tensor, composition: np.ndarray) -> "Posterior":
        log_odds = likelihood + on_device(np.log(composition), likelihood.device)
        # A softmax in place. Torch's own is slow on short rows, and needs a copy.
        odds = log_odds.sub_(log_odds.amax(1, keepdim=True)).clamp_(min=LOWEST_LOG_ODDS).exp_()
        probabilities = odds.div_(odds.sum(1, keepdim=True))
        return cls(probabilities, probabilities.sum(0).cpu().numpy().astype(float))

    def type_means(self, values: Tensor) -> np.ndarray:
        """T × G, from N × G."""
        return (self.probabilities.T @ values).cpu().numpy() / self.cells[:, None].clip(1e-9)

    def predict(self, levels: np.ndarray) -> Tensor:
        """N × G, from T × G."""
        return self.probabilities @ on_device(levels, self.probabilities.device)

    def sharpness(self) -> np.ndarray:
        """The mean probability of each profile among its own cells."""
        return self.probabilities.square().sum(0).cpu().numpy() / self.cells.clip(1e-9)
