"""What a model is shown of a panel's genes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.data.components import leading_axes
from genepanel.data.dataset import Dataset

MOST_INPUTS, STAND_INS = 1000, 256


@dataclass(frozen=True)
class PanelInputs:
    """Cells × panel genes for each part, standardised on the training cells."""

    genes: list[int]
    mean: np.ndarray
    spread: np.ndarray
    train: Tensor
    validation: Tensor
    test: Tensor
    projection: Tensor | None = None
    """For a very large panel, the components that stand in for its genes."""

    @classmethod
    def of(cls, genes: list[int], parts: list[np.ndarray], weights: np.ndarray, device: torch.device) -> "PanelInputs":
        mean, spread = np.average(parts[0], 0, weights), parts[0].std(0)
        # A gene seen in hardly any training cell must not explode when it turns up in a test cell.
        spread = np.maximum(spread, 0.05 * min(1.0, float(spread.max())) or 1.0)
        tensors = [torch.from_numpy(((part - mean) / spread).astype(np.float32)).to(device) for part in parts]
        if len(genes) <= MOST_INPUTS:
            return cls(genes, mean, spread, tensors[0], tensors[1], tensors[2])
        # Weighted back to the genes' own scale, or thousands of faint genes would drown the rest.
        scale = torch.from_numpy(spread.astype(np.float32)).to(device)
        projection = scale[:, None] * leading_axes(tensors[0] * scale, STAND_INS, 0)
        projection /= (tensors[0] @ projection).std()
        train, validation, test = (tensor @ projection for tensor in tensors)
        return cls(genes, mean, spread, train, validation, test, projection)

    def distances_kept(self) -> np.ndarray:
        """The test cells, in coordinates with the distances of the unstandardised genes."""
        return self.test.cpu().numpy() * (self.spread.astype(np.float32) if self.projection is None else 1)


def reference_inputs(dataset: Dataset, panel: list[int], device: torch.device) -> PanelInputs:
    """The panel's preprocessed values. Genes are sorted, so that a score does not depend on their order."""
    genes = sorted(panel)
    parts = [cells.expression.columns(genes) for cells in (dataset.train, dataset.validation, dataset.test)]
    return PanelInputs.of(genes, parts, dataset.train.weights, device)


def assayed_inputs(
    dataset: Dataset, panel: list[int], detection: float, seed: int, device: torch.device
) -> PanelInputs:
    """What FISH would see: the panel's own counts, thinned, with no library size and no batch correction."""
    genes, parts = sorted(panel), []
    for part, cells in enumerate((dataset.train, dataset.validation, dataset.test)):
        assert cells.counts is not None
        counts = cells.counts.columns(genes).round().astype(np.int64)
        # A stream for each gene, so that it has the same thinned counts in every panel.
        streams = (np.random.default_rng([seed, part, gene]) for gene in genes)
        thinned = [stream.binomial(column, detection) for stream, column in zip(streams, counts.T, strict=True)]
        parts.append(np.log1p(np.column_stack(thinned)))
    return PanelInputs.of(genes, parts, dataset.train.weights, device)


def stacked(inputs: Sequence[Tensor]) -> Tensor:
    """Panels × cells × genes. Smaller panels are padded with zeros, which a network cannot use."""
    width = max(x.shape[1] for x in inputs)
    return torch.stack([torch.nn.functional.pad(x, (0, width - x.shape[1])) for x in inputs])
