"""The Hessian of the likelihood as it is for independent sources: a block [[h_ij, 1], [1, h_ji]] for each pair.

h_ij = E[g'(y_i) y_j^2] (Ablin, Cardoso and Gramfort 2018). Leading dimensions are batches.
"""

import torch
from torch import Tensor

FLATTEST = 0.005  # the least curvature that is believed. A pair of Gaussian sources has none.


def made_positive(h: Tensor) -> Tensor:
    """`h`, raised until each block curves upward as much as it curved either way, and at least by `FLATTEST`."""
    smallest = (h + h.mT - ((h - h.mT).square() + 4).sqrt()) / 2
    raised = h + smallest.abs().clamp(min=FLATTEST) - smallest
    return torch.diagonal_scatter(raised, _diagonal(h).clamp(min=0), dim1=-2, dim2=-1)


def solve_blocks(h: Tensor, gradient: Tensor) -> Tensor:
    """Solve h_ij D_ij + D_ji = G_ij for D."""
    solution = (gradient * h.mT - gradient.mT) / (h * h.mT - 1)
    return torch.diagonal_scatter(solution, _diagonal(gradient) / (_diagonal(h) + 1), dim1=-2, dim2=-1)


def _diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(dim1=-2, dim2=-1)
