"""The angle that makes each pair of white signals (x, y) most independent, and how much that gains."""

import torch
from torch import Tensor

from torchml import kernels
from torchml.ica.contrasts import sum_of_squares
from torchml.ica.signals import Signals

CURVATURE_ROWS = 12_000  # f'' only sets the length of a step, so this many rows are enough for it


def max_kurt(signals: Signals, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """t = arg E[(x + iy)^4] / 4, which maximises the kurtoses. If E|x + iy|^4 < 8 (sub-Gaussian), the minimum."""
    sums = torch.zeros(3, len(pairs), dtype=torch.float64, device=pairs.device)
    for block in signals.pairs(pairs):
        x, y = block.unbind(1)
        real, imaginary = (x - y).mul_(x + y), (2 * x).mul_(y)  # of (x + iy)^2
        parts = sum_of_squares(real), sum_of_squares(imaginary), real.mul_(imaginary).sum(-1)
        sums += torch.stack(parts).sum(1)
    real2, imaginary2, cross = signals.data.total(sums)[0] / len(signals.data)
    fourth = torch.complex(real2 - imaginary2, 2 * cross) * torch.where(real2 + imaginary2 < 8, -1, 1)
    return fourth.angle() / 4, (fourth.abs() - fourth.real) / 4


def newton(signals: Signals, pairs: Tensor, exact: bool = False) -> tuple[Tensor, Tensor]:
    """A step toward the minimum of f(t) = E[s_x G(x') + s_y G(y')] for G = log cosh, with g = tanh:

    f' = E[s_x g(x) y - s_y g(y) x] and f'' = E[s_x (g'(x) y^2 - g(x) x) + s_y (g'(y) x^2 - g(y) y)].
    s is -1 for a sub-Gaussian signal and otherwise 1.
    """
    sums = torch.zeros(6, 2, len(pairs), dtype=torch.float64, device=pairs.device)
    g_other, g_own, g2, g2_other2, other2, n_rows = sums
    wanted = torch.inf if exact else CURVATURE_ROWS / signals.data.n_processes
    for block, size in zip(signals.pairs(pairs), signals.sizes, strict=True):
        g = kernels.tanh(block)
        if curved := wanted > 0:
            g_own += (g * block).sum((0, 3))
            g2 += sum_of_squares(g).sum(0)
            other2 += sum_of_squares(block).sum(0).flip(0)
        g[:, 0] *= block[:, 1]
        g[:, 1] *= block[:, 0]
        g_other += g.sum(3).sum(0)
        if curved:
            g2_other2 += sum_of_squares(g).sum(0)
            n_rows += size
            wanted -= size
    g_other, g_own, g2, g2_other2, other2, n_rows = signals.data.total(sums)[0]
    signs = torch.where(n_rows - g2 < g_own, -1, 1)
    slope = (signs[0] * g_other[0] - signs[1] * g_other[1]) / len(signals.data)
    curvature = (signs * (other2 - g2_other2 - g_own) / n_rows).sum(0)
    # f is close to a cosine of 4t, whose minimum this is. Unlike -f' / f'', it is safe where f'' is not positive.
    return torch.atan2(-4 * slope, curvature) / 4, (torch.hypot(4 * slope, curvature) - curvature) / 16
