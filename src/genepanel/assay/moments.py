"""The cell types as Gaussians with one covariance, on the log scale of a future measurement.

Shapes: T types, G genes, F cells that stand for the covariance.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.assay.profiles import FEWEST_CELLS
from genepanel.assay.settings import Allowance
from genepanel.data.combat import correct_batches
from genepanel.data.expression import Expression, adjusted
from genepanel.data.groups import Groups
from genepanel.data.profiles import quantiles_by_gene
from genepanel.data.split import Cells
from genepanel.messages import Messages

COVARIANCE_CELLS = 2000
LEAST_NOISE = 0.05  # of a gene's variance within and between types
CELLS_FOR_HALF_TRUST = 5  # of a type in a pilot


@dataclass(frozen=True)
class TypeMoments:
    """The covariance within types is sharedᵀ shared + diag(own). It is formed only for the genes that need it."""

    means: np.ndarray
    """T × G"""
    shared: np.ndarray
    """F × G"""
    own: np.ndarray

    @classmethod
    def expected(
        cls, cells: Cells, genes: np.ndarray, groups: Groups, conditions: np.ndarray, allowance: Allowance
    ) -> "TypeMoments":
        """From a reference. Each group has cells, and takes in spill only from the groups of its own condition."""
        if cells.counts is None:
            values = cells.expression.of_genes(genes)
            means, variances = _mean_and_variance(values, groups)
            noise, least = (1 / allowance.detection - 1) * variances, variances.mean(0)
        else:
            counts = _at_tissue_depth(cells.counts, genes, allowance)
            rates = Expression.of(counts).moments(groups.codes, len(groups.names)).means
            around = np.array([rates[conditions == one].mean(0) for one in range(conditions.max() + 1)])
            spill = allowance.spill * around
            values = _log_counts(counts, spill, np.append(conditions, 0)[groups.codes], cells)
            means, variances = _mean_and_variance(values, groups)
            # By the delta method, the Poisson noise that the reference does not hold yet.
            squared_slopes = (1 + rates + spill[conditions]) ** -2.0
            noise = ((1 - allowance.detection) * rates + spill[conditions]) * squared_slopes
            least = np.maximum(variances.mean(0), allowance.detection * rates * squared_slopes)
        errors = np.maximum(variances, least) / groups.sizes()[:, None].astype(means.dtype)
        return cls._of(values, groups, _beyond_chance(means, errors), variances, noise.mean(0), allowance)

    @classmethod
    def measured(
        cls, logs: np.ndarray, groups: Groups, predicted: np.ndarray, trusted: np.ndarray, allowance: Allowance
    ) -> "TypeMoments":
        """From typed cells of the platform itself.

        A type with few of them stays near its `predicted` means, and so does a gene that is not flagged as `trusted`.
        """
        values = Expression.of(sparse.csr_matrix(logs))
        means, variances = _mean_and_variance(values, groups)
        trust = np.outer(groups.sizes() / (groups.sizes() + CELLS_FOR_HALF_TRUST), trusted)
        return cls._of(values, groups, predicted + trust * (means - predicted), variances, 0.0, allowance)

    @classmethod
    def _of(
        cls,
        values: Expression,
        groups: Groups,
        means: np.ndarray,
        variances: np.ndarray,
        noise: np.ndarray | float,
        allowance: Allowance,
    ) -> "TypeMoments":
        say = groups.sizes() / (groups.sizes() + FEWEST_CELLS)
        within, between = (say / say.sum()).astype(variances.dtype) @ variances, means.var(0)
        own = allowance.shrinkage * within + noise + allowance.drift**2 * between + LEAST_NOISE * (within + between)
        shared = _unit_residuals(values, groups) * np.sqrt((1 - allowance.shrinkage) * within, dtype=np.float32)
        return cls(means.astype(np.float32), shared, (own + 1e-12).astype(np.float32))

    @property
    def variances(self) -> np.ndarray:
        return np.einsum("fg,fg->g", self.shared, self.shared) + self.own

    def covariance(self, genes: np.ndarray) -> np.ndarray:
        shared = self.shared.take(genes, 1)
        return shared.T @ shared + np.diag(self.own[genes])

    def with_measured(
        self, genes: np.ndarray, pilot: "TypeMoments", columns: np.ndarray, types: np.ndarray
    ) -> "TypeMoments":
        """With `genes` taken from these columns of a pilot. `types` gives each group its row in the pilot."""
        scales, pilot_scales = np.sqrt(self.variances[genes]), np.sqrt(pilot.variances[columns])
        predicted, found = self.means[:, genes] / scales, pilot.means[:, columns][types] / pilot_scales
        # Where the measured genes separate the types less than predicted, expect the same of all others.
        means = self.means * np.float32(min(1, np.sqrt(found.var(0).sum() / predicted.var(0).sum().clip(1e-12))))
        # A pilot does not show conditions, so those keep their differences from the reference.
        of_type = pd.DataFrame(predicted).groupby(types).transform("mean").to_numpy()
        means[:, genes] = (found + predicted - of_type) * pilot_scales
        shared, own = np.pad(self.shared, ((0, len(pilot.shared)), (0, 0))), self.own.copy()
        shared[: len(self.shared), genes] = 0
        shared[len(self.shared) :, genes] = pilot.shared[:, columns]
        own[genes] = pilot.own[columns]
        return TypeMoments(means, shared, own)


def _at_tissue_depth(counts: Expression, genes: np.ndarray, allowance: Allowance) -> sparse.csr_matrix:
    totals = (counts.stored @ np.ones(counts.shape[1], np.float32))[counts.rows].clip(1)
    scaled = counts.of_genes(genes).stored
    factors = allowance.detection * (np.median(totals) / totals) ** allowance.size_power
    scaled.data *= np.repeat(factors.astype(np.float32), np.diff(scaled.indptr))
    return scaled


def _log_counts(counts: sparse.csr_matrix, spill: np.ndarray, conditions: np.ndarray, cells: Cells) -> Expression:
    """log1p(counts + spill), where `conditions` gives each cell its row of `spill`."""
    logs = adjusted(counts, conditions, 1 / (1 + spill), np.log1p(spill))
    np.log1p(logs.stored.data, out=logs.stored.data)
    if cells.batches is None:
        return logs
    # Otherwise a gene that marks a batch would mark the types that are common in it.
    train = np.ones(len(cells), bool)
    correction = correct_batches(Expression.of(logs.stored), cells.batches, cells.design.states, train, Messages())
    return adjusted(logs.stored, *correction)


def _mean_and_variance(values: Expression, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    moments = values.moments(groups.codes, len(groups.names))
    return moments.means, moments.squares / (moments.sizes[:, None] - 1).clip(1)


def _beyond_chance(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A mean falls back to the median type's if, among so many genes, its difference could be chance."""
    centre = quantiles_by_gene(means, [0.5])[0].astype(means.dtype)
    threshold = math.log(means.shape[1]) * errors
    return centre + (means - centre) * (
        1 - np.square(threshold / (np.maximum(np.square(means - centre), threshold) + 1e-30))
    )


def _unit_residuals(values: Expression, groups: Groups) -> np.ndarray:
    """Residuals of a few cells per group. The product of two columns is the genes' correlation within groups."""
    rows = groups.at_most(max(3, COVARIANCE_CELLS // len(groups.names)), seed=0)
    rows = rows[groups.codes[rows] % max(1, len(rows) // COVARIANCE_CELLS) == 0]  # of many groups, only some
    residuals = values[rows].columns(np.arange(values.shape[1]))
    for members in np.split(residuals, np.flatnonzero(np.diff(groups.codes[rows])) + 1):
        members -= members.mean(0)
    return np.divide(residuals, np.sqrt(np.einsum("fg,fg->g", residuals, residuals)).clip(1e-6), out=residuals)
