"""Exact t-SNE (van der Maaten and Hinton 2008) for a few hundred cells.

At that size it takes a fifth of a second, where importing scikit-learn's takes a second, and UMAP compiles for many.
"""

import numpy as np
import torch
from torch import Tensor

PERPLEXITY, EXAGGERATION = 20, 4
STEPS, EARLY_STEPS = 150, 50


def tsne(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    wanted, places = _affinities(torch.from_numpy(points).float()), torch.from_numpy(start).float()
    velocity, ones, rate = torch.zeros_like(places), torch.ones(len(points), 1), len(points) / EXAGGERATION
    for step in range(STEPS):
        early = step < EARLY_STEPS
        squares = places.square().sum(1, keepdim=True)
        sides = torch.cat([places, squares, ones], 1), torch.cat([-2 * places, ones, 1 + squares], 1)
        kernel = (sides[0] @ sides[1].T).reciprocal_().fill_diagonal_(0)  # 1 / (1 + distance²)
        pull = torch.add(wanted, kernel, alpha=-1 / float(kernel.sum()) / (EXAGGERATION if early else 1)).mul_(kernel)
        gradient = pull.sum(1, keepdim=True) * places - pull @ places
        velocity = (0.5 if early else 0.85) * velocity - EXAGGERATION * rate * gradient
        places = places + velocity
    return places.numpy()


def _affinities(points: Tensor) -> Tensor:
    """Among each point's nearest, with a width for each that is found by bisection."""
    apart = torch.cdist(points, points).square().fill_diagonal_(torch.inf)
    distances, nearest = apart.topk(min(3 * PERPLEXITY, len(points) - 1), largest=False)
    distances = (distances - distances[:, :1]) / distances.mean(1, keepdim=True).clamp_min(1e-12)
    sharpness = torch.zeros(len(points), 1)
    for halving in range(12):
        probabilities = (-distances * sharpness.exp()).softmax(1)
        too_wide = torch.special.entr(probabilities).sum(1, keepdim=True) > np.log(PERPLEXITY)
        sharpness += torch.where(too_wide, 4.0, -4.0) / 2**halving
    one_way = torch.zeros_like(apart).scatter_(1, nearest, probabilities)
    return (one_way + one_way.T) / (2 * len(points))
