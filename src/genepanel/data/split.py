"""A sample split into training and test cells, with preprocessing fitted on the training cells only."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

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
from genepanel.data.sketch import Sketch
from genepanel.messages import Messages
from genepanel.options import DataOptions
from genepanel.seeds import derive_seed

COMPONENTS = 64
ENOUGH_CELLS = 5000  # for the components, and for a regression on them
CLUSTERS, CELLS_PER_CLUSTER, CLUSTERED_GENES = 12, 40, 2000

Result = TypeVar("Result")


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
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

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

    @cached_property
    def single_cell(self) -> bool:
        """Counts, or values that are mostly zero."""
        stored = self.expression.stored
        return self.counts is not None or bool(
            np.diff(stored.indptr)[self.expression.rows].mean() < stored.shape[1] / 2
        )

    def once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """What `make` derives from these cells. It is kept for the search and the scores to share."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def at_most(self, most: int) -> "Cells":
        """The same cells for any seed."""
        if len(self) <= most:
            return self
        return self.once(most, lambda: self[np.sort(np.random.default_rng(0).permutation(len(self))[:most])])

    @property
    def moments(self) -> Moments:
        """With every cell counting once."""
        return self.once("moments", self.expression.moments)

    def moments_by(self, groups: Groups) -> Moments:
        key = len(groups.names), groups.codes.tobytes()
        return self.once(key, lambda: self.expression.moments(groups.codes, len(groups.names)))

    @property
    def variances(self) -> np.ndarray:
        return self.moments.squares[0] / len(self)

    @cached_property
    def centred(self) -> Expression:
        return self.expression.shifted(-self.moments.means[0])

    def products(self, genes: list[int]) -> np.ndarray:
        """These genes × all: sums of products of the centred values. Each gene's row is computed once."""
        rows: dict[int, np.ndarray] = self.once("products", dict)
        if new := [gene for gene in dict.fromkeys(genes) if gene not in rows]:
            rows.update(zip(new, self.centred.transposed_times(self.centred.columns(new)).T.copy(), strict=True))
        return np.array([rows[gene] for gene in genes], np.float32).reshape(len(genes), self.expression.shape[1])

    def correlations(self, genes: list[int]) -> np.ndarray:
        """These genes × all."""
        lengths = np.sqrt(self.moments.squares[0]).clip(1e-12)
        return self.products(genes) / lengths / lengths[genes, None]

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
    def axes(self) -> np.ndarray:
        """Genes × the leading components, which the search and the scores share."""
        fewer = self.at_most(ENOUGH_CELLS)
        return principal_axes(self.centred, COMPONENTS) if fewer is self else fewer.axes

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
    def sketch(self) -> Sketch:
        return Sketch(self.train.axes)

    @cached_property
    def sketched(self) -> np.ndarray:
        """Every cell × the combinations of the sketch."""
        return self.cells.expression.times(self.sketch.columns)

    @cached_property
    def components(self) -> np.ndarray:
        """Every cell, along the axes of the training cells."""
        return self.sketch.components(self.sketched)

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
    normaliser, gapped = Normaliser.fit(sample.library_sizes[train], sample.values, options), np.isnan(raw.data).any()
    normaliser = normaliser.filling(raw[train]) if gapped else normaliser
    steps = normaliser.describe(raw)
    expression = normalised = Expression.of(normaliser.transform(raw, sample.library_sizes))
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
    split = Split(sample, cells, held_out, normaliser, mean, spread, variances, steps, options.seed)
    if (sample.weights == 1).all():  # the same moments, without another pass
        split.train.once("moments", lambda: Moments(moments.sizes, 0 * moments.means, moments.squares / spread**2))
    return split
