"""Fit models to a panel on the training cells of a fold, and record their result for each test cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch

from genepanel.data.expression import Expression
from genepanel.data.groups import Groups
from genepanel.data.split import Split
from genepanel.models.classifier import fit_classifier, fit_logistic
from genepanel.models.discriminant import Discriminant, most_telling
from genepanel.models.inputs import PanelInputs, PanelValues, Standardiser
from genepanel.options import Recipe
from genepanel.scoring.forecast import predict_in_tissue
from genepanel.scoring.gene_accuracy import gene_sums
from genepanel.scoring.imputation import Imputations, SharedBasis
from genepanel.scoring.pilot_scores import PilotOutcome
from genepanel.scoring.structure import Structure
from genepanel.scoring.thinned import Thinned
from genepanel.seeds import derive_seed

STRUCTURE_COMPONENTS = 50
BASELINE_SHARES = (0.2, 0.5)
CONDITION_GENES, FEWEST_OF_A_CONDITION = 100, 3
CURVE_UNITS = 96  # a curve takes a dozen fits in every fold

View = Literal["reference", "assayed", "simulated tissue"]


class PanelKey(NamedTuple):
    """A panel across the folds, each of which may fill it with other genes."""

    panel: str
    role: Literal["panel", "baseline", "ceiling"]
    k: int
    leading: int | None = None
    """For a point of the curve, how many genes are used: its first ones, or all and the best to add."""


CLUSTERS = "cluster_accuracy"
CEILING = PanelKey("all genes", "ceiling", 0)


@dataclass
class Outcome:
    """The results of one panel, in one view, on one fold."""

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
    in_pilot: PilotOutcome | None = None


class Scorer:
    def __init__(
        self, split: Split, fold: int, thinned: Thinned, recipe: Recipe, device: torch.device, stock: Sequence[int] = ()
    ) -> None:
        """`stock` genes are measured beside every panel."""
        self.stock = list(stock)
        self.split, self.fold, self.thinned, self.recipe, self.device = split, fold, thinned, recipe, device
        self.levels, self.imputations = list(split.cells.design.levels), Imputations(split, recipe)
        self.views: list[View] = ["reference", "assayed"] if split.cells.counts else ["reference"]

    def score(
        self,
        key: PanelKey,
        panel: Sequence[int],
        further: Sequence[int] | None = None,
        structure: bool = True,
        by_gene: bool = False,
        given: int = 0,
    ) -> list[Outcome]:
        """With `further`, also a curve of the loss and the headline's cell types, which goes on to those genes.

        The curve starts after the first `given` genes, which were not chosen.
        """
        points = [] if further is None else _curve_points(key, given, len(panel) + len(further))
        ranking, outcomes = [*panel, *(further or [])], []
        panel = self._with_stock(panel)
        for view in self.views:
            measured, corrected = self._values(self._with_stock(ranking), view)
            # Only the reference's own values give a curve of the loss.
            imputing = corrected if view == "reference" else corrected.part(panel)
            basis, inputs = self.imputations.shared_basis(imputing), imputing.inputs(panel, self.device)
            outcome, (full, line) = self._start(key, view), self.imputations.predict(inputs, basis)
            outcome.ratios = {"loss": self.imputations.loss(full), "linear_loss": self.imputations.loss(line)}
            if by_gene:
                outcome.gene_sums = gene_sums(self.split.test, full)
            if structure and len(outcome.rows) >= 4:
                outcome.ratios |= self._structure.compare(inputs.distances_kept())
            typing = inputs if measured is corrected else measured.inputs(panel, self.device)
            outcome.predicted, outcome.conditions = self._predict(typing, self.levels), self._conditions(typing)
            outcomes.append(outcome)
            if view == "reference":
                outcomes += [self._impute_point(point, imputing, ranking, basis) for point in points]
            if view == self.views[-1] and points:
                outcome.ratios |= self._cluster_accuracy(typing)
                outcomes += [self._type_point(point, measured, ranking, view) for point in points]
        return outcomes

    def _impute_point(
        self, point: PanelKey, values: PanelValues, ranking: list[int], basis: SharedBasis | None
    ) -> Outcome:
        inputs = values.inputs(self._with_stock(ranking[: point.leading]), self.device)
        prediction, _ = self.imputations.predict(inputs, basis, CURVE_UNITS)
        return replace(self._start(point, "reference"), ratios={"loss": self.imputations.loss(prediction)})

    def _type_point(self, point: PanelKey, values: PanelValues, ranking: list[int], view: View) -> Outcome:
        inputs = values.inputs(self._with_stock(ranking[: point.leading]), self.device)
        outcome = self._start(point, view)
        outcome.predicted, outcome.ratios = self._predict(inputs, self.levels[-1:]), self._cluster_accuracy(inputs)
        outcome.conditions = None if self.levels else self._conditions(inputs)
        return outcome

    def _cluster_accuracy(self, inputs: PanelInputs) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For single cells without labels: the balanced accuracy on the clusters of the training cells."""
        split = self.split
        if split.cells.design.states or not split.cells.single_cell or not split.clusters.max():
            return {}
        clusters = Groups([""] * (split.clusters.max() + 1), split.clusters)
        centres = np.array(
            [split.train.components[clusters.codes == code].mean(0) for code in range(len(clusters.names))]
        )
        truth = (self.imputations.components.overlaps @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
        classifier = fit_logistic(inputs.train, clusters, split.train.weights, split.seed)
        right = classifier(inputs.test[None])[0].argmax(1).cpu().numpy() == truth
        balance = 1 / np.bincount(truth, split.test.weights)[truth]
        return {CLUSTERS: (right * balance, balance)}

    def forecast(self, key: PanelKey, panel: Sequence[int]) -> list[Outcome]:
        """Cell types alone, in simulated tissue."""
        predicted = predict_in_tissue(
            self.split, self._with_stock(panel), derive_seed(self.split.seed, "forecast", self.fold)
        )
        if predicted is None:
            return []
        return [replace(self._start(key, "simulated tissue"), predicted={self.levels[-1]: predicted})]

    def ceiling(self, markers: list[int]) -> Outcome:
        """Cell types from all genes, as assayed for counts: their components, and the markers that those may miss."""
        split, view = self.split, self.views[-1]
        everything, genes = split.cells.normalised, self._values(markers, view)[0].inputs(markers, self.device)
        if split.cells.counts:
            everything = Expression.of(split.normaliser.transform(self.thinned.counts.stored))
        components = everything.times(split.train.axes)
        scaled = Standardiser.fit(components[~split.held_out], split.train.weights, self.device)(components)
        train, test = (
            torch.cat([own, scaled[rows]], 1)
            for own, rows in ((genes.train, ~split.held_out), (genes.test, split.held_out))
        )
        predicted = self._predict(replace(genes, train=train, test=test), self.levels[-1:], "fast")
        return replace(self._start(CEILING, view), predicted=predicted)

    def _with_stock(self, panel: Sequence[int]) -> list[int]:
        return list(dict.fromkeys([*self.stock, *panel]))

    def _start(self, key: PanelKey, view: View) -> Outcome:
        return Outcome(key, view, self.fold, np.flatnonzero(self.split.held_out))

    def _values(self, panel: Sequence[int], view: View) -> tuple[PanelValues, PanelValues]:
        """As measured, and as the RAE paper imputes from them: corrected for batch.

        Types are never told from corrected values. A correction writes the batch into them, even into their zeros,
        and a batch that follows the types would then give the answer away.
        """
        measured = self.thinned.values(self.split, panel) if view == "assayed" else PanelValues.of(self.split, panel)
        if view == "assayed" or not self.split.cells.batches:
            return measured, measured
        return measured, PanelValues.of(self.split, panel, corrected=True)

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
        """Use one model for each type, because a condition may affect different genes in each."""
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

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self.imputations.components.overlaps[:, :STRUCTURE_COMPONENTS], self.split.seed)


def _curve_points(key: PanelKey, given: int, longest: int) -> list[PanelKey]:
    if key.role == "baseline":
        added = {max(1, round(share * (key.k - given))) for share in BASELINE_SHARES}
    else:
        doublings = (2**power for power in range(longest.bit_length()))
        added = {0, longest - given, *(size for size in doublings if size < 0.9 * (longest - given))}
    return [key._replace(leading=size) for size in sorted({given + size for size in added} - {0, key.k})]
