"""Predicting every gene from a panel.

A ridge regression predicts each gene. What is not linear comes from one layer of ELU units that predicts the
leading components. The units are drawn and their output is solved for, so nothing is trained by descent.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import generator
from genepanel.data.split import Split
from genepanel.models.inputs import PanelInputs
from genepanel.models.network import StackedNetwork
from genepanel.models.solves import eigen
from genepanel.models.training import Schedule, squared_error, train_stack
from genepanel.options import Recipe
from genepanel.seeds import derive_seed

MOST_UNITS, CELLS_PER_UNIT, FEWEST_FOR_UNITS, MOST_CELLS = 384, 10, 100, 4000
UNITS_PER_GENE, UNIT_SPREAD = 32, 2.0
TUNING_FOLDS, ENOUGH_TO_TUNE = 4, 700  # only as many folds are tried as hold this many cells
LINE_RIDGES, UNIT_RIDGES = torch.logspace(-6, 3, 19), torch.logspace(-4, 3, 8)  # times the number of cells
# Table 5 of the RAE paper, which does give a minibatch of 264
PAPER_SINGLE_CELL = Schedule((100,) * 4, 1e-3, 264, patience=5, most_checks=2000)
PAPER_MICROARRAY = Schedule((500,) * 2, 1e-3, 256, patience=5, most_checks=2000)


@dataclass(frozen=True)
class Imputer:
    """Expression is predicted as `network(x) @ decoder + x @ linear`."""

    network: StackedNetwork | None
    decoder: Tensor
    """Network outputs × genes."""
    linear: Tensor
    """Panel genes × genes."""

    def outputs(self, inputs: Tensor) -> Tensor:
        return inputs[:, :0] if self.network is None else self.network(inputs[None])[0]

    def factors(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Two thin matrices whose product is the prediction."""
        return torch.cat([inputs, self.outputs(inputs)], 1), torch.cat([self.linear, self.decoder])

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.mm(*self.factors(inputs))


def fit_imputers(
    split: Split, panel: PanelInputs, recipe: Recipe, most_units: int = MOST_UNITS
) -> tuple[Imputer, Imputer]:
    """The imputer, and its linear part alone."""
    line, seed = _fit_line(split, panel), derive_seed(split.seed, "imputer")
    if recipe == "paper":
        return _follow_paper(split, panel, line, seed), line
    return _add_units(split, panel, line, most_units, seed), line


def _fit_line(split: Split, panel: PanelInputs) -> Imputer:
    """With one ridge for all the genes left out."""
    cells, inputs = split.train, panel.train
    weighted, folds = inputs * _relative(cells.weights, inputs), _tuning_folds(split, np.arange(len(cells)))
    genes, typical = cells.typical_genes
    targets = torch.from_numpy(typical * ~np.isin(genes, panel.genes)).to(inputs.device)
    grams, crosses = (torch.stack([weighted[rows].T @ side[rows] for rows in folds]) for side in (inputs, targets))
    ridges = len(cells) * LINE_RIDGES.to(inputs)
    errors = torch.zeros_like(ridges)
    for shrinks, seen, held_gram, held_cross in _held_out(grams, crosses, ridges, len(cells)):
        errors += ((shrinks @ (held_gram * (seen @ seen.T)) - 2 * (seen * held_cross).sum(1)) * shrinks).sum(1)
    cross = torch.from_numpy(cells.expression.transposed_times(weighted.cpu().numpy())).to(inputs.device)
    values, vectors = eigen(grams.sum(0))
    inverse = vectors * ((values > 1e-6 * values.max()) / (values + ridges[errors.argmin()])) @ vectors.T
    return Imputer(None, cross.T[:0], (cross @ inverse).T)


