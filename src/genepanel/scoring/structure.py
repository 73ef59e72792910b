"""Whether cells that are close in all genes stay close in the panel."""

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from genepanel.models.linalg import gram_of

NEIGHBOURS = 15
CLUSTER_COUNTS = (5, 10, 20, 40)
MOST_CELLS = 1500  # both scores are quadratic in cells


class Structure:
    def __init__(self, components: np.ndarray, seed: int) -> None:
        """`components` holds the test cells in the top components of all genes."""
        self.rows = np.sort(np.random.default_rng(seed).permutation(len(components))[:MOST_CELLS])
        distances = self._distances(components)
        self.neighbours, self.clusters = _nearest(distances), _clusterings(distances)

    def compare(self, values: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Both scores, as ratios of sums over cells. A cell outside `rows` has no part in them.

        They are the share of a cell's true neighbours that these values keep, and the mean NMI of the two Ward
        clusterings over several numbers of clusters.
        """
        distances, (counted, overlap) = self._distances(values), np.zeros((2, len(values)))
        kept = (_nearest(distances)[:, :, None] == self.neighbours[:, None]).any(2)
        counted[self.rows], overlap[self.rows] = 1, kept.double().mean(1).numpy()
        pairs = zip(self.clusters, _clusterings(distances), strict=True)
        agreement = np.mean([normalised_mutual_information(*pair) for pair in pairs])
        return {"neighbour_overlap": (overlap, counted), "nmi": (agreement * counted, counted)}

    def _distances(self, values: np.ndarray) -> Tensor:
        points = torch.from_numpy(values[self.rows])
        products = gram_of((points - points.mean(0)).T)
        lengths = products.diagonal().clone()
        return products.mul_(-2).add_(lengths).add_(lengths[:, None]).clamp_min_(0).sqrt_().fill_diagonal_(torch.inf)


def normalised_mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    def entropy(codes: np.ndarray) -> float:
        shares = np.unique(codes, return_counts=True)[1] / len(codes)
        return float(-shares @ np.log(shares))

    apart = entropy(first) + entropy(second)
    return 2 * (1 - entropy(first * (second.max() + 1) + second) / apart) if apart else 1.0


def _nearest(distances: Tensor) -> Tensor:
    return distances.topk(max(1, min(NEIGHBOURS, len(distances) // 4)), largest=False).indices


def _clusterings(distances: Tensor) -> list[np.ndarray]:
    tree = linkage(squareform(distances.numpy(), checks=False), "ward")
    counts = [count for count in CLUSTER_COUNTS if 5 * count <= len(distances)] or [2]
    return [fcluster(tree, count, "maxclust") for count in counts]
