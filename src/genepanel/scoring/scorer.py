"""Fit models to a panel on the training cells of a fold, and record their result for each test cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch

from genepanel.data.expression import Expression
from genepanel.data.split import Split
from genepanel.models.imputer import MOST_UNITS
from genepanel.models.inputs import PanelInputs, PanelValues, Standardiser, are_too_many
from genepanel.options import Recipe
from genepanel.scoring.classification import Classification
from genepanel.scoring.forecast import predict_in_tissue
from genepanel.scoring.gene_accuracy import gene_sums
from genepanel.scoring.imputation import Imputation, Ratio
from genepanel.scoring.pilot_scores import PilotOutcome
from genepanel.scoring.structure import Structure
from genepanel.scoring.thinned import Thinned
from genepanel.seeds import derive_seed

STRUCTURE_COMPONENTS = 50
BASELINE_SHARES = (0.2, 0.5)
ENOUGH_BY_GENE = 3000  # test cells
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
    ratios: dict[str, Ratio] = field(default_factory=dict)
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
        split.train.expression.by_gene()
        self.split, self.fold, self.thinned, self.recipe, self.device = split, fold, thinned, recipe, device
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
        ranking, panel = [*panel, *(further or [])], self._with_stock(panel)
        longest = _Fits(self, self._with_stock(ranking))
        fits, outcomes = longest.holding(panel), []
        for view in self.views:
            outcome, imputation = self._start(key, view), fits.imputation(view, panel)
            outcome.ratios = {"loss": imputation.loss(), "linear_loss": imputation.linear_loss}
            # The report and the model use single genes only from the last view. For the other, fewer cells will do.
            if by_gene and (view == self.views[-1] or self.fold * len(outcome.rows) < ENOUGH_BY_GENE):
                outcome.gene_sums = gene_sums(imputation)
            if structure and len(outcome.rows) >= 4 and (view == "reference" or key.role == "panel"):
                outcome.ratios |= self._structure.compare(imputation.inputs.distances_kept())
            classification = fits.classification(view, panel)
            outcome.predicted, outcome.conditions = classification.types(every_level=True), classification.conditions()
            outcomes.append(outcome)
        if points:
            outcome.ratios |= _cluster_ratios(classification)
        for point in points:
            genes = self._with_stock(ranking[: point.leading])
            outcomes += self._score_point(point, longest.holding(genes), genes)
        return outcomes

    def _score_point(self, point: PanelKey, fits: "_Fits", genes: list[int]) -> list[Outcome]:
        """The loss on the reference's own values, and the types in the last view."""
        imputed, typed = self._start(point, "reference"), self._start(point, self.views[-1])
        # In single cells the units gain too little to show in a curve, and the advice on size does not use the loss.
        imputation = fits.imputation("reference", genes, 0 if self.split.cells.single_cell else CURVE_UNITS)
        imputed.ratios = {"loss": imputation.loss()}
        classification = fits.classification(self.views[-1], genes)
        typed.predicted, typed.ratios = classification.types(every_level=False), _cluster_ratios(classification)
        typed.conditions = None if self.split.cells.labels else classification.conditions()
        return [imputed, typed]

    def forecast(self, key: PanelKey, panel: Sequence[int]) -> list[Outcome]:
        """Cell types alone, in simulated tissue."""
        seed = derive_seed(self.split.seed, "forecast", self.fold)
        if (found := predict_in_tissue(self.split, self._with_stock(panel), seed)) is None:
            return []
        (rows, predicted), finest = found, next(reversed(self.split.cells.design.levels))
        outcome = self._start(key, "simulated tissue")
        return [replace(outcome, rows=outcome.rows[rows], predicted={finest: predicted})]

    def ceiling(self, markers: list[int]) -> Outcome:
        """Cell types from all genes, as assayed for counts: their components, and the markers that those may miss."""
        split, view = self.split, self.views[-1]
        everything, genes = split.cells.normalised, _Fits(self, markers).classification(view, markers).inputs
        if split.cells.counts:
            everything = Expression.of(
                split.normaliser.transform(self.thinned.counts.stored, self.thinned.library_sizes)
            )
        components = everything.times(split.train.axes)
        scaled = Standardiser.fit(components[~split.held_out], split.train.weights, self.device)(components)
        train, test = (
            torch.cat([own, scaled[rows]], 1)
            for own, rows in ((genes.train, ~split.held_out), (genes.test, split.held_out))
        )
        classification = Classification(split, "fast", replace(genes, train=train, test=test))
        return replace(self._start(CEILING, view), predicted=classification.types(every_level=False))

    def _with_stock(self, panel: Sequence[int]) -> list[int]:
        return list(dict.fromkeys([*self.stock, *panel]))

    def _start(self, key: PanelKey, view: View) -> Outcome:
        return Outcome(key, view, self.fold, np.flatnonzero(self.split.held_out))

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self.split.components[self.split.held_out, :STRUCTURE_COMPONENTS], self.split.seed)


