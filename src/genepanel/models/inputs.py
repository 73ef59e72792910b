"""The inputs that a model gets from a panel's genes."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.thinning import thin_genes
from genepanel.data.components import singular_vectors
from genepanel.data.matrix import PIECES, spans
from genepanel.data.split import Cells, Split
from genepanel.seeds import derive_seed

MOST_INPUTS, STAND_INS = 1200, 256


@dataclass(frozen=True)
class Standardiser:
    mean: np.ndarray
    spread: np.ndarray
    device: torch.device
    projection: Tensor | None = None
    """For a very large panel, the components that replace its genes."""

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray, device: torch.device) -> "Standardiser":
        mean = (weights / weights.sum()).astype(np.float32) @ values
        pieces = (values[span] - mean for span in spans(len(values), PIECES * len(mean)))
        spread = np.sqrt(sum(np.einsum("ng,ng->g", piece, piece) for piece in pieces) / len(values))
        # A gene that is very rare in the training cells must not get a huge value in a test cell.
        spread = np.maximum(spread, 0.05 * min(1.0, float(spread.max())) or 1.0)
        plain = cls(mean, spread, device)
        if not are_too_many(mean):
            return plain
        # Weighted back to the genes' own scale, or thousands of weak genes would dominate the rest.
        inputs, scale = plain(values), torch.from_numpy(spread.astype(np.float32)).to(device)
        projection = scale[:, None] * singular_vectors(inputs * scale, STAND_INS)[1]
        return cls(mean, spread, device, projection / (inputs @ projection).std())

    def __call__(self, values: np.ndarray) -> Tensor:
        centred = (values - self.mean).astype(np.float32, copy=False)
        inputs = torch.from_numpy(np.divide(centred, self.spread, out=centred)).to(self.device)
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
        return PanelValues.of(split, panel, detection, corrected).inputs(device)

    def part(self, panel: Sequence[int]) -> "PanelInputs":
        """Only where no components replace the genes."""
        if len(panel) == len(self.genes):
            return self
        places, own = self.places(panel), self.standardiser
        train, test = (
            values.index_select(1, torch.from_numpy(places).to(own.device)) for values in (self.train, self.test)
        )
        return PanelInputs(sorted(panel), Standardiser(own.mean[places], own.spread[places], own.device), train, test)

    def places(self, panel: Sequence[int]) -> np.ndarray:
        return np.searchsorted(self.genes, sorted(panel))

    def distances_kept(self) -> np.ndarray:
        """The test cells, in coordinates with the distances of the unstandardised genes."""
        scale = self.standardiser.spread.astype(np.float32) if self.standardiser.projection is None else 1
        return self.test.cpu().numpy() * scale


@dataclass(frozen=True)
class PanelValues:
    """Cells × genes, before standardising."""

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

    def part(self, panel: Sequence[int]) -> "PanelValues":
        if len(panel) == len(self.genes):
            return self
        places = np.searchsorted(self.genes, sorted(panel))
        return PanelValues(sorted(panel), self.train.take(places, 1), self.test.take(places, 1), self.weights)

    def inputs(self, device: torch.device) -> PanelInputs:
        standardiser = Standardiser.fit(self.train, self.weights, device)
        return PanelInputs(self.genes, standardiser, standardiser(self.train), standardiser(self.test))


def are_too_many(genes: Sized) -> bool:
    """Whether components stand in for these genes."""
    return len(genes) > MOST_INPUTS
