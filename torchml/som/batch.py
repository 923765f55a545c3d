"""Kohonen's batch rule, for any number of equally large maps at once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.som.lattice import Lattice
from torchml.som.search import Search, lift

ROWS_PER_NEIGHBOURHOOD = 35
# With more features than this, the noise in a mean seldom changes which units are near, so fewer rows do.
WIDE, WIDE_ROWS_PER_NEIGHBOURHOOD = 64, 15


class Kernel(NamedTuple):
    """One map's neighbourhood function h in one epoch."""

    lattice: Lattice
    neighbourhood: str
    radius: float

    @property
    def sigma(self) -> float:
        return self.radius if self.neighbourhood == "gaussian" else max(self.radius / 2, 0.5)

    def enough_units(self) -> Tensor | None:
        """Smoothing blurs where a row landed by sigma, so units that far apart can stand for all. None is all."""
        if self.sigma < 2:
            return None
        rows, columns = (torch.linspace(0, n - 1, math.ceil((n - 1) / self.sigma) + 1) for n in self.lattice.shape)
        return (rows.round()[:, None] * self.lattice.shape[1] + columns.round()).flatten().long()

    def enough_rows(self, n_features: int) -> int:
        """A unit is a mean over about radius^2 units' rows, so a wide neighbourhood needs few rows for each."""
        covered = self.sigma**2 if min(self.lattice.shape) > 1 else min(self.sigma**2, self.sigma / 2)
        each = ROWS_PER_NEIGHBOURHOOD if n_features <= WIDE else WIDE_ROWS_PER_NEIGHBOURHOOD
        return max(int(each * len(self.lattice) / covered), 1000)


class Totals(NamedTuple):
    """For each map and unit, the weighted sum about `centre` of the rows that it won, then their count."""

    sums: Tensor  # (maps, units, features + 1), or with gaps a count for each feature
    centre: Tensor
    error: Tensor  # the mean distance from a row to its winner, for each map

    @property
    def hits(self) -> Tensor:
        return self.sums[..., self.centre.shape[-1] :].mean(-1)

    @property
    def shares(self) -> Tensor:
        hits = self.hits
        return hits / hits.sum(1, keepdim=True).clamp(min=1e-300)

    def smoothed(self, kernels: Sequence[Kernel]) -> tuple[Tensor, Tensor]:
        """sum_n h(i, winner_n) (x_n - centre) and sum_n h(i, winner_n), for each unit i."""
        alike = defaultdict(list)
        for number, kernel in enumerate(kernels):
            alike[kernel.lattice, kernel.neighbourhood].append(number)
        sums = torch.empty_like(self.sums)
        for (lattice, neighbourhood), numbers in alike.items():
            radii = torch.tensor([kernels[number].radius for number in numbers], dtype=torch.float64)
            chosen = slice(None) if len(alike) == 1 else numbers
            sums[chosen] = lattice.smooth(self.sums[chosen], radii, neighbourhood)
        n_features = self.centre.shape[-1]
        return sums[..., :n_features], sums[..., n_features:]


def batch_update(weights: Tensor, totals: Totals, kernels: Sequence[Kernel]) -> Tensor:
    """w_i = sum_n h(i, winner_n) x_n / sum_n h(i, winner_n). A unit that no row reaches stays put."""
    pull, mass = totals.smoothed(kernels)
    moves = mass > 0
    if kernels[0].lattice.shape != (1, 1) and any(kernel.neighbourhood == "bubble" for kernel in kernels):
        # If every bubble held every row, all units would become the mean, and never part again.
        everything = totals.sums[..., -mass.shape[-1] :].sum(1, keepdim=True)
        moves &= (mass < (1 - 1e-9) * everything).any((1, 2), keepdim=True)
    return torch.where(moves, (pull / mass).add_(totals.centre).to(weights), weights)


def sum_by_winner(weights: Tensor, metric: str, data: Data, targets: Data | None = None) -> Totals:
    """One pass. Rows are (features,), or (maps, features) if each map has its own.

    The winners are chosen by `data`. What they add up is `targets`, if that is given.
    """
    n_maps, n_units, n_features = weights.shape
    search = Search(weights, metric, data.gaps, shared=data[:1].ndim == 2)
    sums = weights.new_zeros(n_maps, n_units, 2 * n_features if data.gaps else n_features + 1, dtype=torch.float64)
    errors = sums.new_zeros(2, n_maps)
    centre = torch.zeros_like(search.centre) if metric == "cosine" else search.centre
    for block in data.slices(at_least=max(n_units, 4096)):
        x = data[block].movedim(0, -2)
        rows = search.lift(x)
        winners, distances = search.find(x, rows, exact=False)
        if targets is not None or metric == "cosine":
            rows = lift(x if targets is None else targets[block].movedim(0, -2), centre, data.gaps)
        share = (winners[..., 0] >= 0).to(rows)
        if data.weights is not None:
            share *= data.weights[block].to(rows)
        if data.weights is not None or metric == "cosine":  # an empty row is already all zeros
            rows = rows * share[..., None]
        sums += _sum_rows(rows, winners[..., 0].clamp(min=0), n_units)
        errors += torch.stack([(distances * share).nansum(1), share.sum(1)])
    sums, errors = data.processes.total(sums, errors)
    return Totals(sums, centre, errors[0] / errors[1].clamp(min=1e-300))


def _sum_rows(rows: Tensor, winners: Tensor, n_units: int) -> Tensor:
    n_maps, n_channels = len(winners), rows.shape[-1]
    if n_channels <= 32:  # column by column is the faster way for narrow rows
        places, columns = torch.broadcast_tensors(winners[:, None], rows.mT.contiguous())
        return rows.new_zeros(n_maps, n_channels, n_units).scatter_add_(2, places, columns).mT
    sums = rows.new_zeros(n_maps, n_units, n_channels)
    for own_sums, own_winners, own_rows in zip(sums, winners, rows.expand(n_maps, -1, -1), strict=True):
        own_sums.index_add_(0, own_winners, own_rows)
    return sums
