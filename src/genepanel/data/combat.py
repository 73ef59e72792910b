"""ComBat (Johnson, Li and Rabinovic 2007), with the fit apart from the transform.

The model of gene g in a cell of batch b is  x = mean_g + type effect + σ_g (γ_bg + δ_bg ε).
Everything is fitted from sums over groups of cells, and the result is a scale and an offset for each
batch and gene, so a cell is transformed without its label.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from genepanel.data.expression import Expression, Moments, adjusted
from genepanel.data.groups import Groups
from genepanel.data.matrix import spans
from genepanel.errors import listing
from genepanel.messages import Messages

COPIES = 16  # of a block of batches × genes that the fit holds

FEWEST_TO_ADJUST = 10


@dataclass(frozen=True)
class Combat:
    scales: np.ndarray
    """Batches by genes: a corrected value is `x × scale + offset`."""
    offsets: np.ndarray
    islands: np.ndarray
    """For each batch, the set of batches that it can be compared with through shared labels."""


def fit_combat(expression: Expression, batches: np.ndarray, labels: np.ndarray | None = None) -> Combat:
    """`batches` counts from 0, and each has two cells or more. Cells with label -1 share a type of their own.

    `expression` has no offsets.
    """
    types = np.zeros_like(batches) if labels is None else np.unique(labels, return_inverse=True)[1]
    pairs = np.zeros((batches.max() + 1, types.max() + 1))
    np.add.at(pairs, (batches, types), 1)
    sizes, genes = pairs.sum(1), expression.shape[1]
    solver = np.linalg.pinv(np.block([[np.diag(sizes), pairs], [pairs.T, np.diag(pairs.sum(0))]]), 1e-10, True)
    of_types = solver[len(sizes) :, batches] + solver[len(sizes) :, len(sizes) + types]
    type_effects = np.ascontiguousarray(of_types @ expression.stored[expression.rows])
    beyond_type = Expression(expression.stored, expression.rows, -type_effects, types)

    def by_block() -> Iterator[tuple[slice, Moments, np.ndarray]]:
        """A few batches at a time: their effects as means, and the means that their types alone would give."""
        for span in spans(len(sizes), COPIES * genes):
            cells = np.flatnonzero((span.start <= batches) & (batches < span.stop))
            moments = beyond_type[cells].moments(batches[cells] - span.start, span.stop - span.start)
            yield span, moments, pairs[span] / sizes[span, None] @ type_effects

    # Batches that share no type differ by biology or by batch, and the two cannot be separated.
    # So each is shifted only towards the mean of its own set of connected batches.
    islands = connected_components(pairs @ pairs.T, directed=False)[1]
    shares = (np.unique(islands)[:, None] == islands) * sizes / np.bincount(islands, sizes)[:, None]
    squares, largest, island_means = np.zeros(genes), np.zeros(genes), np.zeros((len(shares), genes))
    for span, moments, expected in by_block():
        squares += moments.squares.sum(0)
        largest = np.maximum(largest, np.abs(moments.means + expected).max(0))
        island_means += shares[:, span] @ moments.means
    spread = np.sqrt(squares / sizes.sum())
    spread[spread < 1e-6 * largest] = 0

    scales, offsets = (np.empty((len(sizes), genes), np.float32) for _ in range(2))
    for span, moments, expected in by_block():
        own = island_means[islands[span]]
        scales[span], offsets[span] = _shrunken_adjustment(
            sizes[span], moments.means - own, moments.squares, spread, expected + own
        )
    return Combat(scales, offsets, islands)


def adjust_new_batch(batch: Moments, corrected: Moments) -> tuple[np.ndarray, np.ndarray]:
    """The scale and offset that take a batch, known from its own cells alone, to the corrected reference."""
    spread = np.sqrt(corrected.squares[0] / corrected.sizes[0])
    effects = batch.means - corrected.means
    scales, offsets = _shrunken_adjustment(batch.sizes, effects, batch.squares, spread, corrected.means)
    return scales[0], offsets[0]


def _shrunken_adjustment(
    sizes: np.ndarray, effects: np.ndarray, squares: np.ndarray, spread: np.ndarray, goals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Empirical Bayes estimates of γ and δ², as a map that takes each batch's mean near its goal."""
    varies = spread > 0
    unit = np.where(varies, spread, np.inf)
    n = sizes[:, None]
    gamma_hat, delta_hat = effects / unit, squares / unit**2 / (n - 1)
    gamma, delta = gamma_hat, delta_hat
    if effects.shape[1] > 1:
        gamma_mean, gamma_variance = gamma_hat.mean(1, keepdims=True), gamma_hat.var(1, keepdims=True)
        mean = delta_hat.mean(1, keepdims=True)
        variance = delta_hat.var(1, ddof=1, keepdims=True).clip(1e-12)
        shape, rate = 2 + mean**2 / variance, mean + mean**3 / variance
        for _ in range(100):
            trust = n * gamma_variance
            gamma = (trust * gamma_hat + delta * gamma_mean) / (trust + delta).clip(1e-300)
            residual = (n - 1) * delta_hat + n * (gamma_hat - gamma) ** 2
            previous, delta = delta, (residual / 2 + rate) / (n / 2 + shape - 1)
            if np.allclose(delta, previous, rtol=1e-6):
                break
    scales = np.where(varies & (delta > 1e-8), 1 / np.sqrt(delta.clip(1e-8)), 1.0)
    shifts = np.where(varies, gamma * spread, effects)
    return scales, goals - (goals + shifts) * scales


