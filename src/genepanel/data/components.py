"""Principal components, by randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from genepanel.compute import generator
from genepanel.data.expression import Expression

OVERSAMPLING, ITERATIONS = 16, 4
AXES_ITERATIONS = 2  # more only turn the last axes, which hold noise

Product = Callable[[Tensor], Tensor]


def principal_axes(centred: Expression, count: int) -> np.ndarray:
    """Genes × components, of a matrix that is never made dense."""
    cells, genes = centred.shape
    count = min(count, cells - 1, genes)
    _, axes = _randomised_svd(
        lambda right: torch.from_numpy(centred.times(np.ascontiguousarray(right))),
        lambda right: torch.from_numpy(centred.transposed_times(np.ascontiguousarray(right))),
        (cells, min(count + OVERSAMPLING, cells, genes)),
        AXES_ITERATIONS,
    )
    return np.ascontiguousarray(axes[:, :count])


def singular_vectors(
    values: Tensor, count: int, oversampling: int = OVERSAMPLING, iterations: int = ITERATIONS
) -> tuple[Tensor, Tensor]:
    """The leading left and right ones of a dense matrix, on its device."""
    left, right = _randomised_svd(
        lambda right: (values @ right.to(values.device)).cpu(),
        lambda right: (values.T @ right.to(values.device)).cpu(),
        (len(values), min(count + oversampling, *values.shape)),
        iterations,
    )
    return left[:, :count].to(values.device), right[:, :count].to(values.device)


def _randomised_svd(
    times: Product, transposed_times: Product, shape: tuple[int, int], iterations: int
) -> tuple[Tensor, Tensor]:
    """`shape` is the matrix's rows, and the number of vectors. The start hardly matters, and so takes no seed."""
    basis = torch.randn(shape, generator=generator(0))
    for _ in range(iterations):
        basis = torch.linalg.qr(times(transposed_times(basis))).Q
    right, _, rotation = torch.linalg.svd(transposed_times(basis), full_matrices=False)
    return basis @ rotation.T, right
