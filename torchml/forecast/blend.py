"""The members that every forecast is a mix of, and the signs of how far it may be off."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml.forecast.history import History, as_runs, shortest
from torchml.forecast.mixing import MEMBERS
from torchml.forecast.shared import Description, Shared, scale_of, steps_measured
from torchml.forecast.smoothing import MEMORY, Smoothed, Smoothers
from torchml.learned import Learned, empty

CYCLES_READ = 4  # of the longest period, and twice as many of the shortest
LATEST = 4  # steps whose surprise widens an interval
LONE_SPREAD = 0.5  # of a series' only value, which shows no spread of its own
FLAT = 1000.0  # scales: a forecast that moves this far follows a flat stretch
LEAST_SIGN = 0.05  # a still spell does not promise that nothing will happen
EXPECTED_POWERS = (1.0, 0.8, 0.2)  # of the signs
TOLERANCE = 0.3  # scales, below which an error counts as a square
INTERMITTENT_TOLERANCE = 10.0  # for a series of mostly zeros, whose median says nothing of its mean


class Readings(NamedTuple):
    """What the members make of histories. All tensors have a row for each."""

    smoothed: Smoothed
    scale: Tensor
    surprise: Tensor
    tolerance: Tensor
    description: Description | None

    @property
    def signs(self) -> Tensor:
        """(signs, rows, horizon): the smoothers' own spread, the cycles' factor, and the latest surprise."""
        spread = self.smoothed.deviation / self.scale
        signs = torch.broadcast_tensors(spread, self.smoothed.factors, self.surprise)
        return torch.stack(signs).clamp(min=LEAST_SIGN)


class Blend(Learned):
    """The two smoothers and the shared model, which work on series of any scale, and the shares of all members."""

    def __init__(self, periods: Sequence[float], horizon: int, shared: dict[str, Any] | None) -> None:
        super().__init__()
        self.periods = periods
        self.smoothers = Smoothers(periods, horizon)
        self.shared = None if shared is None else Shared(periods, **shared)
        self.shares = empty()  # (with the dedicated models and without, MEMBERS, columns or 1)
        self.signed = empty(torch.bool)  # (columns or 1,): whether such series go below 0

    @property
    def layout(self) -> dict[str, Any]:
        """The arguments that build its empty twin."""
        if self.shared is None:
            return {"shared": None}
        return {"shared": {name: getattr(self.shared, name) for name in ("window", "sizes", "leak", "blend")}}

    @property
    def span(self) -> int:
        """The steps that the members read."""
        cycles = max(CYCLES_READ * max(self.periods, default=0), 2 * CYCLES_READ * shortest(self.periods))
        window = 0 if self.shared is None else self.shared.window
        return max(round(cycles), MEMORY + 1, steps_measured(self.periods), window)

    def read(self, history: History) -> Readings:
        history = history.last(min(self.span, history.values.shape[1]))
        smoothed, scale = self.smoothers(history), scale_of(history, self.periods)
        guess = _guessed_spread(history, smoothed.damped, scale)
        smoothed = smoothed._replace(deviation=smoothed.deviation + guess)
        scale = scale + guess.mean(1, keepdim=True)
        period = shortest(self.periods)
        changes = history.last(steps_measured(self.periods)).differences(period)
        changes = changes.minus(changes.mean())
        surprise = (changes.last(LATEST).size() + scale / 10) / (changes.size() + scale / 10)
        tolerance = TOLERANCE + INTERMITTENT_TOLERANCE * history.share_of_zeros().square()
        description = None if self.shared is None else self.shared.describe(history, smoothed, scale)
        return Readings(smoothed, scale, surprise, tolerance, description)

    def forecasts(self, readings: Readings, n_columns: int, maps: bool = True) -> dict[str, Tensor]:
        """Each member's (runs, horizon, columns)."""
        forecasts = {"damped": readings.smoothed.damped, "theta": readings.smoothed.theta}
        if self.shared is not None and readings.description is not None:
            forecasts["shared"] = readings.smoothed.damped + readings.scale * self.shared(readings.description, maps)
        return {name: as_runs(rows, n_columns) for name, rows in forecasts.items()}

    def forward(self, forecasts: dict[str, Tensor], is_familiar: Tensor | None = None) -> Tensor:
        """The mix. `is_familiar`, of (runs, 1, columns), is where the dedicated models may be asked."""
        terms = []
        for name, (share, share_without) in zip(MEMBERS, self.shares.transpose(0, 1), strict=True):
            if name in forecasts:
                weight = share if is_familiar is None else torch.where(is_familiar, share, share_without)
                terms.append(weight * (forecasts[name] - forecasts["damped"]))  # so that a large level loses no digits
        return forecasts["damped"] + torch.stack(terms).sum(0)


def _guessed_spread(history: History, forecast: Tensor, scale: Tensor) -> Tensor:
    """(rows, horizon): a spread for a history that shows none, and 0 for any other.

    A product that is out of season or discontinued has been 0 for months, and yet last year's cycle moves its
    forecast. Then the whole of that move is in doubt.
    """
    moves = (forecast - history.values[:, -1:]).abs()
    is_flat = moves.mean(1, keepdim=True) > FLAT * scale
    return torch.where(history.lengths == 1, LONE_SPREAD * history.size(), moves.where(is_flat, 0))