class _Fits:
    """The models of one list of genes and of its parts. They share each pass over the cells, made on first use."""

    def __init__(self, scorer: Scorer, genes: list[int]) -> None:
        self.scorer, self.split, self.genes = scorer, scorer.split, genes

    def holding(self, genes: list[int]) -> "_Fits":
        """These fits, unless components replace their genes, so that no part can be taken."""
        return _Fits(self.scorer, genes) if len(genes) < len(self.genes) and are_too_many(self.genes) else self

    def imputation(self, view: View, genes: list[int], most_units: int = MOST_UNITS) -> Imputation:
        if view == "reference":
            return self._imputation.part(genes, most_units)
        return Imputation.of(
            self.split, self.scorer.recipe, self._assayed.inputs.part(genes), self._expression.part(genes)
        )

    def classification(self, view: View, genes: list[int]) -> Classification:
        if view == self.scorer.views[-1]:  # the view of the curve
            return (self._assayed if view == "assayed" else self._measured).part(genes)
        return Classification(self.split, self.scorer.recipe, self._measured.inputs.part(genes))

    @cached_property
    def _expression(self) -> PanelValues:
        """What the RAE paper imputes from: corrected for batch."""
        return PanelValues.of(self.split, self.genes, corrected=True)

    @cached_property
    def _inputs(self) -> PanelInputs:
        return self._expression.inputs(self.scorer.device)

    @cached_property
    def _imputation(self) -> Imputation:
        return Imputation.of(self.split, self.scorer.recipe, self._inputs, self._expression)

    @cached_property
    def _measured(self) -> Classification:
        """Types are never told from corrected values.

        A correction writes the batch into them, even into their zeros, and a batch that follows the types would then
        give the answer away.
        """
        own = PanelInputs.of(self.split, self.genes, self.scorer.device) if self.split.cells.batches else self._inputs
        return Classification(self.split, self.scorer.recipe, own)

    @cached_property
    def _assayed(self) -> Classification:
        values = self.scorer.thinned.values(self.split, self.genes)
        return Classification(self.split, self.scorer.recipe, values.inputs(self.scorer.device))


def _cluster_ratios(classification: Classification) -> dict[str, Ratio]:
    return {CLUSTERS: ratio} if (ratio := classification.cluster_accuracy()) else {}


def _curve_points(key: PanelKey, given: int, longest: int) -> list[PanelKey]:
    if key.role == "baseline":
        added = {max(1, round(share * (key.k - given))) for share in BASELINE_SHARES}
    else:
        doublings = (2**power for power in range(longest.bit_length()))
        apart = (size for size in doublings if abs(size - (key.k - given)) > 0.1 * size)
        added = {0, longest - given, *(size for size in apart if size < 0.9 * (longest - given))}
    return [key._replace(leading=size) for size in sorted({given + size for size in added} - {0, key.k})]
