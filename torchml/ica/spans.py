"""Stretches of rows, and masks of them."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor


class Span(NamedTuple):
    """The rows from `start` up to `stop`, and why they were left out: one of `REASONS`."""

    start: int
    stop: int
    reason: str


REASONS = ("missing", "excluded", "flat", "wild")


def runs(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The starts and stops of the stretches in which `mask` is true.

    >>> runs(torch.tensor([True, False, True, True]))
    (tensor([0, 2]), tensor([1, 4]))
    """
    edge = mask.new_zeros(1)
    edges = mask.diff(prepend=edge, append=edge).nonzero().flatten()
    return edges[::2], edges[1::2]


def covered(starts: Tensor, stops: Tensor, n_rows: int) -> Tensor:
    """The mask that is true in those stretches, which must not overlap."""
    if not len(starts):
        return torch.zeros(n_rows, dtype=torch.bool)
    changes = torch.zeros(n_rows + 1, dtype=torch.int8)
    changes.index_add_(0, starts.clamp(max=n_rows), changes.new_ones(len(starts)))
    changes.index_add_(0, stops.clamp(max=n_rows), changes.new_ones(len(stops)), alpha=-1)
    return changes[:-1].cumsum(0, dtype=torch.int8) > 0


def outside(spans: Iterable[Span], n_rows: int) -> Tensor:
    """The mask that is false in the spans."""
    bounds = torch.tensor([[span.start, span.stop] for span in spans], dtype=torch.long).view(-1, 2)
    return ~covered(bounds[:, 0], bounds[:, 1], n_rows)
