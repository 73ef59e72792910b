"""Which cells ComBat is fitted on, and what happens to batches that it cannot serve."""

import numpy as np

from genepanel.data.combat import adjust_new_batch, fit_combat
from genepanel.data.expression import Expression, adjusted
from genepanel.errors import listing
from genepanel.feedback import Messages
from genepanel.readers.columns import Groups

FEWEST_TO_ADJUST = 10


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
        protected = "" if labels is None else ", with the labels protecting biology"
        messages.note(f"ComBat was fitted on the training cells of {len(fitted)} batches{protected}.")
        if combat.islands.max() > 0:
            _warn_confounded([batches.names[batch] for batch in fitted], combat.islands, messages)
    else:
        messages.warn("Fewer than two batches have two training cells, so ComBat had nothing to fit.")
    if lone := [batches.names[batch] for batch in np.flatnonzero(sizes == 1)]:
        messages.warn(f"Batches with one training sample were left uncorrected: {listing(lone)}.")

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
                f"Batches unseen in training were adjusted from their own cells, without labels: "
                f"{listing(outcomes[True])}."
            )
        if outcomes[False]:
            messages.warn(
                f"Batches unseen in training, with under {FEWEST_TO_ADJUST} cells, were left uncorrected: "
                f"{listing(outcomes[False])}."
            )
    return groups, scales, offsets


def _warn_confounded(names: list[str], islands: np.ndarray, messages: Messages) -> None:
    sets = [listing([names[i] for i in np.flatnonzero(islands == island)], 4) for island in np.unique(islands)]
    messages.warn(
        f"Batch is confounded with the labels: these sets of batches share no label: "
        f"{listing([f'[{members}]' for members in sets])}. Differences between the sets were kept as biology, "
        "so a panel gene may mark a batch, and cell-type scores may be flattered."
    )
