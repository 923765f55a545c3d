"""The angle that makes each pair of white signals (x, y) most independent, and how much that gains."""

import torch
from torch import Tensor

from torchml.ica.contrasts import sum_of_squares
from torchml.ica.signals import Signals
from torchml.kernels import tanh

GAUSSIAN_FOURTH = 8  # E|x + iy|^4 of a white Gaussian pair


def max_kurt(signals: Signals, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """t = arg E[(x + iy)^4] / 4 maximises the kurtoses. If E|x + iy|^4 < 8 (sub-Gaussian), it takes the minimum."""
    real2, imaginary2, cross = signals.measure(pairs, _fourth_moments)
    fourth = torch.complex(real2 - imaginary2, 2 * cross)
    fourth = torch.where(real2 + imaginary2 < GAUSSIAN_FOURTH, -fourth, fourth)
    return fourth.angle() / 4, (fourth.abs() - fourth.real) / 4


def newton(signals: Signals, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """A step toward the minimum of f(t) = E[s_x G(x') + s_y G(y')] for G = log cosh, with g = tanh:

    f' = E[s_x g(x) y - s_y g(y) x] and f'' = E[s_x (g'(x) y^2 - g(x) x) + s_y (g'(y) x^2 - g(y) y)].
    s is -1 for a sub-Gaussian signal and otherwise 1.
    """
    g_other, flatness, bend = signals.measure(pairs, _log_cosh_moments).view(2, 3, -1).unbind(1)
    signs = torch.where(flatness > 1, -1, 1)  # E[g(x) x] > E[g'(x)], since g' = 1 - g^2
    slope = signs[0] * g_other[0] - signs[1] * g_other[1]
    curvature = (signs * (1 - bend)).sum(0)
    # f is close to a cosine of 4t, whose minimum this is. Unlike -f' / f'', it is safe where f'' is not positive.
    angles = torch.atan2(-4 * slope, curvature) / 4
    gains = (torch.hypot(4 * slope, curvature) - curvature) / 16
    return angles, gains


def _fourth_moments(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    real, imaginary = (x - y).mul_(x + y), (2 * x).mul_(y)  # of (x + iy)^2
    return sum_of_squares(real), sum_of_squares(imaginary), real.mul_(imaginary).sum(-1)


def _log_cosh_moments(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    """g(x) y, g(x) x + g(x)^2 and g(x) x + (g(x) y)^2, and then the same with x and y exchanged."""
    moments: list[Tensor] = []
    for own, other in ((x, y), (y, x)):
        g = tanh(own)
        g_own, g_other = g * own, g * other
        moments += [g_other.sum(-1), g_own.addcmul(g, g).sum(-1), g_own.addcmul_(g_other, g_other).sum(-1)]
    return tuple(moments)
