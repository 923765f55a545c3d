"""The densities p of the sources, for maximum likelihood. Signals are rows here.

A density is three functions of y. It also says how to take their means over the data quickly, and how to refit itself.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchml import kernels
from torchml.data import Data
from torchml.ica.contrasts import log_cosh, sum_of_squares
from torchml.ica.passes import means

# The logarithms of the integrals of 1 / cosh y, exp(-y^2 / 2) / cosh y and exp(-y^2 / 2) cosh y.
LOG_Z = math.log(math.pi)
LOG_Z_SUPER = 0.619540
LOG_Z_SUB = (math.log(2 * math.pi) + 1) / 2


class Point(NamedTuple):
    """Weights W, with the means over white data z from which the loss and gradient follow. y = W z."""

    weights: Tensor
    score_y: Tensor  # E[g(y) y^T]
    surprise: Tensor  # E[-log p(y_i)]

    def loss(self) -> Tensor:
        """-log|det W| - sum_i E[log p(y_i)]."""
        return self.surprise.sum() - torch.linalg.slogdet(self.weights).logabsdet

    def gradient(self) -> Tensor:
        """The relative gradient E[g(y) y^T] - I."""
        gradient = self.score_y.clone()
        gradient.diagonal().sub_(1)
        return gradient


class Density:
    """The densities of all the sources, which differ by `parameters`, a tensor with a row for each."""

    life = 5  # iterations between refits, which cost a pass or more

    def __init__(self, parameters: Tensor) -> None:
        self.parameters = parameters

    def surprise(self, y: Tensor) -> Tensor:
        """-log p(y)."""
        raise NotImplementedError

    def score(self, y: Tensor) -> Tensor:
        """g(y), the derivative of the surprise."""
        raise NotImplementedError

    def slope(self, y: Tensor) -> Tensor:
        """g'(y)."""
        raise NotImplementedError

    def measure(self, weights: Tensor, white: Data) -> Point:
        """One pass over the data."""
        raise NotImplementedError

    @classmethod
    def fit(cls, weights: Tensor, white: Data) -> tuple[Self, Point, Tensor]:
        """The densities that suit the sources of `weights`, the point under them, and h_ij = E[g'(y_i) y_j^2]."""
        raise NotImplementedError

    def refit(self, here: Point, white: Data) -> tuple[Self, Point, Tensor]:
        """`fit`, for a density that can save work by knowing the point under itself."""
        return self.fit(here.weights, white)


class Sech(Density):
    """p(y) = 1 / (pi cosh y), whose score is tanh y. It suits super-Gaussian sources, and has no parameters."""

    def __init__(self, parameters: Tensor | None = None) -> None:
        super().__init__(torch.empty(0))

    def surprise(self, y: Tensor) -> Tensor:
        return log_cosh(y) + LOG_Z

    def score(self, y: Tensor) -> Tensor:
        return y.tanh()

    def slope(self, y: Tensor) -> Tensor:
        return 1 - y.tanh().square()

    def measure(self, weights: Tensor, white: Data) -> Point:
        tanh_y, mean_log_cosh = _tanh_moments(weights, white)
        return Point(weights, tanh_y, mean_log_cosh + LOG_Z)

    @classmethod
    def fit(cls, weights: Tensor, white: Data) -> tuple[Self, Point, Tensor]:
        density = cls()
        return density.refit(density.measure(weights, white), white)

    def refit(self, here: Point, white: Data) -> tuple[Self, Point, Tensor]:
        _, sech2_y2 = _sech2_moments(here.weights, white)
        return self, here, sech2_y2


class Extended(Density):
    """p(y) ~ exp(-y^2 / 2) / cosh(y)^s, whose score is y + s tanh y (Lee, Girolami and Sejnowski 1999).

    The parameters are the signs s: 1 for a super-Gaussian source and -1 for a sub-Gaussian one.
    """

    def surprise(self, y: Tensor) -> Tensor:
        return y.square() / 2 + self.parameters[..., None] * log_cosh(y) + self._log_z()[..., None]

    def score(self, y: Tensor) -> Tensor:
        return y + self.parameters[..., None] * y.tanh()

    def slope(self, y: Tensor) -> Tensor:
        return 1 + self.parameters[..., None] * (1 - y.tanh().square())

    def measure(self, weights: Tensor, white: Data) -> Point:
        return self._point(weights, *_tanh_moments(weights, white))

    @classmethod
    def fit(cls, weights: Tensor, white: Data) -> tuple[Self, Point, Tensor]:
        return cls._choose(weights, *_tanh_moments(weights, white), white)

    def refit(self, here: Point, white: Data) -> tuple[Self, Point, Tensor]:
        signs = self.parameters
        covariance = here.weights @ here.weights.T
        tanh_y = signs[:, None] * (here.score_y - covariance)
        mean_log_cosh = signs * (here.surprise - covariance.diagonal() / 2 - self._log_z())
        return self._choose(here.weights, tanh_y, mean_log_cosh, white)

    @classmethod
    def _choose(cls, weights: Tensor, tanh_y: Tensor, mean_log_cosh: Tensor, white: Data) -> tuple[Self, Point, Tensor]:
        sech2, sech2_y2 = _sech2_moments(weights, white)
        variances = sum_of_squares(weights)
        signs = signs_from(sech2 * variances - tanh_y.diagonal())
        density = cls(signs)
        return density, density._point(weights, tanh_y, mean_log_cosh), variances + signs[:, None] * sech2_y2

    def _point(self, weights: Tensor, tanh_y: Tensor, mean_log_cosh: Tensor) -> Point:
        signs = self.parameters
        covariance = weights @ weights.T  # since the data is white
        surprise = covariance.diagonal() / 2 + signs * mean_log_cosh + self._log_z()
        return Point(weights, covariance + signs[:, None] * tanh_y, surprise)

    def _log_z(self) -> Tensor:
        return torch.where(self.parameters < 0, LOG_Z_SUB, LOG_Z_SUPER)


def signs_from(evidence: Tensor) -> Tensor:
    """The signs of `Extended`, from E[sech^2 y] E[y^2] - E[y tanh y], which is 0 for a Gaussian."""
    return torch.ones_like(evidence).copysign(evidence)


def _tanh_moments(weights: Tensor, white: Data) -> tuple[Tensor, Tensor]:
    """E[tanh(y) y^T] and E[log cosh y].

    With u = 2 y and t = sigmoid(u) - 1/2, tanh y = 2 t and log cosh y = |u| / 2 - log(1/2 + |t|) - log 2.
    The factors are applied to the small matrices, which saves a pass three sweeps.
    """

    def sums(u: Tensor, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        t = u.sigmoid().sub_(0.5)
        return t @ z, u.abs_().sum(1), kernels.sum_of_logs(t.abs_().add_(0.5))

    t_z, magnitude, logarithm = means(white, 2 * weights, sums)
    return 2 * t_z @ weights.T, magnitude / 2 - logarithm - math.log(2)


def _sech2_moments(weights: Tensor, white: Data) -> tuple[Tensor, Tensor]:
    """E[sech^2 y_i] and E[sech^2(y_i) y_j^2]. With u = 2 y and s = sigmoid(u), sech^2 y = 4 (s - s^2)."""

    def sums(u: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        s = u.sigmoid()
        quarter = s.addcmul_(s, s, value=-1)
        return quarter.sum(1), quarter @ u.square_().T

    quarter, quarter_u2 = means(white, 2 * weights, sums)
    return 4 * quarter, quarter_u2
