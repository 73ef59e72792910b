"""How much of the targets a panel recovers through the cheap decoder."""

import torch
from torch import Tensor

from genepanel.compute import precise
from genepanel.models.ridge import RIDGE, RandomUnits, fit_decoder
from genepanel.selectors.problem import Problem


class Reconstruction:
    """Values and gains are sums of squares. A panel gene recovers its own private part as well."""

    def __init__(self, problem: Problem, k: int, seed: int) -> None:
        self.problem = problem
        self.inputs, self.targets = problem.standardised, problem.targets
        self.units = RandomUnits.draw(k, len(problem.cells), seed, problem.device)
        self.ridge = RIDGE * len(problem.cells)
        self.lengths = self.inputs.square().sum(0)
        self.overlaps: dict[int, Tensor] = {}

    def screen(self, panel: list[int]) -> tuple[Tensor, Tensor]:
        """For every candidate, the gain of a linear term in it, and the private part that it adds."""
        residual, unexplained = self.targets, self.lengths
        if panel:
            features = self._features(self.inputs[:, panel])
            residual = residual - features @ fit_decoder(features, residual)[0]
            unexplained = (unexplained - self._explained_by(panel)).clamp_min(0)
        gains = (self.inputs.T @ residual).square().sum(1) / (unexplained + self.ridge)
        return gains, torch.minimum(self.problem.private, unexplained * self.problem.spread.square())

    def refit(self, panel: list[int], slot: int, rivals: list[int]) -> Tensor:
        """The value of the panel with each rival in turn put in at `slot`."""
        panels = [[*panel[:slot], rival, *panel[slot:]] for rival in rivals]
        genes = self.inputs[:, torch.tensor(panels, device=self.inputs.device)].movedim(1, 0)
        return fit_decoder(self._features(genes), self.targets)[1]

    def validation_loss(self, panel: list[int]) -> float:
        inputs, targets = self.problem.held_out
        genes = sorted(panel)
        features = self.units.features(self.inputs[:, genes])
        mean = features.mean(0)
        coefficients = fit_decoder(features - mean, self.targets)[0]
        error = (self.units.features(inputs[:, genes]) - mean) @ coefficients - targets
        return float(error.square().sum(1).mean() - self.problem.private[genes].sum() / len(self.inputs))

    def _features(self, genes: Tensor) -> Tensor:
        features = self.units.features(genes)
        return features.sub_(features.mean(-2, keepdim=True))

    def _explained_by(self, panel: list[int]) -> Tensor:
        if new := [gene for gene in panel if gene not in self.overlaps]:
            self.overlaps.update(zip(new, self.inputs[:, new].T @ self.inputs, strict=True))
        overlaps = torch.stack([self.overlaps[gene] for gene in panel])
        gram = precise(overlaps[:, panel]) + 0.01 * self.ridge * torch.eye(len(panel), device=overlaps.device)
        factor = torch.linalg.cholesky_ex(gram).L.float()
        return torch.linalg.solve_triangular(factor, overlaps, upper=False).square().sum(0)
