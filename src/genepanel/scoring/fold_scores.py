"""All that is scored on one fold: the panels, their curves, the baselines and the ceiling."""

from collections.abc import Mapping, Sequence

import numpy as np

from genepanel.scoring.scorer import Outcome, PanelKey, Scorer
from genepanel.selection.genes_to_add import extend
from genepanel.selection.space import SearchSpace
from genepanel.selection.top_markers import top_markers

CEILING_MARKERS, FEWEST_FURTHER, MOST_FURTHER = 200, 4, 200
MOST_CURVES = 5  # more would not be legible


def baselines_of(space: SearchSpace, sizes: Sequence[int]) -> dict[PanelKey, list[int]]:
    return {PanelKey(name, "baseline", k): genes for k in sizes for name, genes in space.baselines(k).items()}


def score_fold(
    space: SearchSpace,
    scorer: Scorer,
    panels: Mapping[PanelKey, list[int]],
    baselines: Sequence[int],
    recommended_k: int | None,
) -> list[Outcome]:
    """These panels, and the baselines of these sizes, in full. The curve of the first panel goes on past it."""
    outcomes = []
    for place, (key, genes) in enumerate([*panels.items(), *baselines_of(space, baselines).items()]):
        further: list[int] | None = None
        if place < MOST_CURVES if key in panels else key.k == max(baselines):
            further = [] if place else extend(space, genes, _further(key.k, recommended_k, len(space.split.sample)))
        outcomes += scorer.score(key, genes, further, by_gene=not place)
        if key in panels and place < MOST_CURVES:
            outcomes += scorer.forecast(key, genes)
    if baselines and (train := space.split.train).labels:
        varying = np.flatnonzero(space.split.variances > 0)
        outcomes.append(scorer.ceiling(varying[top_markers(train, varying, CEILING_MARKERS)].tolist()))
    return outcomes


def _further(k: int, recommended_k: int | None, cells: int) -> int:
    """How many genes the curve goes past a panel: as many again, and at least to the recommended size."""
    return min(max(min(k, MOST_FURTHER), FEWEST_FURTHER, (recommended_k or 0) - k), cells // 2)