def _add_units(split: Split, panel: PanelInputs, line: Imputer, most_units: int, seed: int) -> Imputer:
    cells, stream = split.train, generator(seed)
    # Bulk samples of one donor are nearly one sample, and units would learn each donor by heart.
    donors = None if cells.single_cell else split.sample.donors
    if (np.count_nonzero(donors[~split.held_out].sizes()) if donors else len(cells)) < FEWEST_FOR_UNITS:
        return line
    rows = torch.randperm(len(cells), generator=stream)[:MOST_CELLS].numpy()
    inputs, root = panel.train[rows], _relative(cells.weights[rows], panel.train).sqrt()
    count = min(most_units, UNITS_PER_GENE * inputs.shape[1], len(rows) // CELLS_PER_UNIT)
    # Each unit bends midway between two cells, so that units lie where the cells do.
    first, second = inputs[torch.randint(len(rows), (2, count), generator=stream)]
    weights = (first - second).T
    weights = UNIT_SPREAD * weights / (inputs @ weights).std(0).clamp_min(1e-6)
    biases = -((first + second).T / 2 * weights).sum(0, keepdim=True)
    units = root * torch.nn.functional.elu(inputs @ weights + biases)
    targets = root * torch.from_numpy(cells.components[rows]).to(inputs)

    # The line has the linear part already, so it is taken out of both sides.
    basis = root * torch.cat([inputs, torch.ones_like(root)], 1)
    values, vectors = eigen(basis.T @ basis)
    inverse = vectors * ((values > 1e-5 * values.max()) / values.clamp_min(1e-12)) @ vectors.T
    linear_units, linear_targets = (inverse @ (basis.T @ side) for side in (units, targets))
    output = _fit_output(units - basis @ linear_units, targets - basis @ linear_targets, _tuning_folds(split, rows))
    removed, decoder = linear_units @ output, torch.from_numpy(cells.axes).to(inputs).T
    network = StackedNetwork([weights[None], output[None]], [biases[None], -removed[None, -1:]])
    return Imputer(network, decoder, torch.addmm(line.linear.T, decoder.T, removed[:-1].T, alpha=-1).T)


def _fit_output(features: Tensor, targets: Tensor, folds: list[np.ndarray]) -> Tensor:
    """With a ridge for each component."""
    grams, crosses = (torch.stack([features[rows].T @ side[rows] for rows in folds]) for side in (features, targets))
    ridges = len(features) * UNIT_RIDGES.to(features)
    errors = features.new_zeros(len(ridges), targets.shape[1])
    for shrinks, seen, held_gram, held_cross in _held_out(grams, crosses, ridges, len(features)):
        coefficients = shrinks[..., None] * seen
        errors += ((held_gram @ coefficients - 2 * held_cross) * coefficients).sum(1)
    values, vectors = eigen(grams.sum(0))
    shrinks = (values > 1e-6 * values.max())[:, None] / (values[:, None] + ridges[errors.argmin(0)])
    return vectors @ (vectors.T @ crosses.sum(0) * shrinks)


def _tuning_folds(split: Split, rows: np.ndarray) -> list[np.ndarray]:
    """Positions in `rows`. Donors stay whole, or a ridge would be chosen that learns each donor by heart."""
    donors, units = split.sample.donors, np.arange(len(rows))
    if donors and (codes := np.unique(donors.codes[~split.held_out][rows], return_inverse=True)[1]).max() >= 2:
        units = codes
    return [np.flatnonzero(units % TUNING_FOLDS == fold) for fold in range(min(TUNING_FOLDS, units.max() + 1))]


def _held_out(
    grams: Tensor, crosses: Tensor, ridges: Tensor, cells: int
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """For each tuning fold, in the eigenbasis of the others: 1 / (eigenvalue + ridge), their XᵀY, its XᵀX and XᵀY."""
    for gram, cross in islice(zip(grams, crosses, strict=True), ceil(TUNING_FOLDS * ENOUGH_TO_TUNE / cells)):
        values, vectors = eigen(grams.sum(0) - gram)
        shrinks = (values > 1e-6 * values.max()) / (values + ridges[:, None])
        yield shrinks, vectors.T @ (crosses.sum(0) - cross), vectors.T @ gram @ vectors, vectors.T @ cross


def _follow_paper(split: Split, panel: PanelInputs, line: Imputer, seed: int) -> Imputer:
    left_out = np.setdiff1d(np.arange(len(split.sample.genes)), panel.genes)
    if not len(left_out):
        return line
    linear = line.linear.clone()
    linear[:, left_out] = 0
    train, validation = (
        (panel.train[None, rows], torch.from_numpy(split.train.expression[rows].columns(left_out)).to(linear))
        for rows in (~split.validation, split.validation)
    )
    schedule = PAPER_SINGLE_CELL if split.sample.values == "counts" else PAPER_MICROARRAY
    network = train_stack(train, validation, len(left_out), squared_error, schedule, [seed])
    # Its last layer, with the bias as one more unit, becomes the decoder.
    last = torch.cat([network.weights[-1][0], network.biases[-1][0]])
    decoder = last.new_zeros(len(last), linear.shape[1])
    decoder[:, left_out] = last
    identity = torch.eye(len(last), device=last.device)[None]
    network.weights[-1], network.biases[-1] = identity[:, :-1], identity[:, -1:]
    return Imputer(network, decoder, linear)


def _relative(weights: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy((weights / weights.mean()).astype(np.float32)).to(like.device)[:, None]
