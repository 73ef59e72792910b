"""A measurement, with its probes matched to the genes of a reference."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from genepanel.assay.annotator import Annotator, Labels
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.typing_model import TypingModel
from genepanel.data.matrix import spans
from genepanel.data.reference import CONTROLS, Positions, Reference
from genepanel.errors import GenepanelError, listing
from genepanel.messages import Progress
from genepanel.seeds import derive_seed

FITTED_VALUES, MOST_FITTED_CELLS = 20_000_000, 20_000
FEWEST_SAMPLED = 300
NEGATIVE_PROBE = re.compile("NegControlProbe|NegPrb|Negative", re.I)


def negative_counts(data: Reference, seed: int, cells: np.ndarray | None = None) -> float | None:
    """The mean count of the typical negative control in a cell, or in one of these. None if there is no control."""
    features = data.features
    if features is None or not len(controls := np.flatnonzero(np.isin(features.kinds, CONTROLS))):
        return None
    # A negative probe shows nonspecific binding too, and a blank codeword only errors of decoding.
    probes = [column for column in controls if NEGATIVE_PROBE.match(features.genes.names[column])]
    rows = _drawn(np.arange(data.matrix.shape[0]) if cells is None else cells, MOST_FITTED_CELLS, seed)
    counts = features.matrix.take(rows)[:, probes or controls]
    return float(np.median(np.nan_to_num(np.ravel(counts.mean(0))).clip(0)))


def _drawn(rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(derive_seed(seed, "tissue")).permutation(rows)[:most])


@dataclass(frozen=True)
class Measurement:
    data: Reference
    probes: dict[int, list[int]]
    """Maps each column, in ascending order, to the reference genes that it measures."""

    @property
    def names(self) -> np.ndarray:
        return self.data.genes.names[list(self.probes)]

    def profiles(self, model: TypingModel) -> TypeProfiles:
        return model.profiles.of_probes(list(self.probes.values()))

    def fit(self, model: TypingModel, seed: int, device: torch.device) -> Annotator:
        nonspecific = negative_counts(self.data, seed) or 0.0
        return Annotator.fit(
            self.profiles(model), self.sample(seed), seed, model.calibration, nonspecific, device=device
        )

    def sample(self, seed: int, cells: np.ndarray | None = None, share: float = 1) -> np.ndarray:
        """Cells × probes: a subsample of all cells, or of these, large enough for a fit. `share` scales its size."""
        most = max(FEWEST_SAMPLED, int(share * min(MOST_FITTED_CELLS, FITTED_VALUES // len(self.probes))))
        return self._counts(_drawn(np.arange(self.data.matrix.shape[0]) if cells is None else cells, most, seed))

    def blocks(self, cells: np.ndarray, tick: Callable[[float], None]) -> Iterator[np.ndarray]:
        """The counts of these cells, in blocks."""
        for span in spans(len(cells), len(self.probes)):
            tick(span.start / len(cells))
            yield self._counts(cells[span])

    def label(self, annotator: Annotator, positions: Positions | None, progress: Progress) -> Labels:
        cells = np.arange(self.data.matrix.shape[0])
        blocks = self.blocks(cells, partial(progress, "Typing cells"))
        return annotator.label(blocks, len(cells), positions)

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        counts = self.data.matrix.take(rows)[:, list(self.probes)]
        if len(bad := np.unique(counts.indices[~(np.isfinite(counts.data) & (counts.data >= 0))])):
            raise GenepanelError(
                f"{self.data.name} has missing or invalid values for {listing(list(self.names[bad]))}. Remove those "
                "cells or genes."
            )
        return counts.toarray()
