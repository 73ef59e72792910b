"""What a selector is given. It never holds a test cell."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import generator, precise
from genepanel.preprocess.components import principal_axes
from genepanel.preprocess.dataset import Cells
from genepanel.preprocess.expression import Expression

COMPONENTS = 64
RARE_TYPE_POWER = -0.35


@dataclass(frozen=True)
class Problem:
    """A gene is a position in `candidates`. Tensors are made on first use, and stay on the device."""

    cells: Cells
    validation: Cells
    candidates: np.ndarray
    """Columns of the expression matrix."""
    variances: np.ndarray
    """Of each candidate, before any scaling."""
    label_weight: float
    device: torch.device
    seed: int
    shared_axes: np.ndarray | None = None
    """Set on a resample, which keeps the components of the whole."""

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.cells.expression.moments().means[0]

    @cached_property
    def expression(self) -> Expression:
        """Cells × all genes, centred."""
        return self.cells.expression.shifted(-self.mean)

    @cached_property
    def gene_variance(self) -> float:
        """The mean over all genes."""
        return float(self.expression.variances().mean())

    @cached_property
    def inputs(self) -> Tensor:
        """Cells × candidates, centred."""
        return self.tensor(self.expression.columns(self.candidates))

    @cached_property
    def spread(self) -> Tensor:
        spread = torch.linalg.vector_norm(self.inputs, dim=0) / len(self.cells) ** 0.5
        # A gene can be constant in a resample, and must then stay zero.
        return torch.where(spread > 1e-5 * spread.max(), spread, spread.max())

    @cached_property
    def standardised(self) -> Tensor:
        return self.inputs / self.spread

    @cached_property
    def axes(self) -> np.ndarray:
        """All genes × components."""
        return principal_axes(self.expression, COMPONENTS, self.seed) if self.shared_axes is None else self.shared_axes

    @cached_property
    def components(self) -> Tensor:
        """Cells × components: all genes, compressed."""
        return self.tensor(self.expression.times(self.axes))

    @cached_property
    def private(self) -> Tensor:
        """Each candidate's sum of squares outside the components, which only measuring it recovers."""
        rebuilt = self.components @ self.tensor(self.axes[self.candidates]).T
        return torch.linalg.vector_norm(rebuilt.sub_(self.inputs), dim=0).square()

    @cached_property
    def targets(self) -> Tensor:
        """The components, and the cell types if they guide the choice."""
        return self.with_labels(self.components, self.cells)

    def with_labels(self, targets: Tensor, cells: Cells, like: Tensor | None = None) -> Tensor:
        """Append one-hot types, rare ones weighted up, with `label_weight` times the variance of `like`."""
        if not self.label_weight or self.cells.labels is None or cells.labels is None:
            return targets
        sizes = self.cells.labels.sizes()
        types = np.flatnonzero(sizes)
        shares = sizes[types] / sizes.sum()
        weights = shares**RARE_TYPE_POWER
        weights /= np.sqrt((weights**2 * shares * (1 - shares)).sum().clip(1e-12))
        codes = cells.labels.codes[:, None]
        one_hot = ((codes == types) - shares) * weights * (codes >= 0)
        size = (self.label_weight * (self.components if like is None else like).var(0).sum()).sqrt()
        return torch.cat([targets, self.tensor(one_hot.astype(np.float32)) * size], 1)

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """The standardised inputs and the targets of the validation cells."""
        expression = self.validation.expression.shifted(-self.mean)
        targets = self.with_labels(self.tensor(expression.times(self.axes)), self.validation)
        return self.tensor(expression.columns(self.candidates)) / self.spread, targets

    def resample(self, size: int, seed: int) -> "Problem":
        """Without replacement: a repeated cell would be its own nearest neighbour."""
        rows = np.sort(np.random.default_rng(seed).permutation(len(self.cells))[:size])
        cells = self.cells[rows]
        scaling = self.variances / np.maximum(self.spread.cpu().numpy() ** 2, 1e-30)
        variances = cells.expression.variances()[self.candidates] * scaling
        return replace(self, cells=cells, variances=variances, shared_axes=self.axes)

    def rank(self, most: int) -> int:
        """The rank of the inputs, or `most` if it is at least that."""
        probe = torch.randn(len(self.candidates), most + 8, generator=generator(self.seed)).to(self.device)
        singular = torch.linalg.svdvals(precise((self.standardised @ probe).cpu()))
        return min(most, len(self.cells) - 1, len(self.candidates), int((singular > 1e-5 * singular[0]).sum()))
