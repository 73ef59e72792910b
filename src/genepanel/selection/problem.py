"""What a selector is given. It never holds a test cell."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.settings import Allowance
from genepanel.data.components import singular_vectors
from genepanel.data.expression import Expression
from genepanel.data.split import COMPONENTS, Cells
from genepanel.models.linalg import solve_ridge
from genepanel.selection.constraints import Preferences
from genepanel.selection.feasibility import Limits
from genepanel.selection.pilot import TypedPilot

MOST_GIVEN = 256
MOST_LABEL_COLUMNS = 256
RARE_TYPE_POWER = -0.35


@dataclass(frozen=True)
class Problem:
    """A gene is a position in `candidates`. Tensors are made on first use, and stay on the device."""

    cells: Cells
    candidates: np.ndarray
    """Columns of the expression matrix."""
    scaling: np.ndarray
    """What `--scale` divided each candidate by."""
    device: torch.device
    seed: int
    allowance: Allowance
    label_weight: float = 0
    k: int = 0
    """How many genes are to be chosen."""
    validation: Cells | None = None
    """For a method that needs them."""
    included: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """Columns that are already in the panel, and so are not candidates."""
    conditioned: bool = False
    """Whether inputs and targets come with the linear effect of the included genes removed."""
    limits: Limits | None = None
    preferences: Preferences = field(default_factory=Preferences)
    pilot: TypedPilot | None = None

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    @property
    def variances(self) -> np.ndarray:
        """The variance of each candidate, before any scaling."""
        return self.cells.variances[self.candidates] * self.scaling**2

    @property
    def beyond_batch(self) -> np.ndarray | float:
        """The share of each candidate's variance that the batch correction left."""
        if self.cells.batches is None:
            return 1.0
        return (self.variances / self.cells.normalised.of_genes(self.candidates).variances().clip(1e-12)).clip(1e-3, 1)

    @property
    def total_variance(self) -> float:
        """Summed over all genes."""
        return float(self.cells.variances.sum())

    @cached_property
    def inputs(self) -> Tensor:
        """Cells × candidates, centred."""
        return self.beyond_included(self._columns(self.cells, self.candidates))[0]

    @cached_property
    def spread(self) -> Tensor:
        """From before any conditioning, so that a copy of an included gene stays as small as it has become."""
        return _floored(self.tensor(np.sqrt(self.cells.variances[self.candidates], dtype=np.float32)))

    @cached_property
    def standardised(self) -> Tensor:
        return self.inputs / self.spread

    @cached_property
    def components(self) -> Tensor:
        """Cells × components: all genes, compressed."""
        return self.beyond_included(self.tensor(self.cells.components))[0]

    @cached_property
    def private(self) -> Tensor:
        """Each candidate's sum of squares outside the components, which only measuring it recovers."""
        rebuilt = self.components @ self.tensor(self.cells.axes[self.candidates]).T
        private = rebuilt.sub_(self.inputs).square_().sum(0)
        if self.given.shape[1] < len(self.included):
            # The components of a stock panel miss its genes' own parts, which a near-copy would repeat.
            stock = self._columns(self.cells, self.included)
            correlations = (stock / _spread(stock)).T @ self.standardised / len(stock)
            private *= 1 - correlations.square().amax(0).clamp_max(1)
        return private

    @cached_property
    def targets(self) -> Tensor:
        """The components, and the cell types if they guide the choice."""
        return self.beyond_included(self.with_labels(self.components, self.cells))[0]

    def with_focus(self, targets: Tensor) -> Tensor:
        """Append the genes to impute well. Together they weigh as much as all genes do."""
        if not self.preferences.focus:
            return targets
        focus = self._columns(self.cells, np.array(self.preferences.focus))
        # Counts keep their spreads. At unit variance a dim gene is all noise, which only measuring it recovers.
        if self.cells.counts is None:
            focus = focus / _spread(focus)
        focus = focus * (self.total_variance / focus.var(0).sum().clamp_min(1e-12)) ** 0.5
        if focus.shape[1] > COMPONENTS:
            focus = focus @ singular_vectors(focus, COMPONENTS)[1]
        return torch.cat([targets, focus], 1)

    @cached_property
    def given(self) -> Tensor:
        """The included genes as inputs."""
        return self.given_in(self.cells)

    def given_in(self, cells: Cells) -> Tensor:
        return self._columns(cells, self.included) @ self._given_map

    def beyond_included(self, train: Tensor, *validation: Tensor) -> tuple[Tensor, ...]:
        """If the problem is conditioned, what the included genes leave of these values."""
        if not self._regresses:
            return train, *validation
        effect = solve_ridge(self.given.T @ self.given, self.given.T @ train, 1e-6 * len(train))
        return train - self.given @ effect, *(
            values - self.given_in(self.held_out_cells) @ effect for values in validation
        )

    @property
    def _regresses(self) -> bool:
        return self.conditioned and len(self.included) > 0

    @cached_property
    def _given_map(self) -> Tensor:
        """Standardises the included genes or, if the cells cannot support them all, takes their components."""
        genes, spare = self._columns(self.cells, self.included), len(self.cells) - 1 - self.k
        if len(self.included) <= min(spare, MOST_GIVEN):
            return torch.diag(1 / _spread(genes)) if len(self.included) else genes.new_zeros(0, 0)
        axes = singular_vectors(genes, min(spare // 2, MOST_GIVEN))[1]
        return axes / _spread(genes @ axes) if axes.shape[1] else axes

    def centre(self, cells: Cells) -> Expression:
        """On the mean of the cells that are fitted."""
        return cells.expression.shifted(-self.cells.moments.means[0])

    def _columns(self, cells: Cells, columns: np.ndarray) -> Tensor:
        return self.tensor(self.centre(cells).columns(columns))

    def _components(self, cells: Cells) -> Tensor:
        return self.tensor(self.centre(cells).times(self.cells.axes))

    def with_labels(self, targets: Tensor, cells: Cells, like: Tensor | None = None) -> Tensor:
        """Append one-hot types, rare ones weighted up, with `label_weight` times the variance of `like`."""
        if not self.label_weight or self.cells.labels is None or cells.labels is None:
            return targets
        sizes = self.cells.labels.sizes()
        types = np.flatnonzero(sizes)
        shares = sizes[types] / sizes.sum()
        weights = shares**RARE_TYPE_POWER
        weights /= np.sqrt((weights**2 * shares * (1 - shares)).sum().clip(1e-12))
        if len(types) <= MOST_LABEL_COLUMNS:
            columns = np.diag(weights)
        else:  # random combinations of the types keep their sums of squares in expectation
            columns = np.random.default_rng(0).normal(size=(len(types), MOST_LABEL_COLUMNS))
            columns *= weights[:, None] / MOST_LABEL_COLUMNS**0.5
        rows = np.zeros((len(sizes) + 1, columns.shape[1]), np.float32)  # the last is for cells without a label
        rows[:-1] = -shares @ columns
        rows[types] += columns
        size = (self.label_weight * (self.components if like is None else like).var(0).sum()).sqrt()
        return torch.cat([targets, self.tensor(rows[cells.labels.codes]) * size], 1)

    @property
    def held_out_cells(self) -> Cells:
        assert self.validation is not None, "a method that uses validation cells must say that it needs them"
        return self.validation

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """The standardised inputs and the targets of the validation cells."""
        parts = self.cells, self.held_out_cells
        inputs = self.beyond_included(*(self._columns(cells, self.candidates) for cells in parts))[1]
        targets = self.beyond_included(*(self.with_labels(self._components(cells), cells) for cells in parts))[1]
        return inputs / self.spread, targets


def _spread(centred: Tensor) -> Tensor:
    return _floored(torch.linalg.vector_norm(centred, dim=0) / len(centred) ** 0.5)


def _floored(spread: Tensor) -> Tensor:
    """A gene can be constant in a resample, and must then stay zero."""
    largest = spread.max().clamp_min(1e-6)
    return torch.where(spread > 1e-5 * largest, spread, largest)
