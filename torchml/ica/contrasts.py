"""Contrast functions G, which measure how far a signal is from Gaussian. Signals are rows here."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchml import kernels
from torchml.data import Data
from torchml.ica.passes import means

LOWEST_EXPONENT = -50  # below it come denormal numbers, which are slow


class Contrast(NamedTuple):
    value: Callable[[Tensor], Tensor]  # G(y)
    score: Callable[[Tensor], tuple[Tensor, Tensor]]  # g(y) = G'(y), and the sum of g'(y) along each row

    def moments(self, white: Data, weights: Tensor) -> list[Tensor]:
        """E[g(y) z^T] and E[g'(y)] for y = W z."""

        def sums(y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
            g, slope = self.score(y)
            return g @ z, slope

        return means(white, weights, sums)


class LogCosh(Contrast):
    def moments(self, white: Data, weights: Tensor) -> list[Tensor]:
        """The same, in fewer sweeps: tanh y = 2 t for t = sigmoid(2 y) - 1/2."""

        def sums(u: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
            t = u.sigmoid_().sub_(0.5)
            return t @ z, sum_of_squares(t)

        t_z, t2 = means(white, 2 * weights, sums)
        return [2 * t_z, 1 - 4 * t2]


def log_cosh(y: Tensor) -> Tensor:
    return y.abs() - (2 * torch.sigmoid(2 * y.abs())).log()


def log_cosh_sum(y: Tensor, tanh_y: Tensor) -> Tensor:
    """The sum along each row of log cosh y = |y| - log(1 + |tanh y|). It overwrites both arguments."""
    return y.abs_().sum(-1) - kernels.sum_of_logs(tanh_y.abs_().add_(1))


def sum_of_squares(y: Tensor) -> Tensor:
    return torch.linalg.vector_norm(y, dim=-1).square()


def _log_cosh_score(y: Tensor) -> tuple[Tensor, Tensor]:
    g = kernels.tanh(y)
    return g, y.shape[-1] - sum_of_squares(g)


def _exp_score(y: Tensor) -> tuple[Tensor, Tensor]:
    bell = y.square().mul_(-0.5).clamp_(min=LOWEST_EXPONENT).exp_()
    g = y * bell
    return g, bell.addcmul_(y, g, value=-1).sum(-1)


CONTRASTS = {
    "logcosh": LogCosh(log_cosh, _log_cosh_score),
    "exp": Contrast(lambda y: -torch.exp(-(y**2) / 2), _exp_score),
    "cube": Contrast(lambda y: y**4 / 4, lambda y: (y**3, 3 * sum_of_squares(y))),
    # E[g'] = 2 E[y] is zero for centred data. Without centring, leaving it out makes each iteration an ascent.
    "skew": Contrast(lambda y: y**3 / 3, lambda y: (y**2, y.new_zeros(y.shape[:-1]))),
}
