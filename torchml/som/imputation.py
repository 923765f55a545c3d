"""Filling gaps from a map."""

import torch
from torch import Tensor

from torchml.data import block_values
from torchml.som.distances import TINY, distances, measurable, squared_distances

SOFTNESS = 0.4  # twice the Gaussians' variance, as a share of the squared distance to the winner
EMPTY_SHARE = 0.1  # of the prior, spread evenly, since a unit that won no rows may still be the nearest
FAINTEST = -100  # the logarithm of a unit's part in a row: less counts for nothing, and makes slow, denormal products


def fill(x: Tensor, weights: Tensor, scale: Tensor, shares: Tensor, metric: str) -> Tensor:
    """Each gap's expected value, reading the map as a mixture of Gaussians as wide as the row is from its winner."""
    weights = weights.double()
    units = weights / scale
    log_prior = (shares.double() + EMPTY_SHARE / len(shares)).log()
    to_fill = (x.isnan().any(1) & measurable(x, metric)).nonzero()[:, 0]
    filled = x.clone()
    for positions in to_fill.split(max(block_values(x.device) // len(weights), 1)):
        rows = x[positions]
        squares = _squares(rows.double() / scale, units, metric)
        width = SOFTNESS * squares.amin(1, keepdim=True)
        posterior = torch.addcdiv(log_prior, squares, -width).clamp_(min=FAINTEST).softmax(1)
        filled[positions] = torch.where(rows.isnan(), (posterior @ weights).to(x.dtype), rows)
    return filled


def _squares(rows: Tensor, units: Tensor, metric: str) -> Tensor:
    """Never 0, so that they can be divided by."""
    if metric == "euclidean":
        return squared_distances(rows, units)
    return distances(rows, units, metric).square().clamp(min=TINY)
