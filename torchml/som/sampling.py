"""Which rows a map learns from, and which units stand for a large map."""

import math

import numpy as np
import torch
from torch import Tensor

from torchml.data import Data
from torchml.rows import moved

WILD_GAP = 10  # how many times as far from the median a wild row is as every ordinary one
MOST_WILD = 1 / 20  # of the rows of a small table
ROWS_FOR_MEDIAN = 200  # it only has to lie among the ordinary rows
TOPK_PIECE = 2**21  # values, for which finding the largest takes 32 MB


def rows_that_count(data: Data, standardize: bool) -> Tensor | None:
    """The positions of the rows that have weight and are not wild. None is all.

    A wild row, such as one of 9999s, would take a unit for itself, and then seem the most ordinary of all.
    """
    positions = None
    if data.weights is not None and not data.weights.all():
        positions = data.weights.nonzero()[:, 0]
        data = data.select(positions)
    if data.rows[:0].ndim > 2 or _most_wild(len(data)) == 0:  # maps with their own data would not agree on the rows
        return positions
    radii = _radii(data, standardize)
    limit = wild_limit(radii, data.weights).item()
    if math.isinf(limit):
        return positions
    ordinary = (radii <= limit).cpu().nonzero()[:, 0]
    return ordinary if positions is None else positions[ordinary]


def wild_limit(radii: Tensor, weights: Tensor | None = None) -> Tensor:
    """The largest of the `radii` below a wide gap, if only a few lie beyond it. Otherwise infinity.

    A row that has the weight of many counts as many.

    >>> wild_limit(torch.tensor([1.0, 2.0, 3.0] * 20 + [50.0]))
    tensor(3.)
    """
    most = _most_wild(len(radii))
    largest, positions = _largest(radii, most + 1)
    above, below = largest[:-1], largest[1:]
    is_gap = (above > WILD_GAP * below) & (below > 0)
    if weights is not None:
        as_rows = moved(weights / weights.mean(), radii.device)
        is_gap &= as_rows[positions[:-1]].cumsum(0) <= most
    return torch.cat([below.where(is_gap, torch.inf), radii.new_full((1,), torch.inf)]).min()


def _largest(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`values.topk(k)`, by pieces: on the CPU it takes 16 bytes for each value that it is given."""
    if len(values) <= TOPK_PIECE:
        return values.topk(k)
    starts = range(0, len(values), TOPK_PIECE)
    pieces = values.split(TOPK_PIECE)
    candidates = [start + piece.topk(min(k, len(piece))).indices for start, piece in zip(starts, pieces, strict=True)]
    positions = torch.cat(candidates)
    largest, chosen = values[positions].topk(k)
    return largest, positions[chosen]


def _most_wild(n_rows: int) -> int:
    """More are a group. A default map has 5 sqrt(rows) units, so these would earn two or three of them."""
    return int(min(math.sqrt(n_rows) / 2, MOST_WILD * n_rows))


def _radii(data: Data, standardize: bool) -> Tensor:
    """Each row's distance from the median, by measures that a few wild rows cannot move."""
    rows = typical_rows(data.annotated(None, None), ROWS_FOR_MEDIAN)
    median = rows.nanquantile(0.5, dim=0, interpolation="lower")
    if standardize:  # a column that is mostly one value has no width, and is not judged
        width = (rows - median).abs().nanquantile(1 - 2 * MOST_WILD, dim=0)
        width = width.where(width > 0, torch.inf)

    def radius(x: Tensor) -> Tensor:
        offsets = (x - median).div_(width) if standardize else x - median
        return torch.linalg.vector_norm(offsets.nan_to_num_(0) if data.gaps else offsets, dim=-1)

    radii = rows.new_zeros(len(data))
    for block in data.slices():
        radii[block] = radius(data[block])
    (radii,) = data.processes.total(radii)
    return radii


def draw(data: Data, size: int, *key: int) -> Tensor:
    """Ascending positions, spread over all the rows. Each has its weight's chance, and may then come several times."""
    offsets = np.random.default_rng([data.seed % 2**64, *key]).random(size)  # a fifth of the cost of torch's
    if data.weights is not None:
        return _by_weight(data.weights, torch.from_numpy(offsets))
    marks = (np.arange(size) + offsets) * (len(data) / size)
    return torch.from_numpy(marks.astype(np.int64).clip(max=len(data) - 1))


def typical_rows(data: Data, size: int, *key: int) -> Tensor:
    """About `size` rows that stand for all, with no weights of their own."""
    if data.weights is None and len(data) <= size:
        return data[:]
    return data[draw(data, size, *key)]


def representative_units(shares: Tensor, most: int) -> Tensor:
    """The units that have rows or, if they are more than `most`, an even choice among them by their shares."""
    units = shares.nonzero()[:, 0]
    if len(units) <= most:
        return units
    return _by_weight(shares, shares.new_full((most,), 0.5)).unique()


def _by_weight(weights: Tensor, offsets: Tensor) -> Tensor:
    """Lay the weights end to end, cut them into equal stretches, and take what lies at an offset, 0 to 1, in each."""
    ends = weights.double().cumsum(0)
    marks = (torch.arange(len(offsets), device=ends.device) + offsets.double()) * (ends[-1] / len(offsets))
    return torch.searchsorted(ends, marks).clamp_(max=len(weights) - 1)
