"""How well a map keeps to its lattice."""

import torch
from torch import Tensor

from torchml.som.batch import sum_rows
from torchml.som.distances import paired_distances
from torchml.som.lattice import Lattice


def topographic_error(lattice: Lattice, nearest: Tensor) -> float:
    """The share of rows whose nearest units, (..., 2), do not touch. Rows without any are left out."""
    nearest = nearest.cpu().flatten(0, -2)
    nearest = nearest[nearest[:, 0] >= 0]
    apart = ~lattice.touch(nearest[:, 0], nearest[:, -1])
    return apart.double().mean().item()


def u_matrix(lattice: Lattice, weights: Tensor, metric: str) -> Tensor:
    """Each unit's mean distance to its neighbours, as (rows, columns) (Ultsch and Siemon 1990)."""
    units, neighbours = lattice.links.to(weights.device)
    lengths = paired_distances(weights[units], weights[neighbours], metric)
    counted = torch.column_stack([lengths, torch.ones_like(lengths)])
    totals, counts = sum_rows(counted, units[None], len(weights))[0].T
    return (totals / counts.clamp(min=1)).view(lattice.shape)
