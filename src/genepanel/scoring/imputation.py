"""The imputation loss of panels on one fold, without ever forming a prediction of every gene.

A cell's error is read from the sketch. Its random part is corrected by how far it misjudges the cell's own length.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genepanel.data.split import Split
from genepanel.models.imputer import MOST_UNITS, Regression, cross_products, fit_imputer, fit_units
from genepanel.models.inputs import PanelInputs, PanelValues
from genepanel.options import Recipe

Ratio = tuple[np.ndarray, np.ndarray]
Factors = tuple[np.ndarray, np.ndarray]
"""Test cells × profiles, and genes × profiles. The prediction is their product."""


@dataclass(frozen=True)
class Imputation:
    """Of the test cells, from one set of inputs."""

    split: Split
    recipe: Recipe
    inputs: PanelInputs
    known: np.ndarray
    """The test cells' expression of the genes that are measured."""
    regression: Regression
    most_units: int = MOST_UNITS

    @classmethod
    def of(cls, split: Split, recipe: Recipe, inputs: PanelInputs, known: PanelValues) -> "Imputation":
        return cls(split, recipe, inputs, known.test, Regression.of(split, inputs.train, known))

    def part(self, genes: list[int], most_units: int = MOST_UNITS) -> "Imputation":
        """From some of the genes, without another pass over the cells. The inputs must be the expression itself."""
        if len(genes) == len(self.inputs.genes):
            return Imputation(self.split, self.recipe, self.inputs, self.known, self.regression, most_units)
        known = self.known.take(self.inputs.places(genes), 1)
        regression = self.regression.part(self.inputs, genes, self.split.sketch)
        return Imputation(self.split, self.recipe, self.inputs.part(genes), known, regression, most_units)

    def loss(self) -> Ratio:
        """Each cell's squared error on the genes left out, and its squared distance from the training mean."""
        if self.recipe == "paper":
            weights, profiles = self.factors
            left_out = np.delete(np.arange(len(profiles)), self.inputs.genes)
            return self._loss(weights @ (profiles[left_out].T @ self.split.sketch.columns[left_out]))
        if (corrections := self._corrections) is None:
            return self.linear_loss
        return self._loss(self._line + corrections @ self.split.sketch.of_axes_without(self.inputs.genes))

    @cached_property
    def linear_loss(self) -> Ratio:
        return self._loss(self._line)

    @cached_property
    def factors(self) -> Factors:
        if self.recipe == "paper":
            left, right = fit_imputer(self.split, self.inputs, "paper").factors(self.inputs.test)
            return left.cpu().numpy(), right.T.cpu().numpy()
        weights = self.regression.solve(self.inputs.test.T).T.cpu().numpy()
        profiles = cross_products(self.split.train, self.inputs.train.cpu().numpy())
        if self._corrections is None:
            return weights, profiles
        return np.hstack([weights, self._corrections]), np.hstack([profiles, self.split.train.axes])

    @cached_property
    def _corrections(self) -> np.ndarray | None:
        """What the units add to the line, along the components' axes."""
        units = fit_units(self.split, self.inputs, self.most_units)
        return units(self.inputs.test).cpu().numpy() if units else None

    @cached_property
    def _line(self) -> np.ndarray:
        return (self.inputs.test @ self.regression.solve(self.regression.crosses.sum(0))).cpu().numpy()

    @cached_property
    def _truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The sketch of the genes left out, and for each cell the true remainder over that in the sketch."""
        truth = self.split.sketched[self.split.held_out] - self.known @ self.split.sketch.columns[self.inputs.genes]
        exact, remainder = self._squared_lengths(truth)
        true_remainder = (self._totals - np.einsum("ng,ng->n", self.known, self.known) - exact).clip(0)
        rounding = 1e-6 * self._totals + 1e-30
        return truth, (true_remainder + rounding) / (remainder + rounding)

    @property
    def _totals(self) -> np.ndarray:
        return self.split.test.once("row squares", self.split.test.expression.row_squares)

    def _squared_lengths(self, sketched: np.ndarray) -> list[np.ndarray]:
        """Of each row: in the exact coordinates, and in the random ones."""
        parts = np.hsplit(sketched @ self.regression.coordinates, [self.split.sketch.exact])
        return [np.einsum("nc,nc->n", part, part) for part in parts]

    def _loss(self, prediction: np.ndarray) -> Ratio:
        truth, correction = self._truth
        exact, remainder = self._squared_lengths(prediction - truth)
        return exact + correction * remainder, self._totals
