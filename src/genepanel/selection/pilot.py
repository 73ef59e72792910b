"""What an unlabelled measurement of the tissue says about the genes in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from genepanel.assay.annotator import Annotator
from genepanel.assay.likelihood import mean_log1p
from genepanel.assay.measurement import MOST_FITTED_CELLS, Measurement, negative_counts
from genepanel.assay.moments import CELLS_FOR_HALF_TRUST, TypeMoments
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.settings import SAME_PLATFORM
from genepanel.assay.typing_model import TypingModel
from genepanel.data.clusters import cluster_cells
from genepanel.data.folds import DEFAULT_FOLDS
from genepanel.data.groups import Groups
from genepanel.data.matrix import spans
from genepanel.data.reference import Reference
from genepanel.data.split import Split
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, listing
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages
from genepanel.seeds import derive_seed
from genepanel.selection.type_pairs import TypePairs, Weights

FEWEST_GENES, FEWEST_CELLS = 8, 30
ABSENT_WORTH = 0.1  # of a type that the pilot does not show, as it may be in the next section
MORE_CLUSTERS, CLUSTER_WORTH = 4, 0.4  # than there are types, and of a cluster beside a type


@dataclass(frozen=True)
class Pilot:
    name: str
    genes: np.ndarray
    """Columns of the sample, in the order of the pilot's file, in which a shifted header shows."""
    counts: np.ndarray
    """Some of its cells, in random order × `genes`."""
    samples: np.ndarray
    """For each cell, the measurement that it came from."""
    negative_counts: float
    held_out: np.ndarray
    """A mask of the cells that are used only for scoring."""

    @classmethod
    def of(cls, measured: Sequence[Reference], split: Split, messages: Messages) -> "Pilot":
        """With several measurements, only the genes that all have are used."""
        for name, values in (
            *((data.name, data.values) for data in measured),
            (split.sample.name, split.sample.values),
        ):
            if values != "counts":
                raise GenepanelError(f"--pilot needs raw counts, but {name} holds {DESCRIPTIONS[values]}.")
        index = GeneIndex(split.sample.genes, split.sample.name, split.variances)
        measurements = [_measurement(data, index) for data in measured]
        columns = [{genes[0]: place for place, genes in enumerate(one.probes.values())} for one in measurements]
        genes = [gene for gene in columns[0] if all(gene in own for own in columns)]
        name = listing([data.name for data in measured], 3)
        if len(genes) < FEWEST_GENES:
            raise GenepanelError(f"--pilot needs {FEWEST_GENES} genes in every sample, but {name} share {len(genes)}.")
        if lacking := len(set().union(*columns)) - len(genes):
            messages.note(f"Genes missing from some pilot samples, and treated as not measured: {lacking:,}.")

        random, parts = np.random.default_rng(derive_seed(split.seed, "pilot")), []
        for one, own in zip(measurements, columns, strict=True):
            counts = one.sample(split.seed)[:, [own[gene] for gene in genes]]
            if len(counts := counts[counts.any(1)]) < FEWEST_CELLS:
                raise GenepanelError(
                    f"--pilot needs {FEWEST_CELLS} cells with counts, but {one.data.name} has {len(counts)}."
                )
            parts.append(random.permutation(counts)[: MOST_FITTED_CELLS // len(measured)])
        samples = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        negatives = float(np.mean([negative_counts(data, split.seed) or 0.0 for data in measured]))
        return cls(name, np.array(genes), np.vstack(parts), samples, negatives, np.zeros(len(samples), bool))

    @property
    def sample_count(self) -> int:
        return int(self.samples[-1]) + 1

    def holding_out(self, fold: int, folds: int) -> "Pilot":
        """Whole samples if there are several, and otherwise a share of the cells."""
        units = self.samples if self.sample_count > 1 else np.arange(len(self.samples))
        parts = min(max(folds, DEFAULT_FOLDS), units[-1] + 1)
        return replace(self, held_out=units % parts == fold % parts)

    def typed_by(self, split: Split, strict: bool) -> "TypedPilot":
        """By the training cells of both, so that a fold learns nothing of its test cells."""
        model = TypingModel.of(split, self.genes.tolist(), calibrated=False)
        assert model is not None
        profiles, seen = model.profiles.of_probes(self.genes[:, None].tolist()), self.counts[~self.held_out]
        annotator = Annotator.fit(profiles, seen, split.seed, nonspecific=self.negative_counts)
        if annotator.mismatch and strict:
            raise GenepanelError(f"the pilot ({self.name}) cannot be annotated, because {annotator.mismatch}.")
        labels = annotator.label([self.counts], len(self.counts))
        types = Groups(annotator.types, np.where(labels.unassigned, -1, labels.best))
        if not (seen_types := types[~self.held_out]).sizes().any():
            raise GenepanelError(f"no cell of the pilot ({self.name}) matches a type of the reference.")
        means = pd.DataFrame(profiles.means).groupby(profiles.types, sort=False).mean().to_numpy()
        levels = annotator.efficiency * means + annotator.background
        # A gene that hardly differs in the reference, and does so here, mostly follows the errors of the labels.
        moments = TypeMoments.measured(np.log1p(seen), seen_types, mean_log1p(levels), annotator.used, SAME_PLATFORM)
        clusters = _cluster_means(seen, annotator.used, len(types.names) + MORE_CLUSTERS, split.seed)
        return TypedPilot(self, profiles, types, self.genes[annotator.probes.failed], moments, clusters)


@dataclass(frozen=True, eq=False)
class TypedPilot:
    pilot: Pilot
    profiles: TypeProfiles
    """The reference's, for the pilot's genes."""
    types: Groups
    """The types of the pilot's cells, from all of its genes."""
    failed: np.ndarray
    """Columns of the sample."""
    moments: TypeMoments
    """With a row for each of `types`."""
    clusters: np.ndarray
    """The mean log counts of the pilot's own clusters, which do not depend on the reference."""

    @property
    def genes(self) -> np.ndarray:
        return self.pilot.genes

    def columns(self, genes: Sequence[int] | np.ndarray) -> np.ndarray:
        """The pilot's columns for those of these genes that it measured."""
        places = {gene: place for place, gene in enumerate(self.genes.tolist())}
        return np.array([places[gene] for gene in genes if gene in places], int)

    def inform(self, genes: np.ndarray, predicted: TypeMoments, pairs: TypePairs) -> tuple[TypeMoments, Weights]:
        """The moments of these genes and the weights of the pairs, given the pilot.

        A type that it hardly shows counts less. Its clusters become further groups, in case the labels are wrong.
        """
        if not len(measured := np.flatnonzero(np.isin(genes, self.genes))):
            return predicted, pairs.weights
        columns = self.columns(genes[measured])
        moments = predicted.with_measured(measured, self.moments, columns, pairs.types)
        clusters = np.tile(moments.means.mean(0), (len(self.clusters), 1))
        clusters[:, measured] = self.clusters[:, columns]
        cells = self.types[~self.pilot.held_out].sizes()[pairs.types]
        presence = (cells + ABSENT_WORTH * CELLS_FOR_HALF_TRUST) / (cells + CELLS_FOR_HALF_TRUST)
        # A group's mean weight with the others is what confusing it with a cluster costs.
        groups = np.arange(len(cells))
        typical = np.concatenate([pairs.weights(groups[span]).mean(1) for span in spans(len(groups), len(groups))])
        importance = np.r_[presence * typical / typical.mean(), [CLUSTER_WORTH] * len(clusters)]

        def weights_of(rows: np.ndarray) -> np.ndarray:
            weights, known = typical.mean() * np.outer(importance[rows], importance), rows < len(groups)
            weights[known, : len(groups)] = pairs.weights(rows[known]) * np.outer(presence[rows[known]], presence)
            weights[np.arange(len(rows)), rows] = 0
            return weights

        return replace(moments, means=np.vstack([moments.means, clusters])), weights_of


def _cluster_means(counts: np.ndarray, used: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Clusters × genes. Genes that are not `used` have their overall mean."""
    totals, logs = counts.sum(1, keepdims=True), np.log1p(counts)
    values = np.log1p(counts[:, used] * np.median(totals) / totals)
    values = (values - values.mean(0)) / (values.std(0) + 0.1)
    (codes,) = cluster_cells(torch.from_numpy(values), [min(count, len(counts) // FEWEST_CELLS)], seed)
    means = np.array([logs[codes == code].mean(0) for code in np.unique(codes)])
    return np.where(used, means, logs.mean(0))


def _measurement(data: Reference, index: GeneIndex) -> Measurement:
    # A probe for several genes says nothing certain about any one of them.
    probes = {column: genes for column, genes in index.match_probes(data.genes).items() if len(genes) == 1}
    if len(probes) < FEWEST_GENES:
        raise GenepanelError(
            f"--pilot needs {FEWEST_GENES} genes in common with the reference, but {data.name} has {len(probes)}. Its "
            f"genes have names like {listing(list(data.genes.names[:3]))}."
        )
    return Measurement(data, probes)
