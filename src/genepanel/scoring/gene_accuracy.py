"""How well each single gene is imputed."""

from collections.abc import Sequence

import numpy as np
import torch

from genepanel.data.split import Split, preprocess
from genepanel.messages import Messages
from genepanel.models.inputs import PanelInputs, PanelValues
from genepanel.models.panel_model import GeneAccuracy
from genepanel.options import EvaluateOptions
from genepanel.scoring.imputation import Imputation


def gene_sums(imputation: Imputation) -> np.ndarray:
    """Moments of truth and prediction, which add up over folds. A gene that this fold measured adds nothing."""
    cells, (weights, profiles) = imputation.split.test, imputation.factors
    weighted = (weights * cells.weights[:, None]).astype(np.float32)
    truth = cells.once("weighted moments", lambda: cells.expression.moments(weights=cells.weights))
    size, mean = truth.sizes[0], truth.means[0]
    # The prediction is never formed. Its squares come from a root of the weights' Gram matrix, in which the large
    # weights of collinear genes have already cancelled.
    root = (weights * np.sqrt(cells.weights)[:, None]).T
    if len(weights) > len(root):
        gram = root @ root.T
        root = np.linalg.cholesky(gram + np.diag(1e-10 * gram.diagonal() + 1e-30))
    rotated = profiles @ root.astype(np.float32)
    guess, guess_squared = profiles @ weighted.sum(0), np.einsum("gp,gp->g", rotated, rotated)
    product = np.einsum("gp,gp->g", cells.expression.transposed_times(weighted), profiles)
    squared = truth.squares[0] + size * mean**2
    sums = np.array([np.full_like(mean, size), size * mean, guess, squared, guess_squared, product])
    sums[:, imputation.inputs.genes] = 0
    return sums


def gene_accuracy(sums: np.ndarray, panel: Sequence[int], source: str) -> GeneAccuracy:
    """The panel's own genes are measured, and score 1."""
    truth, guess, total, guess_squared, product = sums[1:] / sums[0].clip(1e-30)
    spread, guess_spread = total - truth**2, guess_squared - guess**2
    correlation = (product - truth * guess) / np.sqrt((spread * guess_spread).clip(1e-30))
    correlation = np.where(guess_spread > 1e-5 * guess_squared, correlation.clip(-1, 1), 0)
    r2 = (2 * product - guess_squared) / total.clip(1e-30)
    unknown = spread <= 1e-5 * total
    r2[unknown] = correlation[unknown] = np.nan
    r2[list(panel)] = correlation[list(panel)] = 1
    return GeneAccuracy(r2, correlation, source)


def validation_accuracy(
    whole: Split, panel: Sequence[int], options: EvaluateOptions, device: torch.device
) -> GeneAccuracy:
    """For a panel without scores. The imputer does not see these cells, though the choice of genes may have."""
    split = preprocess(whole.sample[~whole.held_out], whole.validation, options, Messages())
    inputs = PanelInputs.of(split, panel, device, options.detection if split.cells.counts else None)
    sums = gene_sums(Imputation.of(split, options.recipe, inputs, PanelValues.of(split, panel, corrected=True)))
    return gene_accuracy(sums, panel, "validation")
