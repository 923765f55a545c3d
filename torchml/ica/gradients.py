"""The derivatives of whitening and of FastICA's solution, from the equations that they solve.

Leading dimensions are batches.
"""

import torch
from torch import Tensor

from torchml.ica.orthogonal import positive_eigh

EXACT_DERIVATIVES = 2  # each costs a step
RIDGE = 1e-9  # keeps the angle between two exactly Gaussian sources, which nothing settles, from dividing by zero


def differentiable_inverse_root(matrix: Tensor) -> Tensor:
    """X = C^(-1/2), whose first two derivatives are right even where eigenvalues coincide, as those of `eigh` are not.

    The eigenvectors carry no gradient. Newton's steps on X C X = I leave the value as it is, and bring one.
    """
    values, vectors = positive_eigh(matrix.detach())
    roots = values.sqrt()
    # In the basis of the eigenvectors, C^(1/2) dX + dX C^(1/2) = R is a division.
    sums = roots[..., :, None] + roots[..., None, :]
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    turned = identity * roots[..., None, :] ** 2 + vectors.mT @ (matrix - matrix.detach()) @ vectors
    inverse = identity / roots[..., None, :]
    for _ in range(EXACT_DERIVATIVES):
        inverse = inverse + (identity - inverse @ turned @ inverse) / sums
    return vectors @ inverse @ vectors.mT


class Balance:
    """FastICA's sources y = Q z make A = E[s g(y) y^T] symmetric, for g = tanh and each source's sign s.

    When z changes, Q must turn by the antisymmetric D, to (I + D) Q, that keeps it so. Signals are rows here.
    """

    def __init__(self, y: Tensor) -> None:
        self.y = y
        tanh = y.tanh()
        slope = 1 - tanh.square()
        signs = (tanh * y - slope).mean(-1, keepdim=True).sign()
        self.score = signs * tanh / y.shape[-1]
        self.slope = signs * slope / y.shape[-1]
        self.first, self.second = torch.triu_indices(y.shape[-2], y.shape[-2], offset=1, device=y.device)

    def turn_for(self, change: Tensor) -> Tensor:
        """D, if the sources would `change` by so much without it."""
        imbalance = (self.slope * change) @ self.y.mT + self.score @ change.mT
        return -self._solve(self._jacobian(), imbalance)

    def gradient_for(self, of_turn: Tensor) -> Tensor:
        """The transpose of `turn_for`: the gradient for the sources, from that for D."""
        multipliers = -self._solve(self._jacobian().mT, of_turn)
        return self.slope * (multipliers @ self.y) + multipliers.mT @ self.score

    def _jacobian(self) -> Tensor:
        """(pairs, pairs): how A_ij - A_ji changes with the angle of each pair (a, b)."""
        y = self.y
        moment = self.score @ y.mT
        bends = torch.stack([(y * slope[..., None, :]) @ y.mT for slope in self.slope.unbind(-2)], dim=-3)

        def derivative(i: Tensor, j: Tensor, a: Tensor, b: Tensor) -> Tensor:
            """dA_ij / dD_ab."""
            return torch.where(i == a, bends[..., i, j, b], 0) + torch.where(j == a, moment[..., i, b], 0)

        i, j, a, b = self.first[:, None], self.second[:, None], self.first, self.second
        jacobian = derivative(i, j, a, b) - derivative(j, i, a, b) - derivative(i, j, b, a) + derivative(j, i, b, a)
        return jacobian - RIDGE * torch.eye(len(a), dtype=y.dtype, device=y.device)

    def _solve(self, jacobian: Tensor, matrix: Tensor) -> Tensor:
        """The antisymmetric matrix whose angles solve jacobian angles = the pairs of (matrix - matrix^T)."""
        n = matrix.shape[-1]
        pairs = (matrix - matrix.mT)[..., self.first, self.second]
        angles = torch.linalg.solve_ex(jacobian, pairs[..., None]).result[..., 0]
        upper = torch.zeros_like(matrix).flatten(-2).index_copy(-1, self.first * n + self.second, angles)
        upper = upper.unflatten(-1, (n, n))
        return upper - upper.mT
