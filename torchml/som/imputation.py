"""Filling gaps from a map."""

import torch
from torch import Tensor

SOFTNESS = 0.4  # twice the Gaussians' variance, as a share of the squared distance to the winner
EMPTY_SHARE = 0.1  # of the prior, spread evenly, since a unit that won no rows may still be the nearest


def fill(x: Tensor, weights: Tensor, distances: Tensor, shares: Tensor) -> Tensor:
    """Each gap's expected value, reading the map as a mixture of Gaussians as wide as the row is from its winner."""
    squares = distances.double().square()
    width = (SOFTNESS * squares.amin(1, keepdim=True)).clamp(min=torch.finfo(torch.float64).tiny)
    prior = shares + EMPTY_SHARE / len(shares)
    posterior = (prior.log() - squares / width).softmax(1)
    expected = posterior @ weights.double()
    return torch.where(x.isnan(), expected.to(x.dtype), x)
