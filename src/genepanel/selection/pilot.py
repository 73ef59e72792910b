"""What an unlabelled measurement of the tissue says about the genes in it."""

from dataclasses import dataclass

import numpy as np

from genepanel.assay.annotator import Annotator
from genepanel.assay.measurement import Measurement
from genepanel.assay.typing_model import TypingModel
from genepanel.data.profiles import Profiles
from genepanel.data.reference import Reference
from genepanel.data.split import Split
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, listing
from genepanel.genes.matching import GeneIndex
from genepanel.selection.contrast import TypeMoments

FEWEST_GENES, FEWEST_CELLS = 8, 30


@dataclass(frozen=True)
class PilotFindings:
    genes: np.ndarray
    """Columns of the sample, in rising order."""
    failed: np.ndarray
    """For each of `genes`."""
    moments: TypeMoments
    """Of the pilot's cells, by the type that each was given."""
    cells: np.ndarray
    """How many were given each type."""


@dataclass(frozen=True)
class Pilot:
    name: str
    genes: np.ndarray
    """In the order of its file, in which a shifted header shows."""
    counts: np.ndarray
    """A sample of its cells × `genes`."""
    negative_counts: float

    @classmethod
    def of(cls, data: Reference, split: Split) -> "Pilot":
        for name, values in ((data.name, data.values), (split.sample.name, split.sample.values)):
            if values != "counts":
                raise GenepanelError(f"--pilot needs raw counts, but {name} holds {DESCRIPTIONS[values]}.")
        matched = GeneIndex(split.sample.genes, split.sample.name, split.variances).match_probes(data.genes)
        # A probe for several genes says nothing certain about any one of them.
        probes = {column: genes for column, genes in matched.items() if len(genes) == 1}
        if len(probes) < FEWEST_GENES:
            raise GenepanelError(
                f"--pilot needs {FEWEST_GENES} genes that the reference has too, but {data.name} has {len(probes)}. "
                f"Its genes have names like {listing(list(data.genes.names[:3]))}."
            )
        measurement = Measurement(data, probes)
        genes, counts = np.ravel(list(probes.values())), measurement.sample(split.seed)
        if (cells := np.count_nonzero(counts.any(1))) < FEWEST_CELLS:
            raise GenepanelError(f"--pilot needs {FEWEST_CELLS} cells with counts, but {data.name} has {cells}.")
        return cls(
            data.name,
            genes,
            counts[counts.any(1)],
            measurement.negative_counts(split.seed) or 0.0,
        )

    def typed_by(self, profiles: Profiles, strict: bool) -> PilotFindings:
        """By the training cells alone, so that a fold learns nothing of its test cells through the pilot."""
        model = TypingModel.of(profiles.split, self.genes.tolist(), calibrated=False)
        assert model is not None
        known = model.profiles.of_probes(self.genes[:, None].tolist())
        annotator = Annotator.fit(known, self.counts, profiles.split.seed, nonspecific=self.negative_counts)
        if annotator.mismatch and strict:
            raise GenepanelError(f"the pilot ({self.name}) cannot be typed, as {annotator.mismatch}.")
        labels, totals = annotator.label([self.counts], len(self.counts)), self.counts.sum(1, keepdims=True)
        logs = np.log1p(self.counts * np.median(totals) / totals)
        members = (labels.best == np.arange(len(annotator.types))[:, None]) & ~labels.unassigned
        cells = members.sum(1)
        shares = (members / cells.clip(1)[:, None]).astype(np.float32)
        # A type without cells is given the tissue's mean, which makes no gene its marker.
        found = np.where(cells[:, None] > 0, shares @ logs, logs.mean(0))
        variances = (shares @ np.square(logs) - found**2).clip(0) + logs.var(0) / (cells[:, None] + 1) + 1e-3
        order = np.argsort(self.genes)
        moments = TypeMoments(found.astype(np.float32), variances.astype(np.float32), counted=True).of_genes(order)
        return PilotFindings(self.genes[order], annotator.probes.failed[order], moments, cells)
