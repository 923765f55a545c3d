"""A measure of how far rows lie from the bulk of the data, which the far rows themselves cannot sway."""

from typing import NamedTuple

import torch
from torch import Tensor

BULK = 0.8  # the share of the rows that is taken to be sound
WIDEST = 32  # directions: wider rows are measured along so many random mixtures of their columns
ROWS_A_DIRECTION = 8  # fewer would give too rough a covariance
QUANTILE_ROWS = 128  # enough for a rough centre and spread, which take a sort
RIDGE = 1e-4  # of a column's variance: a direction that the bulk lacks is not infinitely thin


class Gauge(NamedTuple):
    """Coordinates in which the bulk is white."""

    centre: Tensor
    factors: Tensor  # one over each column's spread, or 0 if it has none
    matrix: Tensor  # (features, directions)

    @classmethod
    def of(cls, sample: Tensor) -> "Gauge":
        few = sample[:: max(len(sample) // QUANTILE_ROWS, 1)].double()
        centre = quantile(few, 0.5)
        spreads = quantile((few - centre).abs(), BULK)
        factors = torch.where(spreads > 0, 1 / spreads, 0)
        matrix = factors[:, None] * _mixtures(sample)
        centred = sample.double() - centre
        for _ in range(2):  # whitening the nearest rows shows better which are the nearest
            points = centred @ matrix
            distances = torch.linalg.vector_norm(points, dim=1)
            bulk = points[distances <= quantile(distances, BULK)]
            matrix = matrix @ whitener(bulk)
        return cls(centre.to(sample.dtype), factors, matrix.to(sample.dtype))

    def place(self, x: Tensor) -> Tensor:
        return (x - self.centre) @ self.matrix


def whitener(points: Tensor) -> Tensor:
    """The matrix that gives rows of `points` a second moment of I."""
    moment = points.T @ points / len(points)
    moment.diagonal().add_(RIDGE * moment.diagonal().mean() + torch.finfo(torch.float32).tiny)
    return torch.linalg.inv_ex(torch.linalg.cholesky_ex(moment).L).inverse.T


def quantile(values: Tensor, share: float) -> Tensor:
    """Along the first dimension. It is one of the values, and is deterministic on a GPU, unlike `median`."""
    return values.sort(dim=0).values[int(share * (len(values) - 1))]


def _mixtures(sample: Tensor) -> Tensor:
    n_rows, n_features = sample.shape
    width = min(WIDEST, max(n_rows // ROWS_A_DIRECTION, 1))
    if n_features <= width:
        return torch.eye(n_features, dtype=torch.float64, device=sample.device)
    noise = torch.randn(n_features, width, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return torch.linalg.qr(noise).Q.to(sample.device)
