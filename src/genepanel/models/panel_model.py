"""The fitted model: all that is needed to go from a panel's measurements to every gene and a cell type."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from genepanel.assay.platform import Assay
from genepanel.data.expression import Expression
from genepanel.data.profiles import Profiles
from genepanel.data.split import Split
from genepanel.data.values import undo_log
from genepanel.genes.features import Genes
from genepanel.models.classifier import fit_classifier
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
class TypeProfiles:
    """All that annotating a measurement needs of a reference."""

    source: str
    genes: Genes
    types: list[str]
    means: np.ndarray
    """Types × genes: counts in a cell, or for other values their linear level. NaN where it was not stored."""
    parents: list[list[str]] = field(default_factory=list)
    """For each coarser level, from fine to coarse: the name there of each type."""

    @classmethod
    def of(cls, split: Split) -> "TypeProfiles | None":
        """None for scaled values, which have no level."""
        sample, cells = split.sample, split.train
        if sample.values == "scaled" or not (cells.counts or cells.labels):
            return None
        groups, raw = Profiles(split, cells).groups, sample.raw[~split.held_out]
        if sample.values == "log":
            raw.data = undo_log(raw.data, sample.log_base, cells.single_cell)
        raw.data = np.nan_to_num(raw.data).clip(0)
        # Every cell has one vote on its type's profile, or a few large ones would set it.
        sizes, count = np.asarray(raw.sum(1)).ravel().clip(1e-9), len(groups.names)
        weights = cells.weights * sizes.mean() / sizes
        shares = Expression.of(raw).moments(groups.codes, count, weights).means
        cells_in, size_of = (np.bincount(groups.codes + 1, x * cells.weights, count + 1)[1:] for x in (1, sizes))
        means = shares * (size_of / cells_in / shares.sum(1).clip(1e-9))[:, None]
        return cls(sample.name, sample.genes, groups.names, means.astype(np.float32), cells.design.parent_names(groups))


@dataclass(frozen=True)
class PanelModel:
    values: Values
    """What it takes: counts, or values on the reference's own scale."""
    log: bool
    genes: Genes
    panel: np.ndarray
    """Positions in `genes`, in the order of the inputs."""
    standardiser: Standardiser
    imputer: Imputer
    output_mean: np.ndarray
    output_spread: np.ndarray
    types: list[str]
    classifier: StackedNetwork | None
    profiles: TypeProfiles | None
    """Of its types, or of clusters if it has none."""
    detection: float
    """What its inputs were thinned to."""
    accuracy: GeneAccuracy

    @classmethod
    def fit(
        cls, split: Split, panel: Sequence[int], accuracy: GeneAccuracy, options: EvaluateOptions, device: torch.device
    ) -> "PanelModel":
        """On the training cells, as assayed if they hold counts."""
        cells, assay = split.train, Assay(options.detection)
        inputs = PanelInputs.of(split, panel, device, assay if cells.counts else None)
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
            classifier=classifier and classifier.member(0),
            profiles=TypeProfiles.of(split),
            detection=assay.detection,
            accuracy=accuracy,
        )

    @property
    def knows_type_profiles(self) -> bool:
        """Otherwise any profiles are of clusters, and serve only to correct detection."""
        return self.profiles is not None and set(self.profiles.types) <= set(self.types)

    def inputs(self, measured: np.ndarray) -> Tensor:
        return self.standardiser(np.copysign(np.log1p(np.abs(measured)), measured) if self.log else measured)

    def impute(self, inputs: Tensor) -> np.ndarray:
        """On the reference's preprocessed scale, which for counts is log1p of normalised counts."""
        values = self.imputer(inputs).cpu().numpy()
        values *= self.output_spread
        values += self.output_mean
        return values.clip(0, out=values) if self.values == "counts" else values

    def type_chances(self, inputs: Tensor) -> np.ndarray:
        """Cells × types."""
        assert self.classifier is not None
        return self.classifier(inputs[None])[0].softmax(1).cpu().numpy()
