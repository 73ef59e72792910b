"""All that is needed to go from a panel's measurements to every gene and a cell type."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.efficiency import States
from genepanel.models.network import StackedNetwork
from genepanel.options import Values
from genepanel.readers.reference import Genes


@dataclass(frozen=True)
class Imputer:
    """Expression is predicted as `network(x) @ decoder + x @ linear`."""

    network: StackedNetwork | None
    decoder: Tensor
    """Network outputs × genes."""
    linear: Tensor
    """Panel genes × genes: what a few components miss, and what few samples can support."""

    def __call__(self, inputs: Tensor) -> Tensor:
        prediction = inputs @ self.linear
        return prediction if self.network is None else prediction.addmm_(self.network(inputs[None])[0], self.decoder)


@dataclass(frozen=True)
class AssayModel:
    values: Values
    """What it takes: counts, or values on the reference's own scale."""
    log: bool
    genes: Genes
    panel: np.ndarray
    """Positions in `genes`, in the order of the inputs."""
    input_mean: np.ndarray
    input_spread: np.ndarray
    projection: Tensor | None
    """For a very large panel, from its standardised genes to the inputs."""
    imputer: Imputer
    output_mean: np.ndarray
    output_spread: np.ndarray
    r2: np.ndarray
    correlation: np.ndarray
    accuracy_from: str
    """The cells that gave `r2` and `correlation`: test, or validation if there were none."""
    types: list[str]
    classifier: StackedNetwork | None
    states: States | None

    def inputs(self, measured: np.ndarray) -> Tensor:
        values = np.copysign(np.log1p(np.abs(measured)), measured) if self.log else measured
        standardised = ((values - self.input_mean) / self.input_spread).astype(np.float32)
        inputs = torch.from_numpy(standardised).to(self.imputer.linear.device)
        return inputs if self.projection is None else inputs @ self.projection

    def impute(self, inputs: Tensor) -> np.ndarray:
        """On the reference's preprocessed scale, which for counts is log1p of normalised counts."""
        values = self.imputer(inputs).cpu().numpy()
        values *= self.output_spread
        values += self.output_mean
        return values.clip(0, out=values) if self.values == "counts" else values
