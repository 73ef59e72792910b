"""Principal components of an expression matrix that is never made dense."""

import numpy as np
import torch

from genepanel.data.expression import Expression
from genepanel.data.matrix import as_csr

OVERSAMPLING = 16
ITERATIONS = 3


def principal_axes(centred: Expression, count: int, seed: int) -> np.ndarray:
    """Genes by components, by randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""
    cells, genes = centred.shape
    count = min(count, cells - 1, genes)
    start = np.random.default_rng(seed).standard_normal((cells, min(count + OVERSAMPLING, cells, genes)))
    basis = _orthonormal(start.astype(np.float32))
    for _ in range(ITERATIONS + 1):
        basis = _orthonormal(centred.times(centred.transposed_times(basis)))
    axes = torch.linalg.svd(torch.from_numpy(centred.transposed_times(basis)), full_matrices=False).U
    return np.ascontiguousarray(axes[:, :count].numpy())


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(torch.linalg.qr(torch.from_numpy(vectors)).Q.numpy())


def leading_axes(centred: torch.Tensor, count: int, seed: int) -> torch.Tensor:
    """The same for values that are dense already."""
    axes = principal_axes(Expression.of(as_csr(centred.cpu().numpy())), count, seed)
    return torch.from_numpy(axes).to(centred.device)
