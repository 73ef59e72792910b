"""Fitting models to a panel on the training cells of a fold, and recording how they fare on each test cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch

from genepanel.assay.platform import Assay
from genepanel.data.expression import Expression
from genepanel.data.split import Split
from genepanel.models.classifier import fit_classifier
from genepanel.models.discriminant import Discriminant, most_telling
from genepanel.models.imputer import Imputer, fit_imputers
from genepanel.models.inputs import PanelInputs, Standardiser
from genepanel.options import EvaluateOptions, Recipe
from genepanel.scoring.forecast import predict_in_tissue
from genepanel.scoring.gene_accuracy import gene_sums
from genepanel.scoring.structure import Structure
from genepanel.seeds import derive_seed

STRUCTURE_COMPONENTS = 50
CURVE_SHARES, BASELINE_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75), (0.2, 0.5)
CONDITION_GENES, FEWEST_OF_A_CONDITION = 100, 3
CURVE_UNITS = 96  # a curve takes a dozen fits in every fold

View = Literal["reference", "assayed", "best tissue", "worst tissue"]
# Spill and drift at which simulated recall met that of the kindest and of a harsh real tissue.
TISSUES: dict[View, tuple[float, float]] = {"best tissue": (0.05, 0.06), "worst tissue": (0.52, 0.6)}


class PanelKey(NamedTuple):
    """A panel across the folds, each of which may fill it with other genes."""

    panel: str
    role: Literal["panel", "baseline", "ceiling"]
    k: int
    leading: int | None = None
    """For a point of the curve, how many genes are used: its first ones, or all and the best to add."""


CEILING = PanelKey("all genes", "ceiling", 0)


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
    predicted: dict[str, np.ndarray] = field(default_factory=dict)
    """By level of labels: classifiers × cells."""
    conditions: np.ndarray | None = None
    """The condition that each cell is given, knowing its type, or -1."""
    gene_sums: np.ndarray | None = None


class Scorer:
    def __init__(self, split: Split, fold: int, options: EvaluateOptions, device: torch.device) -> None:
        self.split, self.fold, self.recipe, self.device = split, fold, options.recipe, device
        self.levels = list(split.cells.design.levels)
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
            outcome.predicted, outcome.conditions = self._predict(measured, self.levels), self._conditions(measured)
            outcomes.append(outcome)
        return outcomes

    def score_curve(self, key: PanelKey, panel: Sequence[int]) -> list[Outcome]:
        """The loss and the headline's cell types at several sizes. `panel` may go on past its own genes."""
        outcomes, typed = [], list(self.assays)[-1]
        sizes = {max(1, round(share * key.k)) for share in (CURVE_SHARES if key.role == "panel" else BASELINE_SHARES)}
        sizes |= {round(size) for size in np.geomspace(key.k, len(panel), 3 + (len(panel) > 3 * key.k))}
        for point in (key._replace(leading=size) for size in sorted(sizes - {key.k})):
            genes, imputed = panel[: point.leading], self._start(point, "reference")
            inputs = self._inputs(genes, "reference")[1]
            imputed.ratios["loss"] = self._loss(fit_imputers(self.split, inputs, self.recipe, CURVE_UNITS)[0], inputs)
            outcomes.append(imputed)
            if self.split.cells.design.states:
                outcome, measured = self._start(point, typed), self._inputs(genes, typed)[0]
                outcome.predicted = self._predict(measured, self.levels[-1:])
                outcomes.append(replace(outcome, conditions=None if self.levels else self._conditions(measured)))
        return outcomes

    def forecast(self, key: PanelKey, panel: Sequence[int]) -> list[Outcome]:
        """Cell types alone, in simulated tissue."""
        if (assay := self.assays.get("assayed")) is None:
            return []
        outcomes, seed = [], derive_seed(self.split.seed, "forecast", self.fold)
        for view, (spill, drift) in TISSUES.items():
            predicted = predict_in_tissue(self.split, panel, replace(assay, spill=spill, drift=drift), seed)
            if predicted is not None:
                outcomes.append(replace(self._start(key, view), predicted={self.levels[-1]: predicted}))
        return outcomes

    def ceiling(self, markers: list[int]) -> Outcome:
        """Cell types from all genes, as assayed for counts: their components, and the markers that those may miss."""
        split, view = self.split, list(self.assays)[-1]
        everything, genes = split.cells.normalised, self._inputs(markers, view)[0]
        if (assay := self.assays[view]) and split.cells.counts:
            thinned = assay.thin(split.cells.counts.stored, derive_seed(split.seed, "ceiling"))
            everything = Expression.of(split.normaliser.transform(thinned))
        components = everything.times(split.train.axes)
        scaled = Standardiser.fit(components[~split.held_out], split.train.weights, self.device)(components)
        train, test = (
            torch.cat([own, scaled[rows]], 1)
            for own, rows in ((genes.train, ~split.held_out), (genes.test, split.held_out))
        )
        predicted = self._predict(replace(genes, train=train, test=test), self.levels[-1:], "fast")
        return replace(self._start(CEILING, view), predicted=predicted)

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

    def _predict(
        self, inputs: PanelInputs, levels: Sequence[str], recipe: Recipe | None = None
    ) -> dict[str, np.ndarray]:
        predicted = {}
        for level in levels:
            if classifier := fit_classifier(self.split, inputs.train, recipe or self.recipe, level):
                logits = classifier(inputs.test.expand(len(classifier.weights[0]), -1, -1))
                predicted[level] = logits.argmax(2).cpu().numpy()
        return predicted

    def _conditions(self, inputs: PanelInputs) -> np.ndarray | None:
        """By a model for each type, as one condition may show in other genes in each."""
        train, test = self.split.train.design, self.split.test.design
        if not (train.conditions and train.states and test.states):
            return None
        count, given = len(train.conditions.names), np.full(len(test.states.codes), -1)
        seen, unseen = inputs.train.cpu().numpy(), inputs.test.cpu().numpy()
        enough = (train.states.sizes() >= FEWEST_OF_A_CONDITION).reshape(-1, count)
        for type in np.flatnonzero(enough.sum(1) > 1):
            states = type * count + np.flatnonzero(enough[type])
            rows, scored = np.isin(train.states.codes, states), np.isin(test.states.codes, states)
            genes = most_telling(seen[rows], train.conditions.codes[rows], CONDITION_GENES)
            given[scored] = Discriminant.fit(seen[rows][:, genes], train.conditions.codes[rows])(
                unseen[scored][:, genes]
            )
        return given

    def _loss(self, imputer: Imputer, inputs: PanelInputs) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's squared error on the genes left out, and its squared distance from the training mean.

        ‖y − fB‖² is expanded, so that no prediction of every gene is formed.
        """
        expression, known = self.split.test.expression, self.split.test.expression.columns(inputs.genes)
        values, outputs = inputs.test.cpu().numpy(), imputer.outputs(inputs.test).cpu().numpy()
        linear, decoder = imputer.linear.T.cpu().numpy(), imputer.decoder.T.cpu().numpy()
        change = ((values @ (linear.T @ linear) - 2 * expression.times(linear)) * values).sum(1)
        if outputs.shape[1]:
            # Every imputer of the fast recipe decodes by the components.
            gram, truth = self._decoded_by_components if self.recipe == "fast" else self._decoded(decoder)
            change += ((outputs @ gram + 2 * values @ (linear.T @ decoder) - 2 * truth) * outputs).sum(1)
        on_panel = known - values @ linear[inputs.genes].T - outputs @ decoder[inputs.genes].T
        return (self._totals + change - np.square(on_panel).sum(1, dtype=np.float64)).clip(0), self._totals

    def _decoded(self, decoder: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return decoder.T @ decoder, self.split.test.expression.times(decoder)

    @cached_property
    def _decoded_by_components(self) -> tuple[np.ndarray, np.ndarray]:
        return self._decoded(self.split.train.axes)

    @cached_property
    def _totals(self) -> np.ndarray:
        blocks = self.split.test.expression.dense_blocks()
        return np.concatenate([np.square(block, out=block).sum(1, dtype=np.float64) for _, block in blocks])

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._decoded_by_components[1][:, :STRUCTURE_COMPONENTS], self.split.seed)
