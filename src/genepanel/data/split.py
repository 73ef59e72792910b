"""A sample split into training and test cells, with preprocessing fitted on the training cells only."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from genepanel.data.clusters import RareTypes, cluster_cells, find_rare_types
from genepanel.data.combat import correct_batches
from genepanel.data.components import principal_axes
from genepanel.data.design import Design
from genepanel.data.expression import Expression, Moments, adjusted
from genepanel.data.folds import VALIDATION, split_samples
from genepanel.data.groups import Groups
from genepanel.data.normalise import Normaliser
from genepanel.data.sample import Sample
from genepanel.messages import Messages
from genepanel.options import DataOptions
from genepanel.seeds import derive_seed

COMPONENTS, TYPICAL_GENES = 64, 200
GENES_AT_ONCE = 200
CLUSTERS, CELLS_PER_CLUSTER, CLUSTERED_GENES = 12, 40, 2000


@dataclass(frozen=True)
class Cells:
    expression: Expression
    """Normalised, corrected, and centred on the training mean."""
    normalised: Expression
    """Before batch correction, which a new measurement cannot have."""
    counts: Expression | None
    """As stored, if they are counts."""
    design: Design
    batches: Groups | None
    weights: np.ndarray
    """How many cells of the reference each cell represents."""
    _by_group: dict[tuple[int, bytes], Moments] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.expression.shape[0]

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        return Cells(
            self.expression[rows],
            self.normalised[rows],
            self.counts and self.counts[rows],
            self.design[rows],
            self.batches and self.batches[rows],
            self.weights[rows],
        )

    @property
    def labels(self) -> Groups | None:
        return self.design.labels

    @property
    def single_cell(self) -> bool:
        """Counts, or values that are mostly zero."""
        stored = self.expression.stored
        return self.counts is not None or bool(
            np.diff(stored.indptr)[self.expression.rows].mean() < stored.shape[1] / 2
        )

    @cached_property
    def moments(self) -> Moments:
        """With every cell counting once."""
        return self.expression.moments()

    def moments_by(self, groups: Groups) -> Moments:
        """Cached, because markers, baselines and profiles all need the moments of the types."""
        if (key := (len(groups.names), groups.codes.tobytes())) not in self._by_group:
            self._by_group[key] = self.expression.moments(groups.codes, len(groups.names))
        return self._by_group[key]

    @property
    def variances(self) -> np.ndarray:
        return self.moments.squares[0] / len(self)

    @cached_property
    def centred(self) -> Expression:
        return self.expression.shifted(-self.moments.means[0])

    def correlations(self, genes: list[int]) -> Iterator[np.ndarray]:
        """The correlations of each of these genes with all genes."""
        lengths = np.sqrt(self.moments.squares[0]).clip(1e-12)
        for start in range(0, len(genes), GENES_AT_ONCE):
            block = genes[start : start + GENES_AT_ONCE]
            yield from self.centred.transposed_times(self.centred.columns(block)).T / lengths / lengths[block, None]

    @property
    def chance_correlation(self) -> float:
        """The correlation that two unrelated genes may reach by chance in this many cells."""
        return min(4 / len(self) ** 0.5, 0.8)

    @cached_property
    def rare_types(self) -> RareTypes:
        values = self.counts or self.normalised
        # A single count is often background.
        return find_rare_types(values.stored[values.rows], 1.5 if self.counts else 0, self.weights)

    @cached_property
    def typical_genes(self) -> tuple[np.ndarray, np.ndarray]:
        """A few genes, drawn by variance, and their values scaled so that their squared errors stand for all genes'."""
        order = np.argsort(-self.variances, kind="stable")
        probabilities = (TYPICAL_GENES * self.variances / self.variances.sum().clip(1e-30))[order].clip(max=1)
        drawn = np.diff(np.floor(probabilities.cumsum() + 0.5), prepend=0) > 0
        return order[drawn], self.expression.columns(order[drawn]) / np.sqrt(probabilities[drawn], dtype=np.float32)

    @cached_property
    def axes(self) -> np.ndarray:
        """Genes × the leading components, which the search and the scores share."""
        return principal_axes(self.centred, COMPONENTS)

    @cached_property
    def components(self) -> np.ndarray:
        """Cells × components."""
        return self.centred.times(self.axes)


@dataclass(frozen=True)
class Split:
    sample: Sample
    cells: Cells
    held_out: np.ndarray
    """A mask of the test cells."""
    normaliser: Normaliser
    mean: np.ndarray
    spread: np.ndarray
    """Expression is (normalised and corrected value − mean) / spread."""
    variances: np.ndarray
    """On training cells, before any scaling."""
    steps: list[str]
    seed: int

    @cached_property
    def train(self) -> Cells:
        return self.cells[~self.held_out]

    @cached_property
    def test(self) -> Cells:
        return self.cells[self.held_out]

    @cached_property
    def clusters(self) -> np.ndarray:
        """Clusters of the training cells, used in place of types."""
        return self.clusters_of(self.train)

    def clusters_of(self, cells: Cells) -> np.ndarray:
        genes = np.argsort(-self.variances, kind="stable")[: min(CLUSTERED_GENES, np.count_nonzero(self.variances))]
        values, count = torch.from_numpy(cells.expression.columns(np.sort(genes))), len(cells) // CELLS_PER_CLUSTER
        return cluster_cells(values.div_(values.std(0)), [min(CLUSTERS, count)], derive_seed(self.seed, "clusters"))[0]

    @cached_property
    def validation(self) -> np.ndarray:
        """A mask of the training cells used for early stopping or tuning."""
        parts, donors = self.sample.parts[~self.held_out], self.sample.donors and self.sample.donors[~self.held_out]
        if not (parts == VALIDATION).any():
            several = donors is not None and np.count_nonzero(donors.sizes()) > 2
            parts = split_samples(len(parts), 0, donors if several else None, self.seed)
        return parts == VALIDATION


def preprocess(sample: Sample, held_out: np.ndarray, options: DataOptions, messages: Messages) -> Split:
    raw, train = sample.raw, ~held_out
    normaliser, gapped = Normaliser.fit(raw[train], sample.values, options), np.isnan(raw.data).any()
    normaliser = normaliser.filling(raw[train]) if gapped else normaliser
    steps = normaliser.describe(raw)
    expression = normalised = Expression.of(normaliser.transform(raw))
    groups, scales, offsets = expression.groups, np.ones_like(expression.offsets), expression.offsets
    if sample.batches:
        groups, scales, offsets = correct_batches(normalised, sample.batches, sample.design.states, train, messages)
        expression = adjusted(normalised.stored, groups, scales, offsets)
        steps.append(f"ComBat on {options.batch or 'the files'}")
    moments = expression[train].moments(weights=sample.weights[train])
    mean, variances = moments.means[0], moments.squares[0] / moments.sizes[0]
    spread = np.ones_like(mean)
    if options.scale:
        spread = np.where(variances > 0, np.sqrt(variances), 1)
        expression = adjusted(normalised.stored, groups, scales / spread, offsets / spread)
        steps.append("each gene scaled to unit variance")
    counts = None
    if sample.values == "counts":
        counts = Expression.of(Normaliser(None, False).filling(raw[train]).transform(raw) if gapped else raw)
    cells = Cells(expression.shifted(-mean / spread), normalised, counts, sample.design, sample.batches, sample.weights)
    return Split(sample, cells, held_out, normaliser, mean, spread, variances, steps, options.seed)
