"""The forecaster: smoothers, shared maps and dedicated maps, mixed by validation in time order."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torchml import modes
from torchml.checks import count, one_of, positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast import fitting, format1
from torchml.forecast.batches import Batches
from torchml.forecast.dedicated.designs import Choices
from torchml.forecast.dedicated.local import Design
from torchml.forecast.predictor import Predictor
from torchml.learned import decode, empty, encode
from torchml.learner import Figure, Learner, State, Steps, View
from torchml.limits import require_memory

BYTES_PER_STEP_AHEAD = 400_000  # the smoothers' tables, and a block of forecasts


class Outlook(NamedTuple):
    """A forecast, and the two ends of its interval, all of one shape."""

    forecast: Tensor
    lower: Tensor
    upper: Tensor


class Accidents(NamedTuple):
    """True at the steps, laid end to end as (steps, series), that the forecaster does not take as they are."""

    outliers: Tensor
    shifts: Tensor


class Forecaster(Learner):
    """Forecasts one series or thousands, with intervals.

    Damped-trend smoothing and the Theta method give a first forecast of any series. A linear model and maps that
    all series share correct it, and one long series also gets maps of its own. Validation in time order mixes them.
    The maps are recurrent SOMs of a series' windows, with a linear model for each unit (Koskela et al. 1998).

    `fit` takes (steps,) or (steps, series), or a list of those with any scales and lengths. NaN is a gap, and so is
    a step whose weight is 0. A setting may be one value or a sequence to choose from. `None` leaves it to the data.

    Args:
        horizon: How many steps to forecast.
        window: How many of the latest values a map and its models see.
        step: The time between the windows that a dedicated map remembers.
        units: The size of a map.
        leak: The newest window's weight in a map's memory. At 1 a map remembers nothing.
        ridge: How hard each unit's model is drawn toward the global one.
        blend: Weigh all units by their nearness, in place of asking the winner alone.
        n_maps: The most maps that are averaged. With 0, only the linear models and the smoothers forecast.
        autoregression: Build the maps on a global linear model.
        periods: The cycles' lengths in steps, such as (24, 168) or (7, 365.25). By default they are found.
        strategy: "direct" forecasts all steps at once, "recursive" one after another, and "auto" weighs both.
        known_inputs: How many of the last columns are not forecast, because their future is known.
        robust: False uses only the dedicated maps, and takes outliers and level shifts as they are.

    >>> import torchml
    >>> series = [torch.arange(1.0, 41), torch.full((9,), 500.0)]
    >>> torchml.fit(Forecaster(horizon=3), series).forecast(series).round()
    tensor([[ 41.,  42.,  43.],
            [500., 500., 500.]])
    """

    takes_gaps = True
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
        periods: float | Sequence[float] | None = None,
        strategy: str = "auto",
        known_inputs: int = 0,
        robust: bool = True,
    ) -> None:
        super().__init__()
        self.horizon = count("horizon", 0 if horizon is None else horizon)
        self.window = _each(count, "window", window)
        self.step = _each(count, "step", step)
        self.units = _each(count, "units", units)
        self.leak = _each(positive, "leak", leak, at_most=1)
        self.ridge = _each(positive, "ridge", ridge)
        self.blend, self.autoregression, self.robust = blend, autoregression, robust
        self.n_maps = count("n_maps", n_maps, at_least=0 if autoregression else 1)
        self.periods = _each(_period, "periods", periods)
        self.strategy = one_of("strategy", strategy, ("auto", "direct", "recursive"))
        self.known_inputs = count("known_inputs", known_inputs, at_least=0)
        if known_inputs and not robust:
            raise InputError("known_inputs need robust=True: the dedicated maps alone do not use them")
        self.plan = empty(torch.uint8)  # which parts the predictor has
        self.predictor = Predictor(self.horizon)

    @classmethod
    def paper(cls, horizon: int = 1, **settings: Any) -> Self:
        """The 1998 recipe: one small map, the winner alone, least squares, one step after another."""
        recipe = {"window": (3, 5, 7, 9, 13), "step": (1, 3, 5), "units": (5, 9, 13), "leak": (1, 0.8, 0.6, 0.4)}
        plain = {"ridge": 1e-9, "blend": False, "n_maps": 1, "autoregression": False, "strategy": "recursive"}
        arguments: dict[str, Any] = {**recipe, **plain, "robust": False, **settings}
        return cls(horizon, **arguments)

    @property
    def n_features(self) -> int:
        return self.predictor.n_columns + self.predictor.n_inputs

    @property
    def span(self) -> int:
        """The steps of history that a forecast reads, if there are so many."""
        return self.predictor.span

    @property
    def cycles(self) -> list[float]:
        """The lengths in steps of the cycles that it uses, from the shortest."""
        return self.predictor.cycles

    @property
    def designs(self) -> list[Design]:
        """The settings of the maps that were chosen."""
        return self.predictor.designs

    @property
    def members(self) -> dict[str, float]:
        """The shares of "damped", "theta", "shared" and "dedicated" in the forecast of the first column."""
        return self.predictor.members

    def steps(self, data: Data, state: State) -> Steps:
        """It keeps no state, so a restart begins again."""
        what = f"forecasting {self.horizon:,} steps"
        require_memory(BYTES_PER_STEP_AHEAD * self.horizon, what, "give a shorter horizon or coarser steps")
        choices = Choices(
            self.window, self.step, self.units, self.leak, self.ridge, self.blend, self.n_maps, self.autoregression
        )
        settings = fitting.Settings(self.horizon, self.periods, self.known_inputs, self.strategy, choices)
        fit = fitting.fit_robust if self.robust else fitting.fit_plain
        predictor = yield from fit(data, settings)
        self.predictor = predictor.to(self.predictor.intervals.powers)
        self.keep(plan=encode(predictor.layout))
        yield {"maps": len(self.designs), "share_done": 1.0}

    def forward(self, history: Tensor, maps: bool = True, future: Tensor | None = None) -> Tensor:
        """From (..., steps, series) to (..., horizon, series). With `maps=False` the maps are left out."""
        return self._predict(history, future, None, maps)[0]

    def bounds(self, history: Tensor, coverage: float = 0.9, future: Tensor | None = None) -> Outlook:
        """The forecast from (..., steps, series), and the lower and upper ends of its interval."""
        return Outlook(*self._predict(history, future, positive("coverage", coverage, at_most=1)))

    def forecast(self, history: Any, future: Any = None) -> Tensor:
        """The next `horizon` values: (horizon,) after (steps,), else (horizon, series). A list gives one each.

        `future` holds the known inputs of those steps, as (horizon, inputs) or a list with one for each history.
        """
        return self._answer(history, future, lambda past, ahead: self._predict(past, ahead, None))[0]

    def interval(self, history: Any, coverage: float = 0.9, future: Any = None) -> tuple[Tensor, Tensor]:
        """The lower and upper ends, shaped as `forecast`, that hold this share of the true values."""
        return self.outlook(history, coverage, future)[1:]

    def outlook(self, history: Any, coverage: float = 0.9, future: Any = None) -> Outlook:
        """The results of `forecast` and `interval` together, in the time of one of them."""
        positive("coverage", coverage, at_most=1)
        return Outlook(*self._answer(history, future, lambda past, ahead: self._predict(past, ahead, coverage)))

    @torch.no_grad()
    def accidents(self, history: Any) -> Accidents:
        """The outliers and level shifts in the whole of `history`."""
        return Accidents(*self._batches(history).over_all_steps(self.predictor.accidents))

    def measures(self, data: Data) -> dict[str, float]:
        """The error over the last `horizon` steps of each series."""
        runs = [run for run in data[:].split(data.lengths) if len(run) >= self.horizon + self.predictor.fewest_steps]
        if not runs:
            return {}
        truth = torch.stack([run[-self.horizon :] for run in runs])
        n_columns = self.predictor.n_columns
        future = truth[..., n_columns:] if self.known_inputs else None
        forecast = self.forecast([run[: -self.horizon] for run in runs], future)
        return {"mean_absolute_error": (forecast - truth[..., :n_columns]).abs().nanmean().item()}

    def views(self, data: Data) -> dict[str, View]:
        if not self.fitted or self.known_inputs or data.lengths[-1] < self.predictor.fewest_steps:
            return {}
        history = data[len(data) - data.lengths[-1] :]
        shown = history[-max(6 * self.horizon, 100) :]
        first_series = [each[:, 0] for each in (shown, *self.bounds(history))]
        arguments = dict(zip(("history", "forecast", "lower", "upper"), first_series, strict=True))
        return {"forecast": Figure("forecast.outlook", arguments), "maps": "\n".join(map(str, self.designs))}

    def consistent(self) -> bool:
        return self.predictor.intervals.quantiles.shape[2] == self.horizon

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        format1.migrate(tensors)
        if "plan" in tensors:  # the parts must be there before their tensors are loaded
            layout = decode(tensors["plan"]) or {}
            self.predictor = Predictor.of(self.horizon, **layout).to(self.predictor.intervals.powers)

    def _predict(self, history: Tensor, future: Tensor | None, coverage: float | None, maps: bool = True) -> Tensor:
        """The forecast, and with a `coverage` the two ends, stacked as (1 or 3, ..., horizon, series)."""
        self.check(history)
        n_steps = history.shape[-2] if history.ndim > 1 else 0
        self._check_length(n_steps)
        runs = history[..., -self.span :, :].to(self.predictor.intervals.powers.dtype)
        runs = runs.reshape(-1, *runs.shape[-2:])
        wanted = (*history.shape[:-2], self.horizon, self.known_inputs)
        if future is None:
            future = runs.new_empty(*wanted[:-1], 0)
        if future.shape != wanted:
            raise InputError(f"the model has {self.known_inputs} known inputs: give `future` with the shape {wanted}")
        answers = self.predictor(runs, future.to(runs).reshape(len(runs), *wanted[-2:]), coverage, maps)
        return answers.reshape(len(answers), *history.shape[:-2], *answers.shape[-2:])

    def _check_length(self, n_steps: int) -> None:
        if n_steps < (fewest := self.predictor.fewest_steps):
            raise InputError(f"the model reads the last {fewest} steps, and the history has {n_steps}: give more")

    def _batches(self, history: Any) -> Batches:
        self.check()
        data = self.read(list(history) if getattr(history, "ndim", 0) == 3 else history)
        self._check_length(min(data.lengths))
        return Batches(history, data, self.predictor.intervals.powers)

    @torch.no_grad()
    def _answer(self, history: Any, future: Any, predict: Callable[[Tensor, Tensor | None], Tensor]) -> Tensor:
        batches = self._batches(history)
        ahead = None if future is None else batches.futures(future, self.columns[self.predictor.n_columns :])
        with modes.learning():  # counts of steps would otherwise take the caller's default type
            return batches.from_latest_steps(predict, self.span, ahead)


def _each(check: Callable[..., Any], name: str, values: Any, **limits: float) -> list[Any] | None:
    if values is None:
        return None
    return [check(name, value, **limits) for value in ([values] if isinstance(values, Real | str) else values)]


def _period(name: str, value: Any) -> float:
    if positive(name, value) < 2:
        raise InputError(f"{name} must be at least 2 steps, not {value!r}")
    return int(value) if value % 1 == 0 else float(value)
