"""The steps that fit a platform to unlabelled counts. Shapes: N cells, T profiles, G genes.

`means` are the reference's (T × G), and `counts` the tissue's (N × G).
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor

from genepanel.assay.likelihood import CountsBySize, NegativeBinomial, as_shares
from genepanel.assay.posterior import Posterior
from genepanel.assay.settings import Settings

GENE_FOLDS = 4
IMAGINED_GENE = 0.4
FEW_CELLS = 10  # a type with this many has half the weight of a common one


@dataclass(frozen=True)
class GeneFold:
    genes: np.ndarray
    """A mask."""
    counts: Tensor
    others: CountsBySize
    """The counts of all other genes."""


def estimate_composition(posterior: Posterior) -> np.ndarray:
    return as_shares(posterior.cells + 0.1)


def with_floor(means: np.ndarray) -> np.ndarray:
    """No count is impossible."""
    return means + 1e-3 * means.mean() + 1e-12


def estimate_deviation(means: np.ndarray, counts: Tensor, by_size: CountsBySize, settings: Settings) -> float:
    """The standard deviation of log(observed / expected) over the genes, if the reference is assumed exact."""
    expected = as_shares(with_floor(means + settings.near.spill * means.mean(0)))
    likelihood = NegativeBinomial(expected, settings.near.dispersion, device=counts.device).log_likelihood(by_size)
    composition = np.ones(len(means))
    for _ in range(2):
        composition = estimate_composition(Posterior.of(likelihood, composition))
    found, foreseen = counts.mean(0).cpu().numpy(), Posterior.of(likelihood, composition).cells @ means
    foreseen *= found.sum() / foreseen.sum().clip(1e-30)
    # A few counts, or a small share of the typical gene's, say nothing of efficiency.
    floor = 0.1 * found.mean() + 3 / len(counts)
    ratios = np.log((found + floor) / (foreseen + floor))
    evidence = (found + foreseen) / (found + foreseen + 4 * floor)
    # A few genes fit some composition whatever their efficiencies. One deviating pseudo-gene acts as a prior.
    return float(np.sqrt((evidence @ ratios**2 + IMAGINED_GENE) / (evidence.sum() + IMAGINED_GENE)))


def bulk_composition(means: np.ndarray, ambient: np.ndarray) -> np.ndarray:
    """The composition that explains the tissue's mean profile with the least spread in the log efficiencies.

    It is rough, but it tells a sample of one type from one in which all other types' probes are poor.
    """
    shares = as_shares(means)
    floor = 0.02 * shares.mean(0)
    profiles, observed = shares + floor, ambient + floor
    genes = len(observed) + 4  # four pseudo-genes keep a small panel from explaining everything

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        composition, centred = softmax(logits), logits - logits.mean()
        foreseen = composition @ profiles
        logs = np.log(observed / foreseen)
        logs -= logs.mean()
        variance = (logs @ logs + 2) / genes
        slope = -profiles @ (logs / foreseen) / variance
        # The last terms are a prior for an even composition.
        gradient = composition * (slope - composition @ slope) + centred / 2
        return genes / 2 * np.log(variance) + centred @ centred / 4, gradient

    return softmax(minimize(cost, np.zeros(len(means)), jac=True, method="L-BFGS-B").x)


def peak_efficiency(expected: np.ndarray, composition: np.ndarray, counts: Tensor, shares: Tensor) -> np.ndarray:
    """Each gene's share of the counts in the cells that express it, divided by that share in the reference.

    Unlike a ratio of means, this hardly depends on how common the gene's type is.
    """
    peaks = ((counts - 1).clamp_(min=0).mul_(shares).sum(0) + 1) / (counts.sum(0) + 1) + shares.mean(0)
    expected = as_shares(expected)
    return peaks.cpu().numpy() / (composition @ np.square(expected) / (composition @ expected))


def efficiency_step(expected: np.ndarray, counts: Tensor, posterior: Posterior, settings: Settings) -> np.ndarray:
    """For each gene, the mean over types of log(observed / expected). A mean of logs is robust to one wrong type."""
    cells = posterior.cells
    weights = as_shares(cells / (cells + FEW_CELLS) * estimate_composition(posterior) ** settings.abundance_power)
    found, foreseen = (
        np.log(means + settings.efficiency_floor * (weights @ means) + 1e-4)
        for means in (posterior.type_means(counts), expected)
    )
    return weights @ (found - foreseen)


def gene_folds(means: np.ndarray, counts: Tensor) -> list[GeneFold]:
    """A type's markers go to different folds, so the rest still identify it."""

    def columns(mask: np.ndarray) -> Tensor:
        return counts.index_select(1, torch.from_numpy(np.flatnonzero(mask)).to(counts.device))

    folds = np.argsort(np.argsort(means.argmax(0), kind="stable")) % GENE_FOLDS
    masks = (folds == fold for fold in np.unique(folds))
    return [GeneFold(mask, columns(mask), CountsBySize.of(columns(~mask))) for mask in masks]


def type_support(found: np.ndarray, foreseen: np.ndarray, composition: np.ndarray) -> np.ndarray:
    """How much of their predicted rise each type's markers show in cells that the other genes give to the type.

    Both arguments are T × G shares. The result is relative to the typical type. It is near 0 for a type that is absent,
    whose "cells" have only a chance excess of one gene. A type with one marker has no prediction, and keeps about 1.
    """
    rise, predicted = (np.sqrt(shares) - composition @ np.sqrt(shares) for shares in (found, foreseen))
    predicted = predicted.clip(0)
    squares = np.square(predicted).sum(1)
    prior = 0.1 * np.median(squares) + 1e-12
    slopes = (((rise * predicted).sum(1) + prior) / (squares + prior)).clip(0.01)
    return slopes / (composition @ slopes)


def estimate_detection(means: np.ndarray, counts: Tensor, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's efficiency and background, such that its mean count in a type is efficiency × `means` + background.

    A gene that no type of this tissue has keeps the typical efficiency.
    """
    cells = posterior.cells
    found, weights = posterior.type_means(counts), 100 * cells / (cells + 100)
    typical = float((weights @ found).sum() / (weights @ means).sum().clip(1e-9))
    prior = means.max(0) + 1e-9  # as much as one cell of the gene's highest type would tell
    efficiency, background = np.full(means.shape[1], typical), 0.1 * cells @ found / len(counts)
    for _ in range(60):  # expectation-maximisation for a Poisson regression
        ratios = found / (efficiency * means + background).clip(1e-12)
        efficiency = (efficiency * (weights @ (ratios * means)) + typical * prior) / (weights @ means + prior)
        background = background * (weights @ ratios) / (weights.sum() + 1)
    return efficiency, background
