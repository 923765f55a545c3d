"""Orthogonal matrices, and the way to them. Leading dimensions are batches."""

import torch
from torch import Tensor

SMALLEST_EIGENVALUE = 1e-14  # of the largest: what float64 can still tell from zero
NEWTON_STEPS = 9  # the error is then at rounding, even from a condition number of 1e12


def positive_eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and vectors of a symmetric, positive matrix. Values that rounding has swallowed are raised."""
    values, vectors = torch.linalg.eigh(matrix)
    floor = values[..., -1:] * SMALLEST_EIGENVALUE + torch.finfo(values.dtype).tiny
    return values.maximum(floor), vectors


def inverse_root(matrix: Tensor) -> Tensor:
    """C^(-1/2) of a symmetric, positive matrix C."""
    values, vectors = positive_eigh(matrix)
    return (vectors * values.rsqrt().unsqueeze(-2)) @ vectors.mT


def decorrelate(weights: Tensor) -> Tensor:
    """The nearest orthogonal matrix, (W W^T)^(-1/2) W."""
    return inverse_root(weights @ weights.mT) @ weights


def decorrelate_by_newton(weights: Tensor) -> Tensor:
    """`decorrelate` by Newton's scaled iteration. It is slower on a CPU, but `eigh` makes the host wait for a GPU."""
    for _ in range(NEWTON_STEPS):
        inverse = torch.linalg.inv_ex(weights).inverse.mT
        sizes = [torch.linalg.matrix_norm(each, keepdim=True) for each in (weights, inverse)]
        balance = (sizes[1] / sizes[0]).sqrt()
        weights = (balance * weights + inverse / balance) / 2
    return weights


def polish(weights: Tensor) -> Tensor:
    """A Newton-Schulz step toward `decorrelate(weights)`. It squares the error of singular values below sqrt(3)."""
    return 1.5 * weights - 0.5 * (weights @ weights.mT) @ weights


def moved(weights: Tensor, move: Tensor) -> Tensor:
    """exp(D) W, by Cayley's approximation (I - D/2)^(-1) (I + D/2) W.

    An antisymmetric D then turns W exactly. The usual (I + D) W also stretches it by D^2 / 2, which the
    likelihood punishes far more than it rewards turning nearly Gaussian sources: that doubles the iterations.
    """
    identity = torch.eye(move.shape[-1], dtype=move.dtype, device=move.device)
    return weights + torch.linalg.solve_ex(identity - move / 2, move @ weights).result
