"""How much of all genes' variance a panel recovers through the cheap decoder."""

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import precise
from genepanel.models.ridge import RIDGE, RandomUnits, fit_decoder
from genepanel.selection.problem import Problem

NONLINEAR_UP_TO = 24  # genes; after that a newcomer's curves add too little to be worth a refit


class Reconstruction:
    """Gains are shares of the total variance. A panel gene also recovers its own private part."""

    def __init__(self, problem: Problem, k: int, seed: int, targets: Tensor | None = None) -> None:
        self.problem, self.inputs = problem, problem.standardised
        self.targets = problem.targets if targets is None else targets
        self.given = problem.inputs[:, :0] if problem.conditioned else problem.given
        self.units = RandomUnits.draw(self.given.shape[1] + k, len(problem.cells), seed, problem.device)
        self.ridge = RIDGE * len(problem.cells)
        self.total = problem.total_variance * len(problem.cells)
        self.given_overlaps = self.given.T @ self.inputs
        self.overlaps: dict[int, Tensor] = {}
        self.focus(np.arange(len(problem.candidates)))

    def focus(self, genes: np.ndarray) -> None:
        """Screen only these candidates from now on."""
        self.screened = torch.from_numpy(genes).to(self.inputs.device)
        self.screened_inputs = self.inputs if len(genes) == self.inputs.shape[1] else self.inputs[:, self.screened]
        self.lengths = torch.linalg.vector_norm(self.screened_inputs, dim=0).square()

    def screen(self, panel: list[int]) -> Tensor:
        """For every candidate, the gain from a linear term in it."""
        self.panel, self.value = panel, self.inputs.new_zeros(())
        residual, unexplained = self.targets, self.lengths
        genes = torch.cat([self.given, self.inputs[:, panel]], 1)
        if genes.shape[1]:
            features = self._features(genes)
            coefficients, value = fit_decoder(features, residual)
            residual, self.value = residual - features @ coefficients, value
            unexplained = (unexplained - self._explained_by(genes, panel)).clamp_min(0)
        shared = (residual.T @ self.screened_inputs).square().sum(0) / (unexplained + self.ridge)
        private = self.problem.private[self.screened].minimum(unexplained * self.problem.spread[self.screened] ** 2)
        self.private, self.gains = self.inputs.new_zeros(2, self.inputs.shape[1])
        self.private[self.screened], self.gains[self.screened] = private, (shared + private) / self.total
        return self.gains

    def refit(self, rivals: list[int]) -> Tensor:
        """The gain of each rival over the panel last screened, with the units rebuilt to take it in."""
        if self.given.shape[1] + len(self.panel) >= NONLINEAR_UP_TO:
            return self.gains[rivals]
        genes = torch.cat([self.given, self.inputs[:, self.panel]], 1).expand(len(rivals), -1, -1)
        features = self._features(torch.cat([genes, self.inputs[:, rivals].T[..., None]], 2))
        return ((fit_decoder(features, self.targets)[1] - self.value).float() + self.private[rivals]) / self.total

    def residual_correlations(self, genes: list[int]) -> Tensor:
        """Between these candidates, given the panel last screened."""
        known, values = torch.cat([self.given, self.inputs[:, self.panel]], 1), self.inputs[:, genes]
        residual = torch.nn.functional.normalize(values - known @ fit_decoder(known, values)[0], dim=0)
        return residual.T @ residual

    def validation_loss(self, panel: list[int]) -> float:
        inputs, targets = self.problem.held_out
        genes = sorted(panel)
        given = inputs[:, :0] if self.problem.conditioned else self.problem.given_in(self.problem.held_out_cells)
        features = self.units.features(torch.cat([self.given, self.inputs[:, genes]], 1))
        mean = features.mean(0)
        coefficients = fit_decoder(features - mean, self.targets)[0]
        error = (self.units.features(torch.cat([given, inputs[:, genes]], 1)) - mean) @ coefficients - targets
        return float(error.square().sum(1).mean() - self.problem.private[genes].sum() / len(self.inputs))

    def _features(self, genes: Tensor) -> Tensor:
        features = self.units.features(genes)
        return features.sub_(features.mean(-2, keepdim=True))

    def _explained_by(self, genes: Tensor, panel: list[int]) -> Tensor:
        if new := [gene for gene in panel if gene not in self.overlaps]:
            self.overlaps.update(zip(new, (self.inputs[:, new].T @ self.inputs).split(1), strict=True))
        overlaps = torch.cat([self.given_overlaps, *(self.overlaps[gene] for gene in panel)])[:, self.screened]
        gram = precise(genes.T @ genes) + 0.01 * self.ridge * torch.eye(len(overlaps), device=overlaps.device)
        factor = torch.linalg.cholesky_ex(gram).L.float()
        return torch.linalg.solve_triangular(factor, overlaps, upper=False).square().sum(0)
