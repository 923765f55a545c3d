"""Filling gaps from a map."""

from torch import Tensor

SOFTNESS = 0.4  # twice the Gaussians' variance, as a share of the squared distance to the winner


def fill(x: Tensor, weights: Tensor, distances: Tensor, shares: Tensor) -> Tensor:
    """Each gap's expected value, reading the map as a mixture of Gaussians as wide as the row is from its winner."""
    squares = distances.double().square()
    width = SOFTNESS * squares.amin(1, keepdim=True) + 1e-300
    posterior = ((shares + 0.1 / len(shares)).log() - squares / width).softmax(1)
    return x.where(x == x, (posterior @ weights.double()).to(x.dtype))
