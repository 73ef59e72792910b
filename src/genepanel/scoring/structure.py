"""Whether cells that are close in all genes stay close in the panel."""

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

NEIGHBOURS = 15
CLUSTER_COUNTS = (5, 10, 20, 40)
MOST_CELLS = 1500  # both scores are quadratic in cells


class Structure:
    def __init__(self, components: np.ndarray, seed: int) -> None:
        """`components` holds the test cells in the top components of all genes."""
        self.rows = np.sort(np.random.default_rng(seed).permutation(len(components))[:MOST_CELLS])
        self.neighbours = _nearest(components[self.rows])
        self.clusters = _clusterings(components[self.rows])

    def compare(self, values: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Both scores, as ratios of sums over cells. A cell outside `rows` has no part in them."""
        counted, overlap = np.zeros((2, len(values)))
        counted[self.rows], overlap[self.rows] = 1, self.overlap(values)
        return {"neighbour_overlap": (overlap, counted), "nmi": (self.agreement(values) * counted, counted)}

    def overlap(self, values: np.ndarray) -> np.ndarray:
        """For each cell in `rows`, the share of its true neighbours that the panel's values keep."""
        found = _nearest(values[self.rows])
        return (found[:, :, None] == self.neighbours[:, None]).any(2).double().mean(1).numpy()

    def agreement(self, values: np.ndarray) -> float:
        """The mean NMI of the two Ward clusterings, over several numbers of clusters."""
        pairs = zip(self.clusters, _clusterings(values[self.rows]), strict=True)
        return float(np.mean([normalised_mutual_information(*pair) for pair in pairs]))


def normalised_mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    def entropy(codes: np.ndarray) -> float:
        shares = np.unique(codes, return_counts=True)[1] / len(codes)
        return float(-shares @ np.log(shares))

    apart = entropy(first) + entropy(second)
    return 2 * (1 - entropy(first * (second.max() + 1) + second) / apart) if apart else 1.0


def _nearest(values: np.ndarray) -> Tensor:
    points = torch.from_numpy(values)
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    return distances.topk(max(1, min(NEIGHBOURS, len(points) // 4)), largest=False).indices


def _clusterings(values: np.ndarray) -> list[np.ndarray]:
    tree = linkage(values, "ward")
    counts = [count for count in CLUSTER_COUNTS if 5 * count <= len(values)] or [2]
    return [fcluster(tree, count, "maxclust") for count in counts]