def correct_batches(
    expression: Expression, batches: Groups, labels: Groups | None, train: np.ndarray, messages: Messages
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A group for each cell, and each group's scales and offsets. Group 0 is left as it is."""
    sizes = batches[train].sizes()
    fitted = np.flatnonzero(sizes >= 2)
    unseen = np.setdiff1d(batches.codes, batches.codes[train])
    shape = 1 + len(fitted) + len(unseen), expression.shape[1]
    scales, offsets = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    groups = np.zeros(len(train), int)
    if len(fitted) >= 2:
        groups = np.where(np.isin(batches.codes, fitted), np.searchsorted(fitted, batches.codes) + 1, 0)
        cells = np.flatnonzero(train & (groups > 0))
        combat = fit_combat(expression[cells], groups[cells] - 1, None if labels is None else labels.codes[cells])
        scales[1 : 1 + len(fitted)], offsets[1 : 1 + len(fitted)] = combat.scales, combat.offsets
        protected = "" if labels is None else ", with the labels as covariates"
        messages.note(f"ComBat was fitted on the training cells of {len(fitted)} batches{protected}.")
        if combat.islands.max() > 0:
            _warn_confounded([batches.names[batch] for batch in fitted], combat.islands, messages)
    else:
        messages.warn("ComBat was not fitted, because fewer than two batches have two training cells.")
    if lone := [batches.names[batch] for batch in np.flatnonzero(sizes == 1)]:
        messages.warn(f"Batches with only one training cell were left uncorrected: {listing(lone)}.")

    if len(unseen):
        corrected = adjusted(expression.stored, groups, scales, offsets)[train].moments()
        outcomes: dict[bool, list[str]] = {True: [], False: []}
        for group, batch in enumerate(unseen, 1 + len(fitted)):
            cells = np.flatnonzero(batches.codes == batch)
            outcomes[len(cells) >= FEWEST_TO_ADJUST].append(batches.names[batch])
            if len(cells) >= FEWEST_TO_ADJUST:
                scales[group], offsets[group] = adjust_new_batch(expression[cells].moments(), corrected)
                groups[cells] = group
        if outcomes[True]:
            messages.note(
                "Batches with no training cells were adjusted from their own cells, without labels: "
                f"{listing(outcomes[True])}."
            )
        if outcomes[False]:
            messages.warn(
                f"Batches with no training cells and fewer than {FEWEST_TO_ADJUST} cells were left uncorrected: "
                f"{listing(outcomes[False])}."
            )
    return groups, scales, offsets


def _warn_confounded(names: list[str], islands: np.ndarray, messages: Messages) -> None:
    sets = [listing([names[i] for i in np.flatnonzero(islands == island)], 4) for island in np.unique(islands)]
    messages.warn(
        "Batch is confounded with the labels. These sets of batches share no label: "
        f"{listing([f'[{members}]' for members in sets])}. Differences between the sets were not corrected. A panel "
        "gene may mark a batch, and cell-type scores may be too high."
    )
