"""The forecaster: recurrent maps of local linear models, chosen by validation."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor, nn

from torchml.checks import count, one_of, positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.cycles import find_periods
from torchml.forecast.designs import Choices
from torchml.forecast.ensemble import Ensemble
from torchml.forecast.intervals import Intervals
from torchml.forecast.local import Design
from torchml.forecast.scaling import Scaling
from torchml.forecast.search import Search
from torchml.forecast.windows import Windows, length_needed
from torchml.learned import decode, empty, encode
from torchml.learner import Figure, Learner, State, Steps, View
from torchml.limits import require_memory

PLENTY = 20_000  # steps, with which feeding forecasts back adds little unless the series is nearly deterministic


class Forecaster(Learner):
    """Windows of the series, a recurrent SOM of them, and a linear model for each unit (Koskela et al. 1998).

    A setting may be one value or a sequence to choose from. `None` leaves it to validation in time order.
    `fit` takes (steps,) or (steps, series), or a list of such runs. A step whose weight is 0, such as a
    filled gap, is read as history but not learned from.

    Args:
        horizon: How many steps to forecast.
        window: p, the values that a map and its models see.
        step: s, the time between the windows that a map remembers.
        units: The size of a map.
        leak: a. At 1 a map remembers nothing.
        ridge: How hard each unit's model is drawn toward the global one.
        blend: Weigh all units by their nearness, in place of asking the winner alone.
        n_maps: The most maps that are averaged. 0 leaves the autoregression alone.
        autoregression: Build on a global linear model that deals with trend and cycles.
        periods: The cycles' lengths in steps, such as (24, 168). By default they are found in the first series.
        strategy: "direct" forecasts all steps at once, "recursive" one after another, and "auto" weighs both.

    >>> import torchml
    >>> series = torch.arange(40.0)
    >>> torchml.fit(Forecaster(horizon=3), series).forecast(series).round()
    tensor([40., 41., 42.])
    """

    takes_weights = True
    splits = False
    warm_starts = False

    def __init__(
        self,
        horizon: int = 1,
        window: int | Sequence[int] | None = None,
        step: int | Sequence[int] | None = None,
        units: int | Sequence[int] | None = None,
        leak: float | Sequence[float] | None = None,
        ridge: float | Sequence[float] | None = None,
        blend: bool = True,
        n_maps: int = 8,
        autoregression: bool = True,
        periods: int | Sequence[int] | None = None,
        strategy: str = "auto",
    ) -> None:
        super().__init__()
        self.horizon = count("horizon", 0 if horizon is None else horizon)
        self.window, self.step = _each(count, "window", window), _each(count, "step", step)
        self.units, self.leak = _each(count, "units", units), _each(positive, "leak", leak, 1)
        self.ridge, self.periods = _each(positive, "ridge", ridge), _each(count, "periods", periods, 2)
        self.blend, self.autoregression = blend, autoregression
        self.n_maps = count("n_maps", n_maps, at_least=0 if autoregression else 1)
        self.strategy = one_of("strategy", strategy, ("auto", "direct", "recursive"))
        self.plan = empty(torch.uint8)
        self.shares = empty()  # of the parts, for each series
        self.scaling, self.intervals = Scaling(), Intervals()
        self._follow(None)

    @classmethod
    def paper(cls, horizon: int = 1, **settings: Any) -> Self:
        """The 1998 recipe: one small map, the winner alone, least squares, one step after another."""
        recipe = {"window": (3, 5, 7, 9, 13), "step": (1, 3, 5), "units": (5, 9, 13), "leak": (1, 0.8, 0.6, 0.4)}
        plain = {"ridge": 1e-9, "blend": False, "n_maps": 1, "autoregression": False, "strategy": "recursive"}
        arguments: dict[str, Any] = {**recipe, **plain, **settings}
        return cls(horizon, **arguments)

    @property
    def n_features(self) -> int:
        return self.shares.shape[-1]

    def consistent(self) -> bool:
        return self.intervals.quantiles.shape[1:] == (self.horizon, self.n_features)

    def steps(self, data: Data, state: State) -> Steps:
        """It keeps no state, so a restart does the whole search again."""
        if max(data.lengths) < (needed := length_needed(self.horizon)):
            raise InputError(
                f"a horizon of {self.horizon} needs a series of at least {needed} steps, and this one has "
                f"{max(data.lengths)}: give more data or a shorter horizon"
            )
        what = f"forecasting {self.horizon:,} steps of {data.n_features:,} series"
        n_values = self.horizon * (8 * self.horizon + data.n_features * min(len(data), 12_000) * 12)
        require_memory(8 * n_values, what, "give a shorter horizon, fewer series or coarser steps")
        series = data[:].double()
        scaling, intervals = Scaling().to(self.shares), Intervals().to(series)
        scaling.measure(series)
        windows = Windows(scaling(series), data, self.horizon)
        longest = windows.values[:, 0].split(data.lengths)[data.lengths.index(max(data.lengths))]
        periods = find_periods(longest, windows.longest) if self.periods is None else sorted(self.periods)
        periods = [period for period in periods if period <= windows.longest]
        choices = Choices(
            self.window, self.step, self.units, self.leak, self.ridge, self.blend, self.n_maps, self.autoregression
        )

        parts, errors = [], []
        for reach in self._reaches(windows):
            search = Search(windows, periods, reach, choices)
            yield from search.steps()
            part, part_errors = search.conclude(self.horizon)
            parts.append(part)
            errors.append(part_errors)
            if len(data) > PLENTY and all(trial.loss > 0.5 for trial in search.trials):
                break
        # Two strategies that err alike share alike: choosing between them would only follow luck.
        shares = (-3 * (torch.stack(errors).square().mean((1, 2)) + 1e-300).log()).softmax(0)
        shares = (shares * (shares > 0.02)) / (shares * (shares > 0.02)).sum(0)
        held_out = torch.einsum("pnhd,pd->nhd", torch.stack(errors), shares)
        intervals.calibrate(windows, held_out, periods[0] if periods else 1)

        parts = [part for part, share in zip(parts, shares, strict=True) if share.any()]
        span = max(len(intervals.recent) + 1, *(part.span for part in parts))
        plan = {"span": span, "cycles": periods, "parts": [part.designs for part in parts]}
        self.keep(plan=encode(plan), shares=shares[shares.any(1)])
        self._follow(plan)
        self.parts, self.scaling, self.intervals = nn.ModuleList(parts), scaling, intervals
        self.to(self.shares)
        yield {"held_out_error": held_out.square().mean().item()}

    def _reaches(self, windows: Windows) -> list[int]:
        enough = windows.cuts[0] >= 3 * self.horizon + 10
        reaches = {"direct": [self.horizon], "recursive": [1], "auto": [self.horizon] * enough + [1]}
        return list(dict.fromkeys(reaches[self.strategy]))

    def forward(self, history: Tensor, maps: bool = True) -> Tensor:
        """From (..., steps, series) to (..., horizon, series). Without `maps`, the autoregression's forecast."""
        return self.scaling.inverse(self._scaled_forecast(self._recent(history), maps))

    def bounds(self, history: Tensor, coverage: float = 0.9) -> tuple[Tensor, Tensor, Tensor]:
        """The forecast from (..., steps, series), and the lower and upper ends of its interval."""
        recent = self._recent(history)
        forecast = self._scaled_forecast(recent)
        width = self.intervals(recent, positive("coverage", coverage, at_most=1))
        middle, lower, upper = self.scaling.inverse(torch.stack([forecast, forecast - width, forecast + width]))
        return middle, lower, upper

    @torch.no_grad()
    def forecast(self, history: Any) -> Tensor:
        """The next `horizon` values: (horizon,) after (steps,), else (horizon, series). A list gives one each."""
        recent, shaped = self._histories(history)
        return shaped(self(recent))

    @torch.no_grad()
    def interval(self, history: Any, coverage: float = 0.9) -> tuple[Tensor, Tensor]:
        """The lower and upper ends, shaped as `forecast`, that hold this share of the true values."""
        recent, shaped = self._histories(history)
        _, lower, upper = self.bounds(recent, coverage)
        return shaped(lower), shaped(upper)

    def views(self, data: Data) -> dict[str, View]:
        if data.lengths[-1] < self.span:
            return {}
        history = data[len(data) - data.lengths[-1] :][-max(self.span, 6 * self.horizon, 100) :]
        first_series = [each[:, 0] for each in (history, *self.bounds(history))]
        arguments = dict(zip(("history", "forecast", "lower", "upper"), first_series, strict=True))
        return {"forecast": Figure("forecast.outlook", arguments), "maps": "\n".join(map(str, self.designs))}

    @property
    def designs(self) -> list[Design]:
        """The settings of the maps that were chosen."""
        return [design for part in self.parts for design in part.designs]  # type: ignore[union-attr]

    def _recent(self, history: Tensor) -> Tensor:
        self.check(history)
        self._check_length(history.shape[-2] if history.ndim > 1 else 0)
        return self.scaling(history[..., -self.span :, :].to(self.shares.dtype))

    def _check_length(self, n_steps: int) -> None:
        if n_steps < self.span:
            raise InputError(f"the model reads the last {self.span} steps, and the history has {n_steps}: give more")

    def _scaled_forecast(self, recent: Tensor, maps: bool = True) -> Tensor:
        return (torch.stack([part(recent, self.horizon, maps) for part in self.parts], -2) * self.shares).sum(-2)

    def _histories(self, history: Any) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The latest steps of each sequence, and what gives a result the shape and device of `history`."""
        self.check()
        data = self.read(list(history) if getattr(history, "ndim", 0) == 3 else history)
        self._check_length(min(data.lengths))
        ends = torch.tensor(data.lengths).cumsum(0).tolist()
        recent = torch.stack([data[end - self.span : end] for end in ends]).to(self.shares.device)
        first = history[0] if isinstance(history, list | tuple) else history
        several = (
            len(ends) > 1
            or getattr(history, "ndim", 0) == 3
            or (first is not history and hasattr(first, "shape") and first.shape != ())
        )
        flat = isinstance(first, Real) or getattr(first, "ndim", 2) < 2

        def shaped(result: Tensor) -> Tensor:
            result = result if several else result[0]
            return (result.squeeze(-1) if flat else result).to(data.device)

        return recent, shaped

    def _follow(self, plan: dict[str, Any] | None) -> None:
        """Build the empty modules that `plan` lists."""
        plan = plan or {"span": 0, "cycles": [], "parts": []}
        self.span: int = plan["span"]  # the steps of history that a forecast reads
        self.cycles: list[int] = plan["cycles"]  # the periods that it uses
        self.parts = nn.ModuleList(Ensemble([Design(*each) for each in part]) for part in plan["parts"])
        self.parts.to(self.shares)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if prefix + "plan" in state_dict:
            self._follow(decode(state_dict[prefix + "plan"]))
        super()._load_from_state_dict(state_dict, prefix, *args)


def _each(check: Callable[..., Any], name: str, values: Any, *limit: float) -> list[Any] | None:
    if values is None:
        return None
    return [check(name, value, *limit) for value in ([values] if isinstance(values, Real | str) else values)]
