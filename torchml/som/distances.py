"""Distances from rows to units. NaN cells are left out of all of them."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

METRICS = ("euclidean", "cosine")
TINY = 1e-200  # keeps the gradient of a float64 root finite at zero
# Expanding |x - w|^2 into float32 products loses 1e-7 |x - centre|^2. That is 0.1% of a typical square
# when the map spreads this many times as far as a row lies from its unit.
RESOLVED = 100
FLOAT32_LENGTHS = (1e-12, 1e12)  # whose squares are well inside float32's range


def distances(x: Tensor, weights: Tensor, metric: str = "euclidean") -> Tensor:
    """From (..., rows, features) to (..., units, features), in float64.

    A row with nothing to measure, all NaN or under the cosine all zero, is NaN from every unit.
    """
    if metric == "euclidean":
        found = squared_distances(x, weights).sqrt()
        return found.where(measurable(x, metric)[..., None], torch.nan)
    x, weights = x.double(), weights.double()
    seen = ~x.isnan()
    x = x.where(seen, 0)
    row_squares = x.square().sum(-1, keepdim=True)
    unit_squares = seen.double() @ weights.square().mT
    cosines = (x @ weights.mT) * (row_squares * unit_squares).clamp(min=TINY).rsqrt()
    return (1 - cosines).clamp(min=0).where(row_squares > 0, torch.nan)


def squared_distances(x: Tensor, weights: Tensor) -> Tensor:
    """|x|^2 - 2 x.w + |w|^2 over the cells that each row has, as one product in float64."""
    x, weights = x.double(), weights.double()
    centre = weights.detach().mean(-2, keepdim=True)  # about the units' own centre the terms cancel least
    x, weights = x - centre, weights - centre
    seen = ~x.isnan()
    x = x.where(seen, 0)
    rows = torch.cat([x.square().sum(-1, keepdim=True), x, seen.double()], dim=-1)
    units = torch.cat([torch.ones_like(weights[..., :1]), -2 * weights, weights.square()], dim=-1)
    return (rows @ units.mT).clamp(min=TINY)


def quick_distances(x: Tensor, weights: Tensor, metric: str = "euclidean") -> Tensor:
    """`distances` from one product in the rows' own precision. Every row must be whole and measurable."""
    if metric == "cosine":
        rows = pad(directions(x), (0, 1), value=1)
        units = pad(-directions(weights), (0, 1), value=1)
        return (rows @ units.mT).relu_()
    centre = weights.detach().mean(-2, keepdim=True)
    x, weights = x - centre, weights - centre
    row_squares = x.square().sum(-1, keepdim=True)
    unit_squares = weights.square().sum(-1, keepdim=True)
    rows = torch.cat([x, row_squares, torch.ones_like(row_squares)], dim=-1)
    units = torch.cat([-2 * weights, torch.ones_like(unit_squares), unit_squares], dim=-1)
    squares = rows @ units.mT
    # Below its own rounding a square means nothing. Raising it there, unseen by autograd, spares a pass backward.
    precision = torch.finfo(x.dtype)
    squares.detach().clamp_(min=precision.eps * row_squares.detach() + precision.tiny)
    return squares.sqrt_()


def paired_distances(x: Tensor, y: Tensor, metric: str = "euclidean") -> Tensor:
    """From each row of `x` to the same row of `y`, over the cells that `x` has."""
    lengths = torch.linalg.vector_norm(differences(x, y, metric), dim=-1)
    return lengths.square() / 2 if metric == "cosine" else lengths


def differences(x: Tensor, y: Tensor, metric: str = "euclidean") -> Tensor:
    """x - y, or under the cosine that of their directions. It is zero in the gaps of `x`."""
    gaps = x.isnan()
    if metric == "cosine":
        x = directions(x.masked_fill(gaps, 0))
        y = directions(y.masked_fill(gaps, 0))
    return (x - y).masked_fill_(gaps, 0)


def directions(x: Tensor) -> Tensor:
    """Rows of length 1. A row of zeros stays so."""
    lengths = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return x / lengths.where(lengths > 0, 1)


def as_points(x: Tensor, metric: str) -> Tensor:
    """Rows between which the Euclidean distance is in the same order as the `metric`."""
    return directions(x) if metric == "cosine" else x


def as_lengths(found: Tensor, metric: str) -> Tensor:
    """Distances in the `metric`, as the Euclidean ones between `as_points`."""
    return (2 * found).sqrt() if metric == "cosine" else found


def measurable(x: Tensor, metric: str) -> Tensor:
    """Whether each row has a cell to measure and, under the cosine, a direction."""
    if metric == "cosine":
        return x.nan_to_num(0).any(-1)
    return ~x.isnan().all(-1)


def float32_will_do(weights: Tensor, typical_distance: Tensor, metric: str) -> bool:
    """Whether float32 tells apart the units near a row, for ([maps,] units, features) and a distance for each map.

    It does not when the map spans tight clusters that lie far apart, or when the numbers are huge or tiny.
    Before any distance is known, `typical_distance` is empty.
    """
    points = as_points(weights, metric)
    norms = torch.linalg.vector_norm(points - points.mean(-2, keepdim=True), dim=(-2, -1)).view(-1)
    found = torch.cat([norms, as_lengths(typical_distance, metric).view(-1)]).tolist()  # one wait for a GPU
    n_maps, n_units = len(norms), points.shape[-2]
    spreads = [norm / math.sqrt(n_units) for norm in found[:n_maps]]
    typical = found[n_maps:]
    smallest, largest = FLOAT32_LENGTHS
    in_range = all(smallest < spread < largest for spread in spreads)
    resolved = all(spread < RESOLVED * length for spread, length in zip(spreads, typical, strict=False))
    return in_range and resolved
