"""A measurement, with its probes matched to the genes of a reference."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from genepanel.data.matrix import spans
from genepanel.data.reference import Reference
from genepanel.errors import GenepanelError, listing
from genepanel.messages import Progress, no_progress
from genepanel.seeds import derive_seed

FITTED_VALUES, MOST_FITTED_CELLS = 20_000_000, 20_000


@dataclass(frozen=True)
class Measurement:
    data: Reference
    probes: dict[int, list[int]]
    """From a column, in rising order, to the reference's genes that it measures."""

    @property
    def names(self) -> np.ndarray:
        return self.data.genes.names[list(self.probes)]

    def known_to(self, profiles: np.ndarray) -> "Measurement":
        """Without the probes of genes that have no profile."""
        known = np.isfinite(profiles).all(0)
        return Measurement(self.data, {column: genes for column, genes in self.probes.items() if known[genes].all()})

    def means(self, profiles: np.ndarray) -> np.ndarray:
        """From types × the reference's genes to types × probes."""
        return np.column_stack([profiles[:, genes].sum(1, dtype=float) for genes in self.probes.values()])

    def sample(self, seed: int) -> np.ndarray:
        """Cells × probes, of as many cells as a fit needs."""
        rows = np.random.default_rng(derive_seed(seed, "tissue")).permutation(self.data.matrix.shape[0])
        return self._counts(np.sort(rows[: min(MOST_FITTED_CELLS, FITTED_VALUES // len(self.probes))]))

    def blocks(self, progress: Progress = no_progress) -> Iterator[np.ndarray]:
        cells = self.data.matrix.shape[0]
        for span in spans(cells, len(self.probes)):
            progress("Typing cells", span.start / cells)
            yield self._counts(np.arange(span.start, span.stop))

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        counts = self.data.matrix.take(rows)[:, list(self.probes)].toarray()
        if (bad := ~(np.isfinite(counts) & (counts >= 0)).all(0)).any():
            raise GenepanelError(
                f"{self.data.name} has missing or impossible values for {listing(list(self.names[bad]))}. "
                "Remove those cells or genes."
            )
        return counts
