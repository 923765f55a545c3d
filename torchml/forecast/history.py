"""Series of any lengths as the rows of one tensor, with their latest values in the last column."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.data import block_values

TINY = 1e-30  # keeps a division finite in float32, and is below the scale of any data


class History(NamedTuple):
    """Tensors of (rows, steps). Where a series has not begun, `seen` is False and `values` is merely finite."""

    values: Tensor
    seen: Tensor

    @property
    def lengths(self) -> Tensor:
        return self.seen.sum(1, keepdim=True)

    def last(self, n_steps: int) -> "History":
        """Exactly `n_steps` columns."""
        missing = max(n_steps - self.values.shape[1], 0)
        values = torch.cat([self.values[:, :1].expand(-1, missing), self.values[:, -n_steps:]], 1)
        return History(values, pad(self.seen[:, -n_steps:], (missing, 0)))

    def until(self, rows: Tensor, origins: Tensor, n_steps: int) -> "History":
        """The `n_steps` that end at each of `origins`, in its one of `rows`."""
        steps = origins[:, None] + torch.arange(1 - n_steps, 1, device=origins.device)
        places = rows[:, None] * self.values.shape[1] + steps.clamp(min=0)
        return History(self.values.take(places), self.seen.take(places) & (steps >= 0))

    def differences(self, lag: int) -> "History":
        """x(t) - x(t - lag)."""
        return History(self.values[:, lag:] - self.values[:, :-lag], self.seen[:, :-lag])

    def minus(self, level: Tensor) -> "History":
        return History(self.values - level, self.seen)

    def mean(self) -> Tensor:
        return mean_where(self.values, self.seen)

    def size(self) -> Tensor:
        """The mean absolute value."""
        return mean_where(self.values.abs(), self.seen)

    def share_of_zeros(self) -> Tensor:
        return mean_where((self.values == 0).to(self.values.dtype), self.seen)

    def lowest(self) -> Tensor:
        return self.values.where(self.seen, self.values[:, -1:]).amin(1, keepdim=True)

    def highest(self) -> Tensor:
        return self.values.where(self.seen, self.values[:, -1:]).amax(1, keepdim=True)


def mean_where(values: Tensor, chosen: Tensor, dim: int = -1) -> Tensor:
    """The mean of the `chosen` values, or 0 if there are none. It keeps `dim`."""
    return values.where(chosen, 0).sum(dim, keepdim=True) / chosen.sum(dim, keepdim=True).clamp(min=1)


def delayed(values: Tensor, lag: int, fill: float = 0) -> Tensor:
    """The value `lag` steps earlier along the last dimension, or later if `lag` is negative."""
    n_steps = values.shape[-1]
    lag = max(min(lag, n_steps), -n_steps)
    if lag >= 0:
        return pad(values[..., : n_steps - lag], (lag, 0), value=fill)
    return pad(values[..., -lag:], (0, -lag), value=fill)


def in_cycles(values: Tensor, period: int) -> Tensor:
    """(rows, steps) as (rows, cycles, period), with zeros before the first step."""
    return pad(values, (-values.shape[1] % period, 0)).unflatten(1, (-1, period))


def aligned_at_end(steps: Tensor, ends: Tensor, lengths: Tensor, n_steps: int) -> Tensor:
    """Runs that lie end to end in (steps, columns), as (runs, n_steps, columns) with NaN before each begins."""
    back = torch.arange(n_steps, 0, -1, device=steps.device)
    ends, lengths = ends.to(steps.device)[:, None], lengths.to(steps.device)[:, None]
    values = steps[(ends - back).clamp(min=0)]
    return values.where((back <= lengths)[..., None], torch.nan)


def held_over_gaps(inputs: Tensor) -> Tensor:
    """(runs, steps, inputs) with each NaN replaced by the last value before it, or else by the first after it."""
    known = ~inputs.isnan()
    steps = torch.arange(inputs.shape[1], device=inputs.device)[:, None]
    first = (known.cumsum(1) == 0).sum(1, keepdim=True).clamp(max=inputs.shape[1] - 1)
    return inputs.gather(1, steps.where(known, first).cummax(1).values).nan_to_num(0)


def rows_in_block(n_steps: int, device: torch.device) -> int:
    """A quarter of the usual block, since the smoothers hold many values for each step that they read."""
    return max(block_values(device) // (4 * n_steps), 1)


def as_rows(values: Tensor) -> Tensor:
    """(..., runs, steps, columns) to (..., runs x columns, steps)."""
    return values.mT.flatten(-3, -2)


def as_runs(rows: Tensor, n_columns: int) -> Tensor:
    """(..., runs x columns, steps) to (..., runs, steps, columns)."""
    return rows.unflatten(-2, (-1, n_columns)).mT


def nested(periods: Sequence[float]) -> list[int]:
    """The shortest period in whole steps, and those that are multiples of it: a day and a week, but no year."""
    return [round(period) for period in periods if period % periods[0] == 0]


def shortest(periods: Sequence[float]) -> int:
    """The shortest period in whole steps, or 1 if there is no cycle."""
    return round(periods[0]) if periods else 1
