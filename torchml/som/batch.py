"""Kohonen's batch rule, for any number of equally large maps at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.rows import moved
from torchml.som.distances import measurable
from torchml.som.lattice import Lattice
from torchml.som.search import Search, lift

NARROW = 32  # columns, up to which the CPU adds up rows faster one column at a time
NEARLY_ALL = 1 - 1e-9  # of a sum, whatever the order of its terms


class Kernel(NamedTuple):
    """One map's neighbourhood function h in one update."""

    lattice: Lattice
    neighbourhood: str
    radius: float


class Totals(NamedTuple):
    """For each map and unit, the weighted sum about `centre` of the rows that it won, then their count."""

    sums: Tensor  # (maps, units, features + 1), or with gaps a count for each feature
    centre: Tensor
    error: Tensor | None = None  # the mean distance from a row to its winner, for each map

    @property
    def hits(self) -> Tensor:
        counts = self.sums[..., self.centre.shape[-1] :]
        return counts.squeeze(-1) if counts.shape[-1] == 1 else counts.mean(-1)

    def smoothed(self, kernels: Sequence[Kernel]) -> tuple[Tensor, Tensor]:
        """sum_n h(i, winner_n) (x_n - centre) and sum_n h(i, winner_n), for each unit i."""
        n_features = self.centre.shape[-1]
        pull, mass = smooth(self.sums, kernels).tensor_split([n_features], dim=-1)
        return pull, mass


def batch_update(weights: Tensor, totals: Totals, kernels: Sequence[Kernel]) -> Tensor:
    """w_i = sum_n h(i, winner_n) x_n / sum_n h(i, winner_n). A unit that no row reaches stays put."""
    pull, mass = totals.smoothed(kernels)
    moves = mass > 0
    if weights.shape[1] > 1 and any(kernel.neighbourhood == "bubble" for kernel in kernels):
        # If every bubble held every row, all units would become the mean, and never part again.
        everything = totals.sums[..., -mass.shape[-1] :].sum(1, keepdim=True)
        moves &= (mass < NEARLY_ALL * everything).any((1, 2), keepdim=True)
    means = torch.addcdiv(totals.centre, pull, mass)
    return torch.where(moves, means.to(weights.dtype), weights)


def running_move(weights: Tensor, totals: Totals, earlier_hits: Tensor, kernels: Sequence[Kernel]) -> Tensor:
    """How the batch rule moves one map's units, if the earlier rows are taken to lie at the weights that they gave."""
    pull, mass = totals.smoothed(kernels)
    inertia = smooth(earlier_hits[None, :, None], kernels)
    move = (pull - mass * (weights - totals.centre)) / (mass + inertia)
    return move[0].nan_to_num(0)


def smooth(values: Tensor, kernels: Sequence[Kernel]) -> Tensor:
    """sum_j h(i, j) values_j for (maps, units, channels), with a kernel for each map or one for all."""
    if len(kernels) == 1:
        return kernels[0].lattice.smooth(values, kernels[0].radius, kernels[0].neighbourhood)
    alike = defaultdict(list)
    for number, kernel in enumerate(kernels):
        alike[kernel.lattice, kernel.neighbourhood].append(number)
    smoothed = torch.empty_like(values)
    for (lattice, neighbourhood), numbers in alike.items():
        radii = torch.tensor([kernels[number].radius for number in numbers], dtype=torch.float64)
        smoothed[numbers] = lattice.smooth(values[numbers], moved(radii, values.device), neighbourhood)
    return smoothed


def sum_by_winner(
    search: Search, data: Data, targets: Data | None = None, measure: bool = False, dtype: torch.dtype | None = None
) -> Totals:
    """One pass. Rows are (features,), or (maps, features) if each map has its own.

    Args:
        search: Chooses the winner of each row of `data`.
        targets: What the winners add up, if not those rows.
        measure: Whether to find the `error` too.
        dtype: In which a block is added up, about the centre. By default it is that of the rows.
    """
    is_cosine = search.metric == "cosine"
    centre = torch.zeros_like(search.centre) if is_cosine else search.centre

    def statistics(x: Tensor, row_weights: Tensor | None, target: Tensor | None) -> tuple[Tensor, ...]:
        x = by_map(x)
        lifted = search.lift(x, dtype)
        winners, scores = search.rough(x, lifted)
        if is_cosine or (search.gaps and measure):
            counts = measurable(x, search.metric).to(x.dtype)
            row_weights = counts if row_weights is None else counts * row_weights

        added = lifted
        if target is not None or is_cosine:
            added = lift(x if target is None else by_map(target), centre, search.gaps, dtype)
        if row_weights is not None:
            added = added * row_weights[..., None].to(added.dtype)
        sums = sum_rows(added, winners[..., 0], search.weights.shape[1])
        if not measure:
            return (sums,)

        errors = search.distances(lifted, scores[..., 0])
        if row_weights is None:
            return sums, errors.sum(-1)
        return sums, (errors * row_weights).nansum(-1), row_weights.sum(-1)

    sums, *measured = data.reduce(statistics, data.weights, targets)
    if not measure:
        return Totals(sums, centre)
    errors, *counts = measured
    return Totals(sums, centre, (errors / counts[0]).nan_to_num(0) if counts else errors / len(data))


def by_map(x: Tensor) -> Tensor:
    """(rows, maps, features) as (maps, rows, features). Rows that all maps share stay as they are."""
    return x.transpose(0, 1) if x.ndim == 3 else x


def sum_rows(rows: Tensor, winners: Tensor, n_units: int) -> Tensor:
    """Add up ([maps,] rows, columns) by their winners, (maps, rows), into (maps, units, columns).

    >>> sum_rows(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([[1, 0, 1]]), 2)
    tensor([[[2.],
             [5.]]])
    """
    n_maps, n_columns = len(winners), rows.shape[-1]
    if rows.is_cpu and n_columns <= NARROW:
        places = winners.unsqueeze(1).expand(-1, n_columns, -1)
        columns = rows.mT.contiguous().expand_as(places)
        return rows.new_zeros(n_maps, n_columns, n_units).scatter_add_(2, places, columns).mT
    sums = rows.new_zeros(n_maps, n_units, n_columns)
    if not rows.is_cpu:  # this sorts the rows, where atomic additions would come in another order each time
        maps = torch.arange(n_maps, device=rows.device)[:, None]
        return sums.index_put_((maps, winners), rows, accumulate=True)
    for own_sums, own_winners, own_rows in zip(sums, winners, rows.expand(n_maps, -1, -1), strict=True):
        own_sums.index_add_(0, own_winners, own_rows)
    return sums


def as_shares(hits: Tensor) -> Tensor:
    """Counts that add up to 1 over the units, unless there are none."""
    return (hits / hits.sum(-1, keepdim=True)).nan_to_num(0)
