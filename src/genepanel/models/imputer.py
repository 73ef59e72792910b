"""Predicting every gene from a panel.

A ridge regression predicts each gene. What is not linear comes from one layer of ELU units that predicts the
leading components. The units are drawn and their output is solved for, so nothing is trained by descent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import generator, precise
from genepanel.data.sketch import Sketch
from genepanel.data.split import Cells, Split
from genepanel.models.inputs import PanelInputs, PanelValues
from genepanel.models.linalg import eigen, gram_of, least_ridge, solve_ridge
from genepanel.models.networks import Schedule, StackedNetwork, squared_error, train_stack
from genepanel.options import Recipe
from genepanel.seeds import derive_seed

MOST_UNITS, CELLS_PER_UNIT, FEWEST_FOR_UNITS, MOST_CELLS = 384, 10, 100, 4000
UNITS_PER_GENE, UNIT_SPREAD = 32, 2.0
MOST_CURVED = 200  # inputs. Beside more, the units add nothing that can be measured.
TUNING_FOLDS, ENOUGH_TO_TUNE = 4, 700  # only as many folds are tried as hold this many cells
LINE_RIDGES, UNIT_RIDGES = np.logspace(-6, 3, 19), torch.logspace(-4, 3, 8)  # times the number of cells
USUAL_RIDGE = 0.003  # times the numbers of cells and inputs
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
class Units:
    """What is not linear in the leading components."""

    network: StackedNetwork
    removed: Tensor
    """Inputs × components: the linear part of the network, which the ridge regression has already."""

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.network(inputs[None])[0] - inputs @ self.removed


@dataclass(frozen=True)
class Regression:
    """XᵀX and XᵀZ in each tuning fold, where Z is the sketch of the genes that are left out."""

    grams: Tensor
    crosses: Tensor
    cells: int
    coordinates: np.ndarray
    """Turns a row of Z into coordinates with the length of the genes that it stands for."""

    @classmethod
    def of(cls, split: Split, inputs: Tensor, known: PanelValues) -> "Regression":
        """`known` is the expression of the genes that are measured."""
        targets = split.sketched[~split.held_out]
        targets -= known.train @ split.sketch.columns[known.genes]
        root = torch.from_numpy(np.sqrt(_relative(split.train.weights))).to(inputs.device)
        right = torch.from_numpy(targets).to(inputs.device).mul_(root)
        in_turn = [slice(fold, None, TUNING_FOLDS) for fold in range(TUNING_FOLDS)]
        grams, crosses = [], []
        for rows in _donor_folds(split, slice(None)) or in_turn:
            grams.append(gram_of(left := inputs[rows] * root[rows]))
            crosses.append(left.T @ right[rows])
        return cls(torch.stack(grams), torch.stack(crosses), len(inputs), split.sketch.coordinates_without(known.genes))

    def part(self, inputs: PanelInputs, genes: list[int], sketch: Sketch) -> "Regression":
        """From these genes alone. The inputs must be the expression itself, as the others then join Z."""
        places, returned = inputs.places(genes), inputs.standardiser.spread[:, None] * sketch.columns[inputs.genes]
        returned[places] = 0
        rows = self.grams[:, places]
        crosses = self.crosses[:, places] + rows @ torch.from_numpy(returned).to(rows)
        return Regression(rows[:, :, places], crosses, self.cells, sketch.coordinates_without(genes))

    @cached_property
    def ridge(self) -> float:
        """One for all the genes left out. The held-out error has one minimum, so the search only goes downhill."""
        crosses = self.crosses @ torch.from_numpy(self.coordinates).to(self.crosses.device)
        gram, cross = self.grams.sum(0), crosses.sum(0)
        tried = ceil(TUNING_FOLDS * ENOUGH_TO_TUNE / self.cells)
        held_grams, held_crosses = self.grams[:tried], crosses[:tried]
        ridges = np.unique((self.cells * LINE_RIDGES).clip(least_ridge(gram)))

        @cache
        def error(place: int) -> float:
            coefficients = solve_ridge(gram - held_grams, cross - held_crosses, ridges[place])
            return float(precise((held_grams @ coefficients - 2 * held_crosses) * coefficients).sum())

        place = int(np.searchsorted(ridges, USUAL_RIDGE * self.cells * len(gram)).clip(max=len(ridges) - 1))
        for step in (1, -1):
            while 0 <= place + step < len(ridges) and error(place + step) < error(place):
                place += step
        return float(ridges[place])

    def solve(self, right: Tensor) -> Tensor:
        """(XᵀX + λI)⁻¹ @ right"""
        return solve_ridge(self.grams.sum(0), right, self.ridge)


def fit_imputer(split: Split, panel: PanelInputs, recipe: Recipe) -> Imputer:
    regression = Regression.of(split, panel.train, PanelValues.of(split, panel.genes, corrected=True))
    cross = torch.from_numpy(cross_products(split.train, panel.train.cpu().numpy())).to(panel.train.device)
    linear = regression.solve(cross.T).contiguous()
    if recipe == "paper":
        return _follow_paper(split, panel, Imputer(None, linear[:0], linear), derive_seed(split.seed, "imputer"))
    if (units := fit_units(split, panel, MOST_UNITS)) is None:
        return Imputer(None, linear[:0], linear)
    decoder = torch.from_numpy(split.train.axes).to(linear).T
    return Imputer(units.network, decoder, linear - units.removed @ decoder)


def cross_products(cells: Cells, inputs: np.ndarray) -> np.ndarray:
    """YᵀX, genes × inputs, with each cell at its weight."""
    return cells.expression.transposed_times(inputs * _relative(cells.weights))


def fit_units(split: Split, panel: PanelInputs, most_units: int) -> Units | None:
    cells, stream = split.train, generator(derive_seed(split.seed, "imputer"))
    # Bulk samples of one donor are nearly one sample, and units would memorise each donor.
    donors = None if cells.single_cell else split.sample.donors
    independent = np.count_nonzero(donors[~split.held_out].sizes()) if donors else len(cells)
    if not most_units or independent < FEWEST_FOR_UNITS or panel.train.shape[1] > MOST_CURVED:
        return None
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
    sides = torch.cat(
        [units, torch.from_numpy(split.components[np.flatnonzero(~split.held_out)[rows]]).to(inputs)], 1
    ).mul_(root)

    # The linear model already has the linear part, so it is removed from the units and of their targets.
    basis = root * torch.cat([inputs, torch.ones_like(root)], 1)
    linear = solve_ridge(gram := gram_of(basis), basis.T @ sides, 10 * least_ridge(gram))
    sides.addmm_(basis, linear, alpha=-1)
    output = _fit_output(sides[:, :count], sides[:, count:], _donor_folds(split, rows))
    removed = linear[:, :count] @ output
    network = StackedNetwork([weights[None], output[None]], [biases[None], -removed[None, -1:]])
    return Units(network, removed[:-1])


def _fit_output(features: Tensor, targets: Tensor, donors: list[np.ndarray] | None) -> Tensor:
    """With a ridge for each component. The cells are in random order."""
    folds: Sequence[np.ndarray | slice] = [slice(None)] if donors is None else donors
    grams, crosses = (
        torch.stack([gram_of(features[rows]) for rows in folds]),
        torch.stack([features[rows].T @ targets[rows] for rows in folds]),
    )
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
