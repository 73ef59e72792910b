"""Findings in the scores that should change a decision."""

from collections.abc import Sequence

import numpy as np

from genepanel.data.dataset import Dataset
from genepanel.errors import listing
from genepanel.report.wording import SCORE_NAMES, direction, headline
from genepanel.run.schema import Difference, PanelScores

FEW_OF_A_TYPE = 5
FEW_IN_ALL = 30


def score_warnings(panels: Sequence[PanelScores], differences: Sequence[Difference], dataset: Dataset) -> list[str]:
    warnings = []
    for panel in panels:
        # Without labels to guide it, a panel answers for its loss too.
        scores = {headline(panel), "imputation.loss"}
        against = [d for d in differences if (d.first, d.second) == (panel.name, "random") and d.score in scores]
        if against and panel.name != "random" and all(direction(difference) < 1 for difference in against):
            names = " or ".join(SCORE_NAMES[difference.score] for difference in against)
            warnings.append(f"{panel.name} is no better than random genes in {names}.")
    if len(dataset.test) < FEW_IN_ALL:
        warnings.append(f"With only {len(dataset.test)} test samples, every score is rough.")
    if (labels := dataset.test.labels) and dataset.train.labels:
        sizes, trained = labels.sizes(), dataset.train.labels.sizes()
        if few := [f"{labels.names[code]} ({sizes[code]})" for code in np.flatnonzero(sizes < FEW_OF_A_TYPE)]:
            warnings.append(f"Too few test cells to judge these types: {listing(few)}.")
        if unseen := [labels.names[code] for code in np.flatnonzero((trained == 0) & (sizes > 0))]:
            warnings.append(f"These types have no training cells, so they cannot be recognised: {listing(unseen)}.")
    return warnings
