"""Contrast functions G, which measure how far a signal is from Gaussian. Signals are rows here."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchml import kernels


class Contrast(NamedTuple):
    value: Callable[[Tensor], Tensor]  # G(y)
    score: Callable[[Tensor], tuple[Tensor, Tensor]]  # g(y) = G'(y), and the sum of g'(y) along each row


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
    bell = y.square().mul_(-0.5).clamp_(min=-50).exp_()  # denormal numbers are slow
    g = y * bell
    return g, bell.addcmul_(y, g, value=-1).sum(-1)


CONTRASTS = {
    "logcosh": Contrast(log_cosh, _log_cosh_score),
    "exp": Contrast(lambda y: -torch.exp(-(y**2) / 2), _exp_score),
    "cube": Contrast(lambda y: y**4 / 4, lambda y: (y**3, 3 * sum_of_squares(y))),
    # E[g'] = 2 E[y] is zero for centred data. Without centring, leaving it out makes each iteration an ascent.
    "skew": Contrast(lambda y: y**3 / 3, lambda y: (y**2, y.new_zeros(y.shape[:-1]))),
}
