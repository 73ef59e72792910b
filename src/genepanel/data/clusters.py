"""Clusters that stand in for cell types when there are no labels."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from genepanel.compute import generator

DIMENSIONS = 30
INFORMATIVE_GENES = 1000
MOST_CELLS = 5000  # Ward's linkage is quadratic; the other cells join the nearest cluster


def cluster_cells(values: Tensor, counts: Sequence[int], seed: int) -> list[np.ndarray]:
    """For each number of clusters, a cluster for each cell, counted from 0. Overwrites `values`, to spare memory.

    `values` has genes at unit variance, so the few markers of a rare type weigh as much as abundant genes do.
    """
    values.clamp_(-6, 6)
    values -= values.mean(0)
    shared = (values.T @ _leading_directions(values, 20)).square().sum(1)
    values = values[:, shared.topk(min(INFORMATIVE_GENES, len(shared))).indices.sort().values]
    directions = _leading_directions(values, DIMENSIONS)
    points = (directions * (values.T @ directions).norm(dim=0)).cpu().numpy()
    del values  # the linkage needs the room
    rows = np.sort(np.random.default_rng(seed).permutation(len(points))[:MOST_CELLS])
    tree = linkage(points[rows], "ward")
    return [_refined(points, points[rows], fcluster(tree, count, "maxclust")) for count in counts]


def _refined(points: np.ndarray, members: np.ndarray, codes: np.ndarray) -> np.ndarray:
    for _ in range(5):  # k-means steps mend the early merges that Ward cannot undo
        centres = np.array([members[codes == code].mean(0) for code in np.unique(codes)])
        codes, members = (points @ centres.T - np.square(centres).sum(1) / 2).argmax(1), points
    return np.unique(codes, return_inverse=True)[1]


def _leading_directions(values: Tensor, count: int) -> Tensor:
    """The top left singular vectors, by subspace iteration. Its start is no choice, and takes no seed."""
    basis = torch.randn(len(values), min(2 * count, *values.shape), generator=generator(0)).to(values.device)
    for _ in range(6):
        basis = torch.linalg.qr((values @ (values.T @ basis)).cpu()).Q.to(values.device)
    return basis @ torch.linalg.svd((basis.T @ values).cpu(), full_matrices=False).U[:, :count].to(values.device)
