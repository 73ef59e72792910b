"""Telling cell types from a panel: by a discriminant, or by the networks of the RAE paper."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize_scalar
from torch import Tensor

from genepanel.data.groups import Groups
from genepanel.data.matrix import spans
from genepanel.data.split import Split
from genepanel.models.discriminant import Discriminant, TypeStatistics
from genepanel.models.networks import Schedule, StackedNetwork, cross_entropy, train_stack
from genepanel.options import Recipe
from genepanel.seeds import derive_seed

CALIBRATING_SHARE, MOST_CALIBRATING = 4, 2000  # one cell in four of each type, and how many of those are used
# Table 6 of the RAE paper
PAPER_CELL_TYPES = Schedule((100, 100), 1e-3, 64, patience=5, most_checks=2000)
PAPER_SUBTYPES = Schedule((16,), 1e-3, 32, patience=5, most_checks=2000)
PAPER_CLASSIFIERS = 10


def fit_classifier(split: Split, inputs: Tensor, recipe: Recipe) -> Discriminant | StackedNetwork | None:
    """For the finest level, with probabilities that can be reported. None if no training cell has a label."""
    labels, weights = split.train.labels, split.train.weights
    if labels is None or not labels.sizes().any():
        return None
    if recipe == "paper":
        return follow_paper(split, labels, inputs).member(0)
    rule = TypeStatistics.of(inputs, labels, weights).discriminant()
    return replace(rule, temperature=_temperature(inputs, labels, weights))


def _temperature(inputs: Tensor, labels: Groups, weights: np.ndarray) -> float:
    """At which the confidence is right for cells that the rule was not fitted on. The noise is not really Gaussian."""
    held_out = np.concatenate([rows[1::CALIBRATING_SHARE] for rows in labels.members()])
    rows = held_out[:: 1 + len(held_out) // MOST_CALIBRATING]
    if not len(rows):
        return 1.0
    others = Groups(labels.names, np.where(np.isin(np.arange(len(inputs)), held_out), -1, labels.codes))
    logits = TypeStatistics.of(inputs, others, weights).discriminant()(inputs[rows]).cpu()
    right = logits.argmax(1).numpy() == labels.codes[rows]

    def brier_score(log_temperature: float) -> float:
        confidence = (logits / np.exp(log_temperature)).softmax(1).amax(1).numpy()
        # Where every cell is right, any low temperature fits. The penalty then keeps it near 1.
        return float(np.square(confidence - right).sum() + 0.1 * log_temperature**2)

    return float(np.exp(minimize_scalar(brier_score, bounds=(-1, 5), method="bounded", options={"xatol": 0.02}).x))


def best_types(rule: Discriminant, inputs: Tensor, types: int, coarser: list[sparse.csr_matrix]) -> list[np.ndarray]:
    """Each cell's type at each coarser level, and then among the rule's first `types`.

    A coarser level gives its types × those of the rule: the share of its cells that lie in each.
    """
    found = []
    for span in spans(len(inputs), 4 * len(rule.lengths)):
        logits = rule(inputs[span])
        # The clamp keeps out denormal floats, which are very slow on a CPU.
        odds = (logits - logits.amax(1, keepdim=True)).clamp_min_(-60).exp_().T.cpu().numpy() if coarser else None
        found.append([*((shares @ odds).argmax(0) for shares in coarser), logits[:, :types].cpu().numpy().argmax(1)])
    return [np.concatenate(level) for level in zip(*found, strict=True)]


def shares_within(coarse: Groups, fine: Groups) -> sparse.csr_matrix:
    """Coarse × fine types: the share of each coarse type's cells that lie in each fine one."""
    known = (coarse.codes >= 0) & (fine.codes >= 0)
    codes = coarse.codes[known]
    shares = 1 / np.bincount(codes)[codes]
    return sparse.csr_matrix((shares, (codes, fine.codes[known])), (len(coarse.names), len(fine.names)), np.float32)


def follow_paper(split: Split, labels: Groups, inputs: Tensor) -> StackedNetwork:
    # The loss on a type that training lacks only grows, and would stop it early.
    known = np.isin(labels.codes, np.flatnonzero(labels[~split.validation].sizes()))
    train, validation = (
        (inputs[rows].expand(PAPER_CLASSIFIERS, -1, -1), torch.from_numpy(labels.codes[rows]).to(inputs.device))
        for rows in (known & ~split.validation, known & split.validation)
    )
    schedule = PAPER_CELL_TYPES if split.sample.values == "counts" else PAPER_SUBTYPES
    seed = derive_seed(split.seed, "classifier")
    seeds = [derive_seed(seed, "member", index) for index in range(PAPER_CLASSIFIERS)]
    return train_stack(
        train, validation if len(validation[1]) else train, len(labels.names), cross_entropy, schedule, seeds
    )
