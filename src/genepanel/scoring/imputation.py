"""Predicting every gene from a panel, and the error of that on test cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.data.components import principal_axes
from genepanel.data.dataset import Cells, Dataset
from genepanel.models.assay_model import Imputer
from genepanel.models.network import StackedNetwork
from genepanel.models.training import Schedule, squared_error, train_stack
from genepanel.options import Recipe
from genepanel.scoring.inputs import PanelInputs, stacked

COMPONENTS = 96
FAST = Schedule((100, 100), 4e-3, 128, patience=3, most_checks=40, steps_per_check=40, averaged=True, tolerance=5e-4)
# Table 5 of the RAE paper, which does give a minibatch of 264
PAPER_SINGLE_CELL = Schedule((100,) * 4, 1e-3, 264, patience=5, most_checks=2000)
PAPER_MICROARRAY = Schedule((500,) * 2, 1e-3, 256, patience=5, most_checks=2000)
RIDGES = (1e-8, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1e6)  # times the number of cells


@dataclass(frozen=True)
class Errors:
    """Squared errors on test cells. Panel genes are measured, and have none."""

    by_cell: np.ndarray
    by_gene: np.ndarray
    total_by_cell: np.ndarray
    """Squared distance from the training mean, panel included."""
    total_by_gene: np.ndarray
    correlation: np.ndarray

    def loss(self, weights: np.ndarray) -> float:
        return float(weights @ self.by_cell / max(weights @ self.total_by_cell, 1e-30))

    def explained_by_gene(self) -> np.ndarray:
        """R², or NaN for a gene that does not vary among the test cells."""
        known = ~np.isnan(self.correlation)
        return np.where(known, 1 - self.by_gene / np.maximum(self.total_by_gene, 1e-30), np.nan)


class Imputation:
    def __init__(self, dataset: Dataset, seed: int, device: torch.device, recipe: Recipe = "fast") -> None:
        self.dataset, self.seed, self.device, self.recipe = dataset, seed, device, recipe
        axes = principal_axes(dataset.train.expression, COMPONENTS, seed)
        self.axes = self._tensor(axes)
        self.scores = [self._tensor(cells.expression.times(axes)) for cells in (dataset.train, dataset.validation)]

    def fit(self, panels: Sequence[PanelInputs], brisk: bool = False) -> Iterator[tuple[Imputer, Imputer]]:
        """The imputer and the linear imputer of each panel."""
        if self.recipe == "paper":
            for panel in panels:
                linear = self._with_ridge(panel, None, self.axes.T)[1]
                yield self._follow_paper(panel, linear), linear
            return
        scale = self.scores[0].square().mean().sqrt().clamp_min(1e-12)
        stack = train_stack(
            (stacked([panel.train for panel in panels]), self.scores[0] / scale),
            (stacked([panel.validation for panel in panels]), self.scores[1] / scale),
            self.axes.shape[1],
            squared_error,
            FAST.brisk() if brisk else FAST,
            [self.seed] * len(panels),
        )
        for index, panel in enumerate(panels):
            error, imputer = self._with_ridge(panel, stack.member(index, panel.train.shape[1]), self.axes.T * scale)
            linear_error, linear = self._with_ridge(panel, None, self.axes.T)
            # With few samples the network only adds noise, and the imputer shrinks to the line.
            yield (imputer if error < linear_error else linear), linear

    def _follow_paper(self, panel: PanelInputs, line: Imputer) -> Imputer:
        left_out = np.setdiff1d(np.arange(len(self.dataset.genes)), panel.genes)
        if not len(left_out):
            return line
        linear = line.linear.clone()
        linear[:, left_out] = 0
        parts = self.dataset.train, self.dataset.validation
        train, validation = (self._tensor(cells.expression.columns(left_out)) for cells in parts)
        schedule = PAPER_SINGLE_CELL if self.dataset.values == "counts" else PAPER_MICROARRAY
        data = (panel.train[None], train), (panel.validation[None], validation)
        network = train_stack(*data, len(left_out), squared_error, schedule, [self.seed])
        # Its last layer, with the bias as one more unit, becomes the decoder.
        last = torch.cat([network.weights[-1][0], network.biases[-1][0]])
        decoder = last.new_zeros(len(last), linear.shape[1])
        decoder[:, left_out] = last
        identity = torch.eye(len(last), device=self.device)[None]
        network.weights[-1], network.biases[-1] = identity[:, :-1], identity[:, -1:]
        return Imputer(network, decoder, linear)

    def errors(self, imputer: Imputer, panel: PanelInputs) -> Errors:
        by_cell, sums = [], torch.zeros(6, len(self.dataset.genes), dtype=torch.float64)
        for span, block in self.dataset.test.expression.dense_blocks():
            truth, guess = self._tensor(block), imputer(panel.test[span])
            guess[:, panel.genes] = truth[:, panel.genes]
            error, total = (truth - guess).square_(), truth.square()
            by_cell.append(torch.stack([error.sum(1), total.sum(1)]).cpu())
            weights = self._tensor(self.dataset.test.weights[span].astype(np.float32))
            sums += torch.stack([weights @ x for x in (error, total, truth, guess, guess * guess, truth * guess)]).cpu()
        error, total, truth, guess, guess_squared, product = sums
        cells = self.dataset.test.weights.sum()
        spreads = (total - truth**2 / cells), (guess_squared - guess**2 / cells)
        correlation = (product - truth * guess / cells) / (spreads[0] * spreads[1]).clamp_min(1e-30).sqrt()
        correlation = torch.where(spreads[1] > 1e-5 * guess_squared, correlation.clamp(-1, 1), 0)
        correlation[spreads[0] <= 1e-5 * total] = torch.nan
        cell_error, cell_total = torch.cat(by_cell, 1).double().numpy()
        return Errors(cell_error, error.numpy(), cell_total, total.numpy(), correlation.numpy())

    def _with_ridge(self, panel: PanelInputs, network: StackedNetwork | None, decoder: Tensor) -> tuple[float, Imputer]:
        """Regress what the network leaves on the panel, with the ridge that suits the validation cells.

        Also gives the error on those cells, less that of predicting the mean.
        """
        decoder = decoder[: 0 if network is None else None]

        def outputs(inputs: Tensor) -> Tensor:
            return inputs[:, :0] if network is None else network(inputs[None])[0]

        def weighted(features: Tensor, cells: Cells) -> Tensor:
            return features * self._tensor((cells.weights / cells.weights.mean()).astype(np.float32))[:, None]

        def cross(features: Tensor, cells: Cells) -> Tensor:
            return self._tensor(cells.expression.transposed_times(weighted(features, cells).cpu().numpy())).T

        train, validation = self.dataset.train, self.dataset.validation
        values, vectors = torch.linalg.eigh((weighted(panel.train, train).T @ panel.train).cpu().double())
        values, vectors = values.clamp_min(0).float().to(self.device), vectors.float().to(self.device)
        rotated = panel.train @ vectors
        seen = cross(rotated, train) - weighted(rotated, train).T @ outputs(panel.train) @ decoder
        # The validation error is a quadratic in the weight given to each row of `seen` and `decoder`.
        features = torch.cat([panel.validation @ vectors, outputs(panel.validation)], 1)
        rows = torch.cat([seen, decoder])
        rows[:, panel.genes] = 0  # only the genes left out count
        curvature = (weighted(features, validation).T @ features) * (rows @ rows.T)
        agreement = (rows * cross(features, validation)).sum(1)

        def error(shrink: Tensor) -> float:
            weights = torch.cat([shrink, shrink.new_ones(len(decoder))])
            return float(weights @ curvature @ weights - 2 * weights @ agreement)

        supported = values > 1e-6 * values.max()
        shrink = min((supported / (values + ridge * len(rotated)) for ridge in RIDGES), key=error)
        return error(shrink), Imputer(network, decoder, vectors @ (shrink[:, None] * seen))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)
