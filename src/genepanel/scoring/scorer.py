"""Fitting models to a panel on the training cells of a fold, and recording how they fare on each test cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch

from genepanel.assay.platform import Assay
from genepanel.data.split import Split
from genepanel.models.classifier import fit_classifier
from genepanel.models.imputer import Imputer, fit_imputers
from genepanel.models.inputs import PanelInputs
from genepanel.options import EvaluateOptions
from genepanel.scoring.forecast import predict_in_tissue
from genepanel.scoring.gene_accuracy import gene_sums
from genepanel.scoring.structure import Structure
from genepanel.seeds import derive_seed

STRUCTURE_COMPONENTS = 50
CURVE_SHARES = (0.1, 0.25, 0.5, 0.75)
CURVE_UNITS = 128  # a curve takes a dozen fits in every fold

View = Literal["reference", "assayed", "best tissue", "worst tissue"]
# Spill and drift at which simulated recall met that of the kindest and of a harsh real tissue.
TISSUES: dict[View, tuple[float, float]] = {"best tissue": (0.05, 0.06), "worst tissue": (0.52, 0.6)}


class PanelKey(NamedTuple):
    """A panel across the folds, each of which may fill it with other genes."""

    panel: str
    role: Literal["panel", "baseline"]
    k: int
    leading: int | None = None
    """For a point of the curve, how many of its first genes are used."""

    def curve(self) -> "list[PanelKey]":
        sizes = {max(1, round(share * self.k)) for share in CURVE_SHARES} - {self.k}
        return [self._replace(leading=size) for size in sorted(sizes)]


@dataclass
class Outcome:
    """Of one panel, in one view, on one fold."""

    key: PanelKey
    view: View
    fold: int
    rows: np.ndarray
    """The test cells, as positions in the sample."""
    ratios: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """By metric: each cell's part in its numerator and in its denominator."""
    predicted: np.ndarray | None = None
    """Classifiers × cells."""
    gene_sums: np.ndarray | None = None


class Scorer:
    def __init__(self, split: Split, fold: int, options: EvaluateOptions, device: torch.device) -> None:
        self.split, self.fold, self.recipe, self.device = split, fold, options.recipe, device
        self.assays: dict[View, Assay | None] = {"reference": None}
        if split.cells.counts:
            self.assays["assayed"] = Assay(options.detection)

    def score(
        self, key: PanelKey, panel: Sequence[int], structure: bool = True, by_gene: bool = False
    ) -> list[Outcome]:
        outcomes = []
        for view in self.assays:
            outcome, (measured, corrected) = self._start(key, view), self._inputs(panel, view)
            imputer, line = fit_imputers(self.split, corrected, self.recipe)
            outcome.ratios = {"loss": self._loss(imputer, corrected), "linear_loss": self._loss(line, corrected)}
            if by_gene:
                outcome.gene_sums = gene_sums(self.split.test, imputer, corrected)
            if structure and len(outcome.rows) >= 4:
                outcome.ratios |= self._structure.compare(corrected.distances_kept())
            outcomes.append(replace(outcome, predicted=self._predict(measured)))
        return outcomes

    def score_curve(self, key: PanelKey, panel: Sequence[int]) -> list[Outcome]:
        """The loss and the headline's cell types, for the leading genes at a few sizes."""
        outcomes, typed = [], list(self.assays)[-1]
        for point in key.curve():
            genes, imputed = panel[: point.leading], self._start(point, "reference")
            inputs = self._inputs(genes, "reference")[1]
            imputed.ratios["loss"] = self._loss(fit_imputers(self.split, inputs, self.recipe, CURVE_UNITS)[0], inputs)
            outcomes.append(imputed)
            if self.split.cells.labels:
                outcomes.append(
                    replace(self._start(point, typed), predicted=self._predict(self._inputs(genes, typed)[0]))
                )
        return outcomes

    def forecast(self, key: PanelKey, panel: Sequence[int]) -> list[Outcome]:
        """Cell types alone, in simulated tissue."""
        if (assay := self.assays.get("assayed")) is None:
            return []
        outcomes, seed = [], derive_seed(self.split.seed, "forecast", self.fold)
        for view, (spill, drift) in TISSUES.items():
            predicted = predict_in_tissue(self.split, panel, replace(assay, spill=spill, drift=drift), seed)
            outcomes.append(replace(self._start(key, view), predicted=predicted))
        return outcomes

    def _start(self, key: PanelKey, view: View) -> Outcome:
        return Outcome(key, view, self.fold, np.flatnonzero(self.split.held_out))

    def _inputs(self, panel: Sequence[int], view: View) -> tuple[PanelInputs, PanelInputs]:
        """As measured, and as the RAE paper imputes from them: corrected for batch.

        Types are never told from corrected values. A correction writes the batch into them, even into their zeros,
        and a batch that follows the types would then give the answer away.
        """
        measured = PanelInputs.of(self.split, panel, self.device, self.assays[view])
        if view == "assayed" or not self.split.cells.batches:
            return measured, measured
        return measured, PanelInputs.of(self.split, panel, self.device, corrected=True)

    def _predict(self, inputs: PanelInputs) -> np.ndarray | None:
        classifier = fit_classifier(self.split, inputs.train, self.recipe)
        if classifier is None:
            return None
        return classifier(inputs.test.expand(len(classifier.weights[0]), -1, -1)).argmax(2).cpu().numpy()

    def _loss(self, imputer: Imputer, inputs: PanelInputs) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's squared error on the genes left out, and its squared distance from the training mean.

        ‖y − fB‖² is expanded, so that no prediction of every gene is formed.
        """
        expression = self.split.test.expression
        features, rows = imputer.factors(inputs.test)
        rows[:, inputs.genes] = 0
        agreement = torch.from_numpy(expression.times(rows.T.cpu().numpy())).to(features)
        change = ((features @ (rows @ rows.T) - 2 * agreement) * features).sum(1).cpu().numpy()
        measured = np.square(expression.columns(inputs.genes)).sum(1, dtype=np.float64)
        return (self._totals - measured + change).clip(0), self._totals

    @cached_property
    def _totals(self) -> np.ndarray:
        blocks = self.split.test.expression.dense_blocks()
        return np.concatenate([np.square(block, out=block).sum(1, dtype=np.float64) for _, block in blocks])

    @cached_property
    def _structure(self) -> Structure:
        axes = np.ascontiguousarray(self.split.train.axes[:, :STRUCTURE_COMPONENTS])
        return Structure(self.split.test.expression.times(axes), self.split.seed)
