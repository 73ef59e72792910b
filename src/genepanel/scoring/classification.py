"""Telling cell types from a panel."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from genepanel.data.dataset import Dataset
from genepanel.models.network import StackedNetwork
from genepanel.models.training import Schedule, cross_entropy, train_stack
from genepanel.options import Recipe
from genepanel.readers.columns import Groups
from genepanel.scoring.inputs import PanelInputs, stacked

FAST = Schedule((100, 100), 4e-3, 128, patience=3, most_checks=40, steps_per_check=40, averaged=True, tolerance=5e-4)
# Table 6 of the RAE paper
PAPER_CELL_TYPES = Schedule((100, 100), 1e-3, 64, patience=5, most_checks=2000)
PAPER_SUBTYPES = Schedule((16,), 1e-3, 32, patience=5, most_checks=2000)


def fit_classifiers(
    dataset: Dataset, panels: Sequence[PanelInputs], seeds: Sequence[int], recipe: Recipe, brisk: bool = False
) -> list[list[StackedNetwork]]:
    """For each panel, a classifier for each seed."""
    known, held_out = dataset.train.labels, dataset.validation.labels
    assert known is not None
    assert held_out is not None
    train = _labelled([panel.train for panel in panels for _ in seeds], known, known)
    validation = _labelled([panel.validation for panel in panels for _ in seeds], held_out, known)
    checked = validation if len(validation[1]) else train
    schedule = FAST if recipe == "fast" else PAPER_CELL_TYPES if dataset.values == "counts" else PAPER_SUBTYPES
    stack = train_stack(
        train, checked, len(known.names), cross_entropy, schedule.brisk() if brisk else schedule, [*seeds] * len(panels)
    )
    # A sample holds more than its share of rare types. This gives each type back its odds in the whole.
    labelled = known.codes >= 0
    stands_for = np.bincount(known.codes[labelled], dataset.train.weights[labelled], len(known.names))
    stack.biases[-1] += torch.from_numpy(np.log(stands_for.clip(1) / known.sizes().clip(1))).float().to(train[0].device)
    return [
        [stack.member(place * len(seeds) + i, panel.train.shape[1]) for i in range(len(seeds))]
        for place, panel in enumerate(panels)
    ]


def _labelled(inputs: list[Tensor], labels: Groups, known: Groups) -> tuple[Tensor, Tensor]:
    """Leaves out types that training lacks too: their loss only grows, and would stop it early."""
    rows = np.flatnonzero(np.isin(labels.codes, np.flatnonzero(known.sizes())))
    return stacked(inputs)[:, rows], torch.from_numpy(labels.codes[rows]).to(inputs[0].device)


def predict_types(classifier: StackedNetwork, inputs: Tensor) -> np.ndarray:
    return classifier(inputs[None])[0].argmax(1).cpu().numpy()


def confusion_matrix(labels: Groups, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """True types × predicted types, over the labelled cells."""
    types, cells = len(labels.names), labels.codes >= 0
    return np.bincount(labels.codes[cells] * types + predicted[cells], weights[cells], types**2).reshape(types, types)


def most_confused(confusion: np.ndarray, count: int) -> list[tuple[int, int, float]]:
    """True type, predicted type, and the share of the true type that goes there. Largest shares first."""
    shares = confusion / confusion.sum(1, keepdims=True).clip(1e-30)
    np.fill_diagonal(shares, 0)
    pairs = (divmod(int(place), len(shares)) for place in np.argsort(-shares, axis=None, kind="stable")[:count])
    return [(true, guess, float(shares[true, guess])) for true, guess in pairs if shares[true, guess] > 0]
