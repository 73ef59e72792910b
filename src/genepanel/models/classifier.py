"""Telling cell types from a panel, with every type counting equally."""

import numpy as np
import torch
from torch import Tensor

from genepanel.data.split import Split
from genepanel.models.logistic import Logistic
from genepanel.models.network import StackedNetwork
from genepanel.models.solves import like
from genepanel.models.training import Schedule, cross_entropy, train_stack
from genepanel.options import Recipe
from genepanel.readers.columns import Groups
from genepanel.seeds import derive_seed

RIDGE, FEW_GENES = 3.0, 20  # beyond them the ridge grows, or a larger panel would seem no better
CELLS, FEWEST_OF_A_TYPE = 8000, 400  # only abundant types are thinned out
NEVER = -1e4  # the logit of a type without training cells
# Table 6 of the RAE paper
PAPER_CELL_TYPES = Schedule((100, 100), 1e-3, 64, patience=5, most_checks=2000)
PAPER_SUBTYPES = Schedule((16,), 1e-3, 32, patience=5, most_checks=2000)
PAPER_CLASSIFIERS = 10


def fit_classifier(split: Split, inputs: Tensor, recipe: Recipe, level: str | None = None) -> StackedNetwork | None:
    """From the training cells' inputs to logits. Only the paper's recipe gives a stack of more than one.

    `level` names a column of labels other than the finest.
    """
    labels, seed = (
        split.train.design.levels[level] if level else split.train.labels,
        derive_seed(split.seed, "classifier"),
    )
    if labels is None or not labels.sizes().any():
        return None
    if recipe == "paper":
        return _follow_paper(split, labels, inputs, seed)
    present = np.flatnonzero(labels.sizes())
    rows = labels.at_most(max(FEWEST_OF_A_TYPE, CELLS // len(present)), seed)
    codes, weights = np.searchsorted(present, labels.codes[rows]), split.train.weights[rows]
    weights = weights / np.bincount(codes, weights)[codes] * len(rows) / len(present)
    truth, balance = (like(torch.from_numpy(x), inputs) for x in (np.eye(len(present))[:, codes], weights))
    ridge = RIDGE * max(1, inputs.shape[1] / FEW_GENES) ** 1.5
    fitted = (
        Logistic(truth.contiguous(), balance, ridge).fit(torch.cat([torch.ones_like(balance)[None], inputs[rows].T])).T
    )
    coefficients = fitted.new_zeros(len(fitted), len(labels.names))
    coefficients[0], coefficients[:, present] = NEVER, fitted
    return StackedNetwork([coefficients[None, 1:]], [coefficients[None, :1]])


def _follow_paper(split: Split, labels: Groups, inputs: Tensor, seed: int) -> StackedNetwork:
    # The loss on a type that training lacks only grows, and would stop it early.
    known = np.isin(labels.codes, np.flatnonzero(labels[~split.validation].sizes()))
    train, validation = (
        (inputs[rows].expand(PAPER_CLASSIFIERS, -1, -1), torch.from_numpy(labels.codes[rows]).to(inputs.device))
        for rows in (known & ~split.validation, known & split.validation)
    )
    schedule = PAPER_CELL_TYPES if split.sample.values == "counts" else PAPER_SUBTYPES
    seeds = [derive_seed(seed, "member", index) for index in range(PAPER_CLASSIFIERS)]
    return train_stack(
        train, validation if len(validation[1]) else train, len(labels.names), cross_entropy, schedule, seeds
    )
