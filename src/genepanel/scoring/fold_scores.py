"""All that is scored on one fold: the panels, their curves, the baselines and the ceiling."""

from collections.abc import Mapping, Sequence

import numpy as np

from genepanel.scoring.pilot_scores import score_in_pilot
from genepanel.scoring.scorer import Outcome, PanelKey, Scorer
from genepanel.selection.genes_to_add import extend
from genepanel.selection.space import SearchSpace
from genepanel.selection.top_markers import top_markers

CEILING_MARKERS, FEWEST_FURTHER, MOST_FURTHER = 200, 4, 200
FEWEST_SIZED, MOST_SIZED, GENES_PER_TYPE, GENES_PER_CELL = 256, 1000, 12, 0.3
MOST_CURVES = 5  # more would not be legible


def baselines_of(space: SearchSpace, sizes: Sequence[int]) -> dict[PanelKey, list[int]]:
    return {PanelKey(name, "baseline", k): genes for k in sizes for name, genes in space.baselines(k).items()}


def score_fold(
    space: SearchSpace,
    scorer: Scorer,
    panels: Mapping[PanelKey, list[int]],
    baselines: Sequence[int],
    sized: bool,
) -> list[Outcome]:
    """These panels, and the baselines of these sizes, in full. The curve of the first panel goes on past it.

    With `sized`, it goes far enough to recommend a size.
    """
    outcomes, given = [], len(space.constraints.forced) * sized
    for place, (key, genes) in enumerate([*panels.items(), *baselines_of(space, baselines).items()]):
        further: list[int] | None = None
        if place < MOST_CURVES if key.role == "panel" else key not in panels and key.k == max(baselines):
            further = [] if place else extend(space, genes, _further(space, key.k, sized))
        own = scorer.score(key, genes, further, by_gene=not place, given=given if given < key.k else 0)
        outcomes += own
        if key.role == "panel":
            own[0].in_pilot = score_in_pilot(space, space.measured(genes), key.k)
            outcomes += [] if space.options.in_situ else scorer.forecast(key, genes)
    if baselines and (train := space.split.train).labels:
        varying = np.flatnonzero(space.split.variances > 0)
        outcomes.append(scorer.ceiling(varying[top_markers(train, varying, CEILING_MARKERS)].tolist()))
    return outcomes


def longest_curve(space: SearchSpace) -> int:
    """How many genes are added to find where the score levels off. It is the same in every fold."""
    sample = space.split.sample
    types = len(sample.labels.names) if sample.labels else 0
    return max(1, int(min(max(FEWEST_SIZED, GENES_PER_TYPE * types), MOST_SIZED, GENES_PER_CELL * len(sample))))


def _further(space: SearchSpace, k: int, sized: bool) -> int:
    """How many genes the curve goes past a panel."""
    wanted = len(space.constraints.forced) + longest_curve(space) - k if sized else 0
    return min(max(min(k, MOST_FURTHER), FEWEST_FURTHER, wanted), len(space.split.sample) // 2)
