"""Estimating how well each gene is detected, without taking a missing cell type for a poor probe.

Matching means or quantiles would scale up the markers of an absent type until cells of that type appear.
So the measured cells are fitted as a mixture of the reference's states, with proportions of their own:

    count of gene g in cell i of state s  ~  NB(size_i × (efficiency_g × mean_sg + background_g))

An absent type then gets a proportion of zero, and its markers keep the typical efficiency.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from genepanel.assay.platform import Assay
from genepanel.optimiser import Adam

MOST_STATES, CELLS_PER_STATE, MOST_CELLS, MOST_GENES = 80, 25, 4000, 500
DISPERSION = 2.0  # wide, since the two technologies never agree in detail
EFFICIENCY_SPREAD = 0.7  # prior deviation of log efficiency between genes
ROUNDS, STEPS = 20, 10
SIZES = (0.35, 1.0, 2.8)


@dataclass(frozen=True)
class States:
    """The reference in brief: groups of like cells, and their mean counts of each panel gene as assayed."""

    means: np.ndarray
    shares: np.ndarray


def summarise_states(counts: np.ndarray, assay: Assay, seed: int) -> States:
    """From the reference's raw counts of the panel."""
    counts = counts[np.random.default_rng(seed).permutation(len(counts))[:MOST_CELLS]]
    brightest = np.log1p(counts[:, np.argsort(-counts.mean(0))[:MOST_GENES]])
    codes = fcluster(linkage(brightest, "ward"), min(MOST_STATES, max(2, len(counts) // CELLS_PER_STATE)), "maxclust")
    members = [counts[codes == code] for code in np.unique(codes)]
    return States(
        assay.expected(np.array([m.mean(0) for m in members])), np.array([len(m) / len(counts) for m in members])
    )


@dataclass(frozen=True)
class Efficiencies:
    efficiency: np.ndarray
    """For each gene: measured counts for one count of the model's own."""
    background: np.ndarray

    def corrected(self, counts: np.ndarray) -> np.ndarray:
        return (counts - self.background).clip(0) / self.efficiency


def estimate_efficiencies(counts: np.ndarray, states: States) -> Efficiencies:
    """By expectation-maximisation. Each state comes in a few sizes."""
    measured = torch.from_numpy(counts[counts.sum(1) > 0]).float()
    genes = measured.shape[1]
    if not len(measured):
        return Efficiencies(np.ones(genes), np.zeros(genes))
    means = torch.from_numpy(states.means).float().repeat(len(SIZES), 1)
    sizes = torch.tensor(SIZES).repeat_interleave(len(states.means))[:, None]
    size_prior = torch.tensor([0.1, 0.8, 0.1])[:, None]
    shares = torch.from_numpy(states.shares).float()
    typical = (measured.sum(1).mean() / (shares @ means[: len(shares)]).sum().clamp_min(1e-6)).log()
    log_efficiency = torch.full((genes,), float(typical), requires_grad=True)
    log_background = (0.1 * measured.mean(0) + 1e-3).log().requires_grad_()
    optimiser = Adam([log_efficiency, log_background], 0.05)

    def log_chances() -> tuple[Tensor, Tensor]:
        """The log likelihood is `count × first + second`, less what depends on the count alone."""
        rates = sizes * (log_efficiency.exp() * means + log_background.exp())
        return (rates / (rates + DISPERSION)).log(), -DISPERSION * (rates / DISPERSION).log1p()

    for _ in range(ROUNDS):
        with torch.no_grad():
            per_count, per_cell = log_chances()
            posterior = (measured @ per_count.T + per_cell.sum(1) + (size_prior * shares).flatten().log()).softmax(1)
            sums, cells = posterior.T @ measured, posterior.sum(0)
            shares = cells.view(len(SIZES), -1).sum(0) / len(measured) + 1e-9
        # The cells are not independent witnesses against the prior, as they share the model's faults.
        trust = min(1.0, 300 / len(measured))
        for _ in range(STEPS):
            per_count, per_cell = log_chances()
            prior = (log_efficiency - log_efficiency.mean()).square().sum() / (2 * EFFICIENCY_SPREAD**2)
            optimiser.descend(prior - trust * ((sums * per_count).sum() + cells @ per_cell.sum(1)))
    return Efficiencies(log_efficiency.detach().exp().numpy(), log_background.detach().exp().numpy())
