"""How much of all genes' variance a panel recovers through the cheap decoder."""

from collections.abc import Generator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from genepanel.models.linalg import gram_of, whitener
from genepanel.models.ridge import LINEAR_GAIN, RIDGE, RandomUnits, fit_decoder
from genepanel.selection.problem import Problem

# Beyond this many genes curves add too little, and a screen needs no pass over the cells. Noise hides them sooner.
NONLINEAR_UP_TO, NONLINEAR_IN_SINGLE_CELLS = 24, 8
CURVED_TARGETS = 16


class Reconstruction:
    """Gains are shares of the total variance. A panel gene also recovers its own unique variance."""

    def __init__(self, problem: Problem, k: int, seed: int, targets: Tensor | None = None) -> None:
        # Standardised, and stored gene by gene, since every step takes out a few.
        self.by_gene = problem.inputs.T.clone(memory_format=torch.contiguous_format).div_(problem.spread[:, None])
        self.problem, self.inputs = problem, self.by_gene.T
        self.targets = problem.targets if targets is None else targets
        self.given = problem.inputs[:, :0] if problem.conditioned else problem.given
        self.units = RandomUnits.draw(self.given.shape[1] + k, len(problem.cells), seed, problem.device)
        self.curved_up_to = NONLINEAR_IN_SINGLE_CELLS if problem.cells.single_cell else NONLINEAR_UP_TO
        self.ridge = RIDGE * len(problem.cells)
        self.total = problem.total_variance * len(problem.cells)
        self.given_overlaps, self.given_gram = self.given.T @ self.inputs, self.given.T @ self.given
        self.all_overlaps: dict[int, Tensor] = {}
        self.refitted: dict[tuple[int, ...], tuple[Tensor, ...]] = {}
        self.focus(None)

    def focus(self, genes: np.ndarray | None) -> None:
        """Screen only these candidates from now on, or with None all. They are sorted, and hold the panel."""
        self.genes = np.arange(self.inputs.shape[1]) if genes is None else genes
        self.screened = slice(None) if genes is None else self.problem.tensor(genes)
        self.screened_inputs = self.inputs if genes is None else self._columns(genes)
        self.overlaps = self.all_overlaps if genes is None else {}

    def screen(self, panel: list[int]) -> Tensor:
        """For every candidate, the gain from a linear term in it."""
        self.panel, self.value = list(panel), self.inputs.new_zeros(())
        lengths, cross, given_cross = self._products
        unexplained, shared = lengths[self.screened], cross[self.screened]
        if self.given.shape[1] or panel:
            overlaps, taken = self._overlaps_of(panel), self.problem.tensor(np.array(panel, int))
            with_panel = overlaps[:, self.problem.tensor(np.searchsorted(self.genes, panel))]
            gram = torch.cat([torch.cat([self.given_gram, self.given_overlaps[:, taken].T]), with_panel], 1)
            whiten = whitener(gram, self.ridge / LINEAR_GAIN**2)
            self.along = along = whiten @ overlaps
            unexplained = (unexplained - along.square().sum(0)).clamp_min(0)
            shared = shared - along.T @ (whiten @ torch.cat([given_cross, cross[taken]]))
        if 0 < self.given.shape[1] + len(panel) < self.curved_up_to:
            # What the units explain is no gain. It lies in the few targets that the panel predicts best.
            features, coefficients, self.value = self.refitted.get(tuple(panel)) or self._fit(self._known())
            fitted = features @ coefficients
            best = fitted.square().sum(0).topk(min(CURVED_TARGETS, fitted.shape[1])).indices
            shared[:, best] = ((self.targets[:, best] - fitted[:, best]).T @ self.screened_inputs).T
        private = self.problem.private[self.screened].minimum(unexplained * self.problem.spread[self.screened] ** 2)
        self.private, self.gains = self.inputs.new_zeros(2, self.inputs.shape[1])
        self.private[self.screened] = private
        self.gains[self.screened] = (shared.square().sum(1) / (unexplained + self.ridge) + private) / self.total
        return self.gains

    def refit(self, rivals: list[int]) -> Tensor:
        """The gain of each rival over the panel last screened, with the units as well."""
        if self.given.shape[1] + len(self.panel) >= self.curved_up_to:
            return self.gains[rivals]
        each = torch.cat([self._known().expand(len(rivals), -1, -1), self._columns(rivals).T[..., None]], 2)
        fits = self._fit(each)
        # The winner's fit serves the next screen.
        self.refitted = {(*self.panel, rival): tuple(part[i] for part in fits) for i, rival in enumerate(rivals)}
        return ((fits[2] - self.value).float() + self.private[rivals]) / self.total

    def in_turn(self, shortlist: list[int]) -> Generator[np.ndarray, int, None]:
        """The gains of these candidates over the panel last screened, and again each time that one of them is taken.

        Each is discounted by what it shares with the one taken, beyond the panel.
        """
        values, along = self._columns(shortlist), self.along[:, np.searchsorted(self.genes, shortlist)]
        covariance, gains = (gram_of(values) - along.T @ along).cpu().numpy(), self.gains[shortlist].cpu().numpy()
        variances = covariance.diagonal().clip(1e-12)
        while True:
            taken = yield gains
            gains = gains * (1 - covariance[taken] ** 2 / variances / variances[taken]).clip(1e-6)

    def validation_loss(self, panel: list[int]) -> float:
        inputs, targets = self.problem.held_out
        genes = sorted(panel)
        given = inputs[:, :0] if self.problem.conditioned else self.problem.given_in(self.problem.held_out_cells)
        features = self.units.features(torch.cat([self.given, self._columns(genes)], 1))
        mean = features.mean(0)
        coefficients = fit_decoder(features - mean, self.targets)[0]
        error = (self.units.features(torch.cat([given, inputs[:, genes]], 1)) - mean) @ coefficients - targets
        return float(error.square().sum(1).mean() - self.problem.private[genes].sum() / len(self.inputs))

    def _columns(self, genes: list[int] | np.ndarray) -> Tensor:
        return self.by_gene.index_select(0, self.problem.tensor(np.asarray(genes, int))).T

    def _known(self) -> Tensor:
        return torch.cat([self.given.T, self._columns(self.panel).T]).T

    def _fit(self, genes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The centred features, the decoder's coefficients, and what it explains."""
        features = self.units.features(genes)
        features.sub_(features.mean(-2, keepdim=True))
        return features, *fit_decoder(features, self.targets)

    @cached_property
    def _products(self) -> tuple[Tensor, Tensor, Tensor]:
        """Products of each candidate with itself and the targets, and of the included genes with the targets."""
        lengths = torch.linalg.vector_norm(self.by_gene, dim=1).square()
        return lengths, self.inputs.T @ self.targets, self.given.T @ self.targets

    def _overlaps_of(self, panel: list[int]) -> Tensor:
        """The included genes and these × the candidates in focus."""
        if new := [gene for gene in panel if gene not in self.overlaps]:
            self.overlaps.update(zip(new, (self._columns(new).T @ self.screened_inputs).split(1), strict=True))
        return torch.cat([self.given_overlaps[:, self.screened], *(self.overlaps[gene] for gene in panel)])
