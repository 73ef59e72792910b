"""How well a panel reproduces, in a pilot's held-out cells, the types assigned from all the pilot's genes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genepanel.data.groups import Groups
from genepanel.models.discriminant import classify
from genepanel.scoring.forecast import annotate_with
from genepanel.selection.space import SearchSpace

FITTED_CELLS = 3000


@dataclass(frozen=True)
class PilotOutcome:
    """Types are codes of the sample's labels, with an entry for each held-out cell that has one."""

    truth: np.ndarray
    by_panel: np.ndarray
    """By linear discriminant analysis."""
    by_markers: np.ndarray
    """The same from as many top markers, chosen among the pilot's genes. Empty if those cannot meet the constraints."""
    by_annotate: np.ndarray
    measured: float
    """The share of the panel's genes that the pilot has. Only those are used."""


def score_in_pilot(space: SearchSpace, panel: Sequence[int], k: int) -> PilotOutcome | None:
    typed, labels = space.pilot, space.split.sample.labels
    if typed is None or labels is None or not len(columns := typed.columns(panel)):
        return None
    counts, held_out = typed.pilot.counts, typed.pilot.held_out
    codes = {name: code for code, name in enumerate(labels.names)}
    types = Groups(labels.names, np.array([*(codes[name] for name in typed.types.names), -1])[typed.types.codes])
    if not (scored := held_out & (types.codes >= 0)).any():
        return None

    def classified(genes: np.ndarray) -> np.ndarray:
        if not len(genes):
            return np.zeros(0, int)
        logs, known = np.log1p(counts[:, genes]), ~held_out & (types.codes >= 0)
        return classify(logs[known], types.codes[known], logs[scored])

    markers = typed.columns(
        space.measured(own) if (own := space.baselines(k, among=typed.genes).get("markers")) else []
    )
    profiles, seen = typed.profiles.of_probes(columns[:, None].tolist()), counts[~held_out][:, columns]
    best = annotate_with(profiles, seen[:: 1 + len(seen) // FITTED_CELLS], counts[scored][:, columns])
    by_annotate = np.array([codes[name] for name in profiles.types])[best]
    return PilotOutcome(
        types.codes[scored], classified(columns), classified(markers), by_annotate, len(columns) / len(panel)
    )
