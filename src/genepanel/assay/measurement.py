"""A measurement, with its probes matched to the genes of a reference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from genepanel.assay.annotator import Annotator, Labels
from genepanel.assay.typing_model import TypingModel
from genepanel.data.matrix import spans
from genepanel.data.reference import CONTROLS, Positions, Reference
from genepanel.errors import GenepanelError, listing
from genepanel.messages import Progress
from genepanel.seeds import derive_seed

FITTED_VALUES, MOST_FITTED_CELLS = 20_000_000, 20_000
NEGATIVE_PROBE = re.compile("NegControlProbe|NegPrb|Negative", re.I)


@dataclass(frozen=True)
class Measurement:
    data: Reference
    probes: dict[int, list[int]]
    """From a column, in rising order, to the reference's genes that it measures."""

    @property
    def names(self) -> np.ndarray:
        return self.data.genes.names[list(self.probes)]

    def fit(self, model: TypingModel, seed: int) -> Annotator:
        profiles = model.profiles.of_probes(list(self.probes.values()))
        return Annotator.fit(profiles, self.sample(seed), seed, model.calibration, self.negative_counts(seed) or 0.0)

    def sample(self, seed: int) -> np.ndarray:
        """Cells × probes, of as many cells as a fit needs."""
        return self._counts(self._sampled_rows(seed))

    def negative_counts(self, seed: int) -> float | None:
        """The mean count in a cell of the typical negative control. None if the measurement has none."""
        features = self.data.features
        if features is None or not len(controls := np.flatnonzero(np.isin(features.kinds, CONTROLS))):
            return None
        # A negative probe shows nonspecific binding too, and a blank codeword only errors of decoding.
        probes = [column for column in controls if NEGATIVE_PROBE.match(features.genes.names[column])]
        counts = features.matrix.take(self._sampled_rows(seed))[:, probes or controls]
        return float(np.median(np.nan_to_num(np.ravel(counts.mean(0))).clip(0)))

    def _sampled_rows(self, seed: int) -> np.ndarray:
        rows = np.random.default_rng(derive_seed(seed, "tissue")).permutation(self.data.matrix.shape[0])
        return np.sort(rows[: min(MOST_FITTED_CELLS, FITTED_VALUES // len(self.probes))])

    def label(self, annotator: Annotator, positions: Positions | None, progress: Progress) -> Labels:
        cells = self.data.matrix.shape[0]

        def blocks() -> Iterator[np.ndarray]:
            for span in spans(cells, max(len(self.probes), 4 * len(annotator.profiles.types))):
                progress("Typing cells", span.start / cells)
                yield self._counts(np.arange(span.start, span.stop))

        return annotator.label(blocks(), cells, positions)

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        counts = self.data.matrix.take(rows)[:, list(self.probes)].toarray()
        if (bad := ~(np.isfinite(counts) & (counts >= 0)).all(0)).any():
            raise GenepanelError(
                f"{self.data.name} has missing or impossible values for {listing(list(self.names[bad]))}. "
                "Remove those cells or genes."
            )
        return counts
