"""Telling a picture that is unlike all known ones.

Cosines cannot: whatever lies far from the known pictures still lies in the direction of some. So these are distances
between the vectors as they are before they get unit length.
"""

import torch
from torch import Tensor

from torchml.data import block_values

SPARSE = 0.9  # the quantile of the known pictures' distances to their nearest others that sets the reach
REACH = 2.0  # times that distance
FEW = 10  # pictures; the metric draws neighbours together, and with so few that doubles the distance of a new one
LEAST_REACH = 0.6  # of the usual distance from the centre: in bursts of near copies, neighbours say nothing


def reach(known: Tensor, sample: Tensor) -> Tensor:
    """How far from every one of the `known` vectors a new one may lie. `sample` holds some of them."""
    different = known.unique(dim=0)
    if len(different) < 2:
        return known.new_tensor(torch.inf)
    to_others = distances(sample, different, rank=2)  # the nearest is the picture itself
    by_neighbours = REACH * (1 + FEW / len(different)) * to_others.quantile(SPARSE)
    return by_neighbours.maximum(LEAST_REACH * sample.norm(dim=1).quantile(0.5))


def distances(vectors: Tensor, known: Tensor, rank: int = 1) -> Tensor:
    """From each vector to the nearest of the `known`, or to the one of that `rank`."""
    blocks = in_blocks(vectors, known)
    return torch.cat([torch.cdist(block, known).topk(rank, largest=False).values[:, -1] for block in blocks])


def in_blocks(vectors: Tensor, known: Tensor) -> tuple[Tensor, ...]:
    """Few enough vectors at a time to compare each with all the `known`."""
    return vectors.to(known).split(max(8 * block_values(known.device) // len(known), 1))
