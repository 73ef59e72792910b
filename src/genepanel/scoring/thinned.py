"""The whole sample as assayed. All panels get the same counts in every fold, so that differences are paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genepanel.assay.thinning import thin_all
from genepanel.data.expression import Expression
from genepanel.data.normalise import library_sizes
from genepanel.data.split import Split
from genepanel.models.inputs import PanelValues
from genepanel.seeds import derive_seed


@dataclass(frozen=True)
class Thinned:
    raw: sparse.csr_matrix
    detection: float
    seed: int

    @cached_property
    def counts(self) -> Expression:
        return Expression.of(thin_all(self.raw, self.detection, derive_seed(self.seed, "assayed"))).by_gene()

    @cached_property
    def library_sizes(self) -> np.ndarray:
        return library_sizes(self.counts.stored)

    def values(self, split: Split, panel: Sequence[int]) -> PanelValues:
        """What FISH would see: the panel's own counts, with no library size."""
        logs = self.counts.columns(sorted(panel))
        np.log1p(logs, out=logs)
        return PanelValues(sorted(panel), logs[~split.held_out], logs[split.held_out], split.train.weights)
