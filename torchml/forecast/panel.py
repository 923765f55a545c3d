"""The series that a forecaster learns from, and the origins at which they are cut into past and future."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.blend import Blend, Readings
from torchml.forecast.history import History, aligned_at_end, as_rows, held_over_gaps, rows_in_block

MOST_SERIES = 10_000  # about two windows are learned from each, so more would add nothing
MOST_VALUES = 2**22
FEWEST_STEPS = 2000  # that are kept of a long series, however many there are
# An early cut leaves short histories, which overstates the errors. A late one meets too few of a year's surprises.
SMALL_SHARE, LARGE_SHARE = 0.15, 0.2  # of a run that are held out
LONG_RUN = 500  # steps, from which a run can spare the large share
FEWEST_BEFORE_CUT = 4  # steps
OVERLAP = 0.75  # forecasts of h steps from neighbouring origins share their errors, and h^0.75 of them count as one


class Origins(NamedTuple):
    """An origin is the last step that a forecast may see."""

    rows: Tensor
    steps: Tensor

    @classmethod
    def where(cls, allowed: Tensor) -> "Origins":
        """Those of (rows, steps) that have a next step."""
        return cls(*allowed[:, :-1].nonzero().unbind(1))

    def some(self, limit: int, generator: torch.Generator) -> "Origins":
        """One at random from each of `limit` equal stretches: an even stride would meet a cycle at a few phases."""
        if len(self.rows) <= limit:
            return self
        offsets = torch.rand(limit, generator=generator, dtype=torch.float64)
        chosen = ((torch.arange(limit) + offsets) * len(self.rows) / limit).long().to(self.rows.device)
        return Origins(self.rows[chosen], self.steps[chosen])

    def in_each_column(self, n_columns: int) -> "Origins":
        """From origins in runs to those in their rows."""
        rows = self.rows[:, None] * n_columns + torch.arange(n_columns, device=self.rows.device)
        return Origins(rows.flatten(), self.steps.repeat_interleave(n_columns))


@dataclass(frozen=True)
class Panel:
    """Runs that end at the same step, with NaN before each begins and in its gaps."""

    values: Tensor  # (runs, steps, columns)
    inputs: Tensor  # (runs, steps, known inputs)
    weights: Tensor  # (runs, steps)
    lengths: Tensor

    @property
    def n_columns(self) -> int:
        return self.values.shape[2]

    def observed_weights(self) -> Tensor:
        """(runs x columns, steps), with 0 in the gaps."""
        return as_rows(self.weights[..., None].where(~self.values.isnan(), 0))

    def cuts(self, horizon: int) -> Tensor:
        """Each run's first held-out step. A whole horizon is tested, if that is at most half of the run."""
        share = torch.where(self.lengths < LONG_RUN, SMALL_SHARE, LARGE_SHARE)
        tested = (self.lengths * share).long().clamp(min=horizon).minimum(self.lengths // 2)
        return self.values.shape[1] - tested.minimum(self.lengths - FEWEST_BEFORE_CUT).clamp(min=0)

    def cuts_at(self, position: int) -> Tensor:
        """The same for a cut at one `position` of the runs laid end to end."""
        tested = (self.lengths.cumsum(0) - position).clamp(min=0).minimum(self.lengths)
        return self.values.shape[1] - tested

    def locate(self, positions: Tensor) -> Origins:
        """The runs and steps at `positions` of the runs laid end to end."""
        ends = self.lengths.cumsum(0)
        runs = torch.searchsorted(ends, positions, right=True)
        return Origins(runs, self.values.shape[1] - (ends[runs] - positions))

    def end_to_end(self, rows: Tensor) -> Tensor:
        """(runs x columns, steps) as (steps of all runs, columns)."""
        steps = torch.arange(self.values.shape[1], 0, -1, device=rows.device)
        return rows.unflatten(0, (-1, self.n_columns)).mT[steps <= self.lengths[:, None]]


def gather(data: Data, n_columns: int, every_step: bool) -> Panel:
    """All of `data` if `every_step`. Otherwise each column is a run, and the latest steps of a sample stand for all."""
    steps, lengths = data[:], torch.tensor(data.lengths)
    weights = torch.ones_like(steps[:, :1]) if data.weights is None else data.weights.to(steps)[:, None]
    values = steps[:, :n_columns].where(weights > 0, torch.nan)
    if values.isnan().all():
        raise InputError("the data has no values to learn from: every step is NaN or has a weight of 0")
    runs, n_steps = torch.arange(len(lengths)), int(lengths.max())
    if not every_step:
        most_series = min(MOST_SERIES, MOST_VALUES // min(n_steps, FEWEST_STEPS))
        chosen = torch.randperm(len(runs) * n_columns, generator=data.generator(0))[:most_series].sort().values
        runs, columns = chosen // n_columns, (chosen % n_columns).to(steps.device)
        n_steps = min(int(lengths[runs].max()), MOST_VALUES // len(runs))
    ends, lengths = lengths.cumsum(0)[runs].to(steps.device), lengths[runs].clamp(max=n_steps).to(steps.device)
    if every_step:
        values = aligned_at_end(values, ends, lengths, n_steps)
    else:
        values = aligned_at_end(values.T.reshape(-1, 1), ends + columns * len(steps), lengths, n_steps)
    inputs = aligned_at_end(steps[:, n_columns:], ends, lengths, n_steps)
    weights = aligned_at_end(weights, ends, lengths, n_steps).nan_to_num(0)[..., 0]
    return Panel(values, held_over_gaps(inputs), weights / weights[weights > 0].mean().nan_to_num(1), lengths)


def independent_errors(n_steps: int, n_origins: int, horizon: int) -> float:
    """How many independent errors the forecasts from `n_origins` among `n_steps` held-out steps amount to."""
    return min(n_steps / horizon**OVERLAP, n_origins)


def read_in_blocks(blend: Blend, history: History, origins: Origins, span: int) -> Readings:
    size = rows_in_block(span, history.values.device)
    blocks = zip(origins.rows.split(size), origins.steps.split(size), strict=True)
    return _joined([blend.read(history.until(rows, steps, span)) for rows, steps in blocks])


def _joined(blocks: Sequence[Any]) -> Any:
    """Tensors end to end, field by field."""
    first = blocks[0]
    if isinstance(first, tuple):
        return type(first)(*map(_joined, zip(*blocks, strict=True)))
    return None if first is None else torch.cat(list(blocks))
