"""The fitted model: all that is needed to go from a panel's measurements to every gene and a cell type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.typing_model import TypingModel
from genepanel.data.split import Split
from genepanel.genes.features import Genes
from genepanel.models.classifier import fit_classifier
from genepanel.models.discriminant import Discriminant
from genepanel.models.imputer import Imputer, fit_imputer
from genepanel.models.inputs import PanelInputs, Standardiser
from genepanel.models.networks import StackedNetwork
from genepanel.options import EvaluateOptions, Values


@dataclass(frozen=True)
class GeneAccuracy:
    """How well each gene was imputed in cells that were held out. NaN where that is unknown."""

    r2: np.ndarray
    correlation: np.ndarray
    source: str
    """Which cells those were: folds, test, or validation if nothing was scored."""


@dataclass(frozen=True)
class PanelModel:
    values: Values
    """The kind of input: counts, or values on the reference's own scale."""
    log: bool
    genes: Genes
    panel: np.ndarray
    """Positions in `genes`, in the order of the inputs."""
    standardiser: Standardiser
    imputer: Imputer
    output_mean: np.ndarray
    output_spread: np.ndarray
    types: list[str]
    classifier: Discriminant | StackedNetwork | None
    """A network with the paper's recipe, and in formats 1 and 2."""
    typing: TypingModel | None
    """Profiles of the reference's types, or of clusters if it has no labels."""
    detection: float
    """What its inputs were thinned to."""
    accuracy: GeneAccuracy

    @classmethod
    def fit(
        cls, split: Split, panel: Sequence[int], accuracy: GeneAccuracy, options: EvaluateOptions, device: torch.device
    ) -> "PanelModel":
        """On the training cells, as assayed if they hold counts."""
        cells = split.train
        inputs = PanelInputs.of(split, panel, device, options.detection if cells.counts else None)
        classifier = fit_classifier(split, inputs.train, options.recipe)
        return cls(
            values=split.sample.values,
            log=cells.counts is not None or split.normaliser.log,
            genes=split.sample.genes,
            panel=np.array(inputs.genes),
            standardiser=inputs.standardiser,
            imputer=fit_imputer(split, inputs, options.recipe),
            output_mean=split.mean.astype(np.float32),
            output_spread=split.spread.astype(np.float32),
            types=cells.labels.names if cells.labels and classifier else [],
            classifier=classifier,
            typing=TypingModel.of(split, inputs.genes),
            detection=options.detection,
            accuracy=accuracy,
        )

    @property
    def knows_type_profiles(self) -> bool:
        """Otherwise any profiles are of clusters, and serve only to correct detection."""
        return self.typing is not None and set(self.typing.profiles.types) <= set(self.types)

    def inputs(self, measured: np.ndarray) -> Tensor:
        return self.standardiser(np.copysign(np.log1p(np.abs(measured)), measured) if self.log else measured)

    def impute(self, inputs: Tensor) -> np.ndarray:
        """On the reference's preprocessed scale, which for counts is log1p of normalised counts."""
        values = self.imputer(inputs).cpu().numpy()
        values *= self.output_spread
        values += self.output_mean
        return values.clip(0, out=values) if self.values == "counts" else values

    def type_probabilities(self, inputs: Tensor) -> np.ndarray:
        """Cells × types."""
        assert self.classifier is not None
        logits = (
            self.classifier(inputs) if isinstance(self.classifier, Discriminant) else self.classifier(inputs[None])[0]
        )
        return logits.softmax(1).cpu().numpy()
