"""An extreme learning machine with a weight α in [0, 1] on each input: equations 8 to 10 of the ELM paper."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import Bounds, minimize
from torch import Tensor

from genepanel.compute import generator, precise
from genepanel.models.linalg import solve_ridge


@dataclass(frozen=True)
class Elm:
    inputs: Tensor
    """X: cells × genes, standardised."""
    targets: Tensor
    weights: Tensor
    """W¹: genes × units, never trained."""
    biases: Tensor
    ridge: float
    """λ"""

    @classmethod
    def draw(cls, inputs: Tensor, targets: Tensor, units: int, ridge: float, seed: int) -> "Elm":
        draws = (2 * torch.rand(inputs.shape[1] + 1, units, generator=generator(seed)) - 1).to(inputs)
        return cls(inputs, targets, draws[1:], draws[0], ridge)

    def start(self) -> np.ndarray:
        """Equal weights that leave the sigmoids unsaturated."""
        return np.full(len(self.weights), min(1.0, len(self.weights) ** -0.5))

    def hidden(self, inputs: Tensor, alpha: np.ndarray) -> Tensor:
        """S_α, without the column of ones."""
        scaled = torch.from_numpy(alpha).to(inputs)[:, None] * self.weights
        return torch.addmm(self.biases, inputs, scaled).sigmoid_()

    def loss_and_gradient(self, alpha: np.ndarray) -> tuple[float, np.ndarray]:
        """‖Y − S W²‖² + λ‖W²‖² at the best W². There, W² may be held fixed to differentiate in α."""
        hidden = self.hidden(self.inputs, alpha)
        centred = hidden - hidden.mean(0)  # this fits the output bias, unpenalised
        output = self._output_weights(centred)
        residual = centred @ output - self.targets
        loss = precise(residual).square().sum() + self.ridge * precise(output).square().sum()
        slope = (2 * residual @ output.T).mul_(hidden).mul_(1 - hidden)
        return float(loss), ((self.inputs.T @ slope) * self.weights).sum(1).cpu().double().numpy()

    def fit(self, alpha: np.ndarray, c: float, iterations: int) -> np.ndarray:
        """Minimise over the α that are above zero. Dropping the others is what makes 20,000 genes practical."""
        alive = np.flatnonzero(alpha)
        fitted = np.zeros_like(alpha)
        if not len(alive):
            return fitted
        machine = self if len(alive) == len(alpha) else self._on(alive)
        # L-BFGS-B's first step has length 1. In these units that is a tenth of α, and cannot jump to all zeros.
        unit = float(np.linalg.norm(alpha)) / 10
        size = unit * float(np.linalg.norm(machine.loss_and_gradient(alpha[alive])[1] + c)) + 1e-30

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = machine.loss_and_gradient(scaled * unit)
            return (loss + c * unit * scaled.sum()) / size, (gradient + c) * unit / size

        options = {"maxiter": iterations, "maxfun": 2 * iterations, "maxls": 6, "ftol": 1e-7, "gtol": 1e-4}
        best = minimize(
            objective, alpha[alive] / unit, jac=True, method="L-BFGS-B", bounds=Bounds(0, 1 / unit), options=options
        )
        fitted[alive] = (best.x * unit).clip(0, 1)
        return fitted

    def mean_squared_error(self, alpha: np.ndarray, inputs: Tensor, targets: Tensor) -> float:
        """The error for a cell that was not fitted, summed over the targets."""
        hidden = self.hidden(self.inputs, alpha)
        mean = hidden.mean(0)
        guess = (self.hidden(inputs, alpha) - mean) @ self._output_weights(hidden - mean)
        return float((guess - targets).square().sum(1).mean())

    def _output_weights(self, centred: Tensor) -> Tensor:
        """Equation 9, with SᵀS where the paper prints SSᵀ."""
        # A small λ amplifies the rounding of a float32 Gram matrix.
        wide = precise(centred) if self.ridge < 0.1 else centred
        return solve_ridge(wide.T @ wide, wide.T @ self.targets.to(wide), self.ridge).to(centred)

    def _on(self, genes: np.ndarray) -> "Elm":
        return replace(self, inputs=self.inputs[:, genes], weights=self.weights[genes])
