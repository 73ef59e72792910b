"""Predicting every gene from a panel.

A ridge regression predicts each gene. What is not linear comes from one layer of ELU units that predicts the
leading components. The units are drawn and their output is solved for, so nothing is trained by descent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import generator
from genepanel.data.split import Cells, Split
from genepanel.models.inputs import PanelInputs
from genepanel.models.linalg import eigen, gram_of
from genepanel.models.networks import Schedule, StackedNetwork, squared_error, train_stack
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

    def factors(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Two thin matrices whose product is the prediction."""
        outputs = inputs[:, :0] if self.network is None else self.network(inputs[None])[0]
        return torch.cat([inputs, outputs], 1), torch.cat([self.linear, self.decoder])

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.mm(*self.factors(inputs))


@dataclass(frozen=True)
class Solution:
    """All of an imputer that is solved for. None of it spans the genes, so that a score can do without the rest."""

    inverse: Tensor
    """(XᵀX + λI)⁻¹"""
    network: StackedNetwork | None = None
    removed: Tensor | None = None
    """Inputs × components: the linear part of the network, which the ridge regression has already."""

    def weights(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Expression is predicted as a sum of the rows of XᵀY and of the components' axes, with these weights."""
        if self.network is None or self.removed is None:
            return inputs @ self.inverse, inputs[:, :0]
        return inputs @ self.inverse, self.network(inputs[None])[0] - inputs @ self.removed


def fit_imputer(split: Split, panel: PanelInputs, recipe: Recipe) -> Imputer:
    solution = solve_imputer(split, panel, MOST_UNITS if recipe == "fast" else 0)
    cross = torch.from_numpy(cross_products(split.train, panel.train.cpu().numpy())).to(panel.train.device)
    linear = solution.inverse @ cross.T
    if solution.network is None or solution.removed is None:
        line = Imputer(None, linear[:0], linear)
        return _follow_paper(split, panel, line, derive_seed(split.seed, "imputer")) if recipe == "paper" else line
    decoder = torch.from_numpy(split.train.axes).to(linear).T
    return Imputer(solution.network, decoder, linear - solution.removed @ decoder)


def cross_products(cells: Cells, inputs: np.ndarray) -> np.ndarray:
    """YᵀX, genes × inputs, with each cell at its weight."""
    return cells.expression.transposed_times(inputs * _relative(cells.weights))


def solve_imputer(split: Split, panel: PanelInputs, most_units: int) -> Solution:
    line, cells = Solution(_ridge_inverse(split, panel)), split.train
    # Bulk samples of one donor are nearly one sample, and units would memorise each donor.
    donors = None if cells.single_cell else split.sample.donors
    independent = np.count_nonzero(donors[~split.held_out].sizes()) if donors else len(cells)
    return _add_units(split, panel, line, most_units) if most_units and independent >= FEWEST_FOR_UNITS else line


def _ridge_inverse(split: Split, panel: PanelInputs) -> Tensor:
    """With one ridge for all the genes left out."""
    cells, inputs = split.train, panel.train
    genes, typical = cells.typical_genes
    weights, targets, left_out = (
        torch.from_numpy(x).to(inputs.device) for x in (_relative(cells.weights), typical, ~np.isin(genes, panel.genes))
    )
    in_turn = [slice(fold, None, TUNING_FOLDS) for fold in range(TUNING_FOLDS)]
    weighted, folds = inputs * weights, _donor_folds(split, slice(None)) or in_turn
    grams, crosses = _by_fold(weighted, inputs, folds), _by_fold(weighted, targets, folds)
    ridges = len(cells) * LINE_RIDGES.to(inputs)
    errors = torch.zeros_like(ridges)
    for shrinks, seen, held_gram, held_cross in _held_out(grams, crosses * left_out, ridges, len(cells)):
        errors += ((shrinks @ (held_gram * (seen @ seen.T)) - 2 * (seen * held_cross).sum(1)) * shrinks).sum(1)
    values, vectors = eigen(grams.sum(0))
    return vectors * _shrinks(values, ridges[errors.argmin()]) @ vectors.T


def _add_units(split: Split, panel: PanelInputs, line: Solution, most_units: int) -> Solution:
    cells, stream = split.train, generator(derive_seed(split.seed, "imputer"))
    rows = torch.randperm(len(cells), generator=stream)[:MOST_CELLS].numpy()
    inputs = panel.train[rows]
    root = torch.from_numpy(np.sqrt(_relative(cells.weights[rows]))).to(inputs.device)
    count = min(most_units, UNITS_PER_GENE * inputs.shape[1], len(rows) // CELLS_PER_UNIT)
    # Each unit bends midway between two cells, so that units lie where the cells do.
    first, second = inputs[torch.randint(len(rows), (2, count), generator=stream)]
    weights, centred = (first - second).T, inputs - inputs.mean(0)
    variances = (gram_of(centred) @ weights * weights).sum(0) / (len(rows) - 1)
    weights = UNIT_SPREAD * weights / variances.clamp_min(1e-12).sqrt()
    biases = -((first + second).T / 2 * weights).sum(0, keepdim=True)
    units = torch.nn.functional.elu_(torch.addmm(biases, inputs, weights))
    sides = torch.cat([units, torch.from_numpy(cells.components[rows]).to(inputs)], 1).mul_(root)

    # The linear model already has the linear part, so it is removed from the units and of their targets.
    basis = root * torch.cat([inputs, torch.ones_like(root)], 1)
    values, vectors = eigen(gram_of(basis))
    inverse = vectors * ((values > 1e-5 * values.max()) / values.clamp_min(1e-12)) @ vectors.T
    linear = inverse @ (basis.T @ sides)
    sides.addmm_(basis, linear, alpha=-1)
    output = _fit_output(sides[:, :count], sides[:, count:], _donor_folds(split, rows))
    removed = linear[:, :count] @ output
    network = StackedNetwork([weights[None], output[None]], [biases[None], -removed[None, -1:]])
    return replace(line, network=network, removed=removed[:-1])


def _fit_output(features: Tensor, targets: Tensor, donors: list[np.ndarray] | None) -> Tensor:
    """With a ridge for each component. The cells are in random order."""
    folds: Sequence[np.ndarray | slice] = [slice(None)] if donors is None else donors
    grams, crosses = torch.stack([gram_of(features[rows]) for rows in folds]), _by_fold(features, targets, folds)
    ridges = len(features) * UNIT_RIDGES.to(features)
    values, vectors = eigen(grams.sum(0))
    shrinks, seen = _shrinks(values, ridges[:, None]), vectors.T @ crosses.sum(0)
    if donors:
        errors = features.new_zeros(len(ridges), targets.shape[1])
        for own_shrinks, own_seen, held_gram, held_cross in _held_out(grams, crosses, ridges, len(features)):
            coefficients = own_shrinks[..., None] * own_seen
            errors += ((held_gram @ coefficients - 2 * held_cross) * coefficients).sum(1)
    else:  # a cell's error when it is left out is its residual over 1 − its leverage
        rotated = features[:ENOUGH_TO_TUNE] @ vectors
        residuals = (rotated @ (shrinks[..., None] * seen)).sub_(targets[:ENOUGH_TO_TUNE]).square_()
        errors = ((1 - shrinks @ rotated.square().T).clamp_min(1e-3)[:, None] ** -2 @ residuals)[:, 0]
    return vectors @ (seen * shrinks[errors.argmin(0)].T)


def _donor_folds(split: Split, rows: np.ndarray | slice) -> list[np.ndarray] | None:
    """Positions in `rows`. Each donor stays in one fold, or the chosen ridge would overfit to donors."""
    donors = split.sample.donors
    if not donors or (codes := np.unique(donors.codes[~split.held_out][rows], return_inverse=True)[1]).max() < 2:
        return None
    return [np.flatnonzero(codes % TUNING_FOLDS == fold) for fold in range(min(TUNING_FOLDS, codes.max() + 1))]


def _by_fold(left: Tensor, right: Tensor, folds: Sequence[np.ndarray | slice]) -> Tensor:
    return torch.stack([left[rows].T @ right[rows] for rows in folds])


def _held_out(
    grams: Tensor, crosses: Tensor, ridges: Tensor, cells: int
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """For each tuning fold, in the eigenbasis of the others: 1 / (eigenvalue + ridge), their XᵀY, its XᵀX and XᵀY."""
    for gram, cross in islice(zip(grams, crosses, strict=True), ceil(TUNING_FOLDS * ENOUGH_TO_TUNE / cells)):
        values, vectors = eigen(grams.sum(0) - gram)
        seen = vectors.T @ (crosses.sum(0) - cross)
        yield _shrinks(values, ridges[:, None]), seen, vectors.T @ gram @ vectors, vectors.T @ cross


def _shrinks(eigenvalues: Tensor, ridges: Tensor) -> Tensor:
    """Directions that hold only rounding error are left out."""
    return (eigenvalues > 1e-6 * eigenvalues.max()) / (eigenvalues + ridges)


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


def _relative(weights: np.ndarray) -> np.ndarray:
    return (weights / weights.mean()).astype(np.float32)[:, None]
