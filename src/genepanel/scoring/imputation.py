"""The imputation loss of panels on one fold, without ever forming a prediction of every gene.

A prediction is wB, a weighted sum of a few profiles over the genes. So ‖y − wB‖² needs only yBᵀ and BBᵀ, and a panel
shares those with each of its parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genepanel.data.split import Split
from genepanel.models.imputer import MOST_UNITS, cross_products, fit_imputer, solve_imputer
from genepanel.models.inputs import PanelInputs, PanelValues
from genepanel.options import Recipe


@dataclass(frozen=True)
class Basis:
    blocks: tuple[np.ndarray, ...]
    """Genes × profiles, side by side."""
    overlaps: np.ndarray
    """Test cells × profiles."""
    gram: np.ndarray

    @classmethod
    def of(cls, split: Split, profiles: np.ndarray) -> "Basis":
        precise = profiles.astype(np.float64)  # the weights of collinear genes are large, and cancel
        return cls((profiles,), split.test.expression.times(profiles), precise.T @ precise)

    def beside(self, other: "Basis") -> "Basis":
        between = np.block([[own.T @ theirs for theirs in other.blocks] for own in self.blocks])
        gram = np.block([[self.gram, between], [between.T, other.gram]])
        return Basis(self.blocks + other.blocks, np.hstack([self.overlaps, other.overlaps]), gram)

    def at(self, genes: list[int] | slice) -> np.ndarray:
        return np.hstack([block[genes] for block in self.blocks])


@dataclass(frozen=True)
class Prediction:
    """The imputed values of the test cells, from these genes."""

    genes: list[int]
    basis: Basis
    used: np.ndarray
    """Which of its profiles."""
    weights: np.ndarray
    """Test cells × those profiles."""


class SharedBasis(NamedTuple):
    """For these genes, unstandardised, and so for any part of them."""

    genes: list[int]
    basis: Basis


class Imputations:
    def __init__(self, split: Split, recipe: Recipe) -> None:
        self.split, self.recipe = split, recipe

    @cached_property
    def components(self) -> Basis:
        return Basis.of(self.split, self.split.train.axes)

    def shared_basis(self, values: PanelValues) -> SharedBasis | None:
        """None for so many genes that components stand in for them."""
        if values.too_many:
            return None
        centred = values.train - np.average(values.train, 0, values.weights).astype(np.float32)
        return SharedBasis(values.genes, self._basis(centred))

    def predict(
        self, inputs: PanelInputs, shared: SharedBasis | None = None, most_units: int = MOST_UNITS
    ) -> tuple[Prediction, Prediction]:
        """By the imputer, and by its linear part alone."""
        solution = solve_imputer(self.split, inputs, most_units if self.recipe == "fast" else 0)
        weights, corrections = (part.cpu().numpy() for part in solution.weights(inputs.test))
        if shared is None:
            basis, used = self._basis(inputs.train.cpu().numpy()), np.arange(weights.shape[1])
        else:
            basis, used = shared.basis, np.searchsorted(shared.genes, inputs.genes)
            weights = weights / inputs.standardiser.spread
        line = Prediction(inputs.genes, basis, used, weights)
        if self.recipe == "paper":
            weights, profiles = (x.cpu().numpy() for x in fit_imputer(self.split, inputs, "paper").factors(inputs.test))
            return Prediction(inputs.genes, Basis.of(self.split, profiles.T), np.arange(len(profiles)), weights), line
        used = np.concatenate([used, basis.blocks[0].shape[1] + np.arange(corrections.shape[1])])
        return Prediction(inputs.genes, basis, used, np.hstack([weights, corrections])), line

    def loss(self, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's squared error on the genes left out, and its squared distance from the training mean."""
        basis, used, weights = prediction.basis, prediction.used, prediction.weights.astype(np.float64)
        change = ((weights @ basis.gram[np.ix_(used, used)] - 2 * basis.overlaps[:, used]) * weights).sum(1)
        known = self.split.test.expression.columns(prediction.genes)
        on_panel = np.square(known - weights @ basis.at(prediction.genes)[:, used].T).sum(1)
        return (self._totals + change - on_panel).clip(0), self._totals

    def _basis(self, centred: np.ndarray) -> Basis:
        return Basis.of(self.split, cross_products(self.split.train, centred)).beside(self.components)

    @cached_property
    def _totals(self) -> np.ndarray:
        blocks = self.split.test.expression.dense_blocks()
        return np.concatenate([np.square(block, out=block).sum(1, dtype=np.float64) for _, block in blocks])
