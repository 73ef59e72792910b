"""The inputs that a model gets from a panel's genes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.thinning import thin_genes
from genepanel.data.components import singular_vectors
from genepanel.data.split import Cells, Split
from genepanel.seeds import derive_seed

MOST_INPUTS, STAND_INS = 1000, 256


@dataclass(frozen=True)
class Standardiser:
    mean: np.ndarray
    spread: np.ndarray
    device: torch.device
    projection: Tensor | None = None
    """For a very large panel, the components that replace its genes."""

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray, device: torch.device) -> "Standardiser":
        mean, spread = np.average(values, 0, weights), values.std(0)
        # A gene that is very rare in the training cells must not get a huge value in a test cell.
        spread = np.maximum(spread, 0.05 * min(1.0, float(spread.max())) or 1.0)
        plain = cls(mean, spread, device)
        if len(mean) <= MOST_INPUTS:
            return plain
        # Weighted back to the genes' own scale, or thousands of weak genes would dominate the rest.
        inputs, scale = plain(values), torch.from_numpy(spread.astype(np.float32)).to(device)
        projection = scale[:, None] * singular_vectors(inputs * scale, STAND_INS)[1]
        return cls(mean, spread, device, projection / (inputs @ projection).std())

    def __call__(self, values: np.ndarray) -> Tensor:
        inputs = torch.from_numpy(((values - self.mean) / self.spread).astype(np.float32)).to(self.device)
        return inputs if self.projection is None else inputs @ self.projection


@dataclass(frozen=True)
class PanelInputs:
    """Cells × panel genes, standardised on the training cells."""

    genes: list[int]
    """Sorted, so that a score does not depend on their order."""
    standardiser: Standardiser
    train: Tensor
    test: Tensor

    @classmethod
    def of(
        cls,
        split: Split,
        panel: Sequence[int],
        device: torch.device,
        detection: float | None = None,
        corrected: bool = False,
    ) -> "PanelInputs":
        return PanelValues.of(split, panel, detection, corrected).inputs(panel, device)

    def distances_kept(self) -> np.ndarray:
        """The test cells, in coordinates with the distances of the unstandardised genes."""
        scale = self.standardiser.spread.astype(np.float32) if self.standardiser.projection is None else 1
        return self.test.cpu().numpy() * scale


@dataclass(frozen=True)
class PanelValues:
    """Cells × genes, before standardising, from which any part of these genes can be made inputs."""

    genes: list[int]
    train: np.ndarray
    test: np.ndarray
    weights: np.ndarray
    """The weights of the training cells."""

    @classmethod
    def of(
        cls, split: Split, panel: Sequence[int], detection: float | None = None, corrected: bool = False
    ) -> "PanelValues":
        """With a `detection`, what FISH would see: the panel's own counts, with no library size."""
        genes = sorted(panel)

        def values(cells: Cells, part: str) -> np.ndarray:
            if detection is None:
                return (cells.expression if corrected else cells.normalised).columns(genes)
            assert cells.counts is not None
            return np.log1p(thin_genes(cells.counts.columns(genes), genes, detection, derive_seed(split.seed, part)))

        return cls(
            genes, values(split.train, "training counts"), values(split.test, "test counts"), split.train.weights
        )

    @property
    def too_many(self) -> bool:
        """Whether components stand in for these genes."""
        return len(self.genes) > MOST_INPUTS

    def part(self, panel: Sequence[int]) -> "PanelValues":
        if len(panel) == len(self.genes):
            return self
        places = np.searchsorted(self.genes, sorted(panel))
        return PanelValues(sorted(panel), self.train.take(places, 1), self.test.take(places, 1), self.weights)

    def inputs(self, panel: Sequence[int], device: torch.device) -> PanelInputs:
        part = self.part(panel)
        standardiser = Standardiser.fit(part.train, self.weights, device)
        return PanelInputs(part.genes, standardiser, standardiser(part.train), standardiser(part.test))
