"""Small factorisations, done on the host in float64 whatever the device.

A float32 Cholesky fails on collinear genes, and Apple's GPUs have neither float64 nor most of these kernels.
"""

import torch
from scipy import linalg
from torch import Tensor


def on_host(tensor: Tensor) -> Tensor:
    return tensor.cpu().double()


def like(result: Tensor, model: Tensor) -> Tensor:
    """The cast comes first, as the device may lack the result's type."""
    return result.to(model.dtype).to(model.device)


def gram_of(values: Tensor) -> Tensor:
    """ΦᵀΦ, for one problem or a batch. NumPy sees that it is symmetric, and does half of torch's work."""
    if values.device.type != "cpu":
        return values.mT @ values
    return torch.from_numpy((array := values.numpy()).swapaxes(-1, -2) @ array)


def solve_ridge(gram: Tensor, cross: Tensor, ridge: float) -> Tensor:
    """(ΦᵀΦ + λI)⁻¹ ΦᵀY, for one problem or a batch."""
    return like(torch.cholesky_solve(on_host(cross), _factor(gram, ridge)), cross)


def least_ridge(gram: Tensor) -> float:
    """A smaller ridge would invert the rounding error of a float32 product."""
    return 1e-6 * float(gram.square().sum().sqrt())


def whitener(gram: Tensor, ridge: float) -> Tensor:
    """W with WᵀW = (ΦᵀΦ + λI)⁻¹."""
    identity = torch.eye(len(gram), dtype=torch.float64)
    return like(torch.linalg.solve_triangular(_factor(gram, ridge), identity, upper=False), gram)


def eigen(gram: Tensor) -> tuple[Tensor, Tensor]:
    # Divide and conquer, which torch uses, can fail on the many equal eigenvalues of sparse genes.
    values, vectors = linalg.eigh(on_host(gram).numpy(), driver="evr")
    return like(torch.from_numpy(values.clip(0)), gram), like(torch.from_numpy(vectors), gram)


def _factor(gram: Tensor, ridge: float) -> Tensor:
    matrix = on_host(gram).clone()
    matrix.diagonal(dim1=-2, dim2=-1).add_(ridge)
    return torch.linalg.cholesky_ex(matrix).L
