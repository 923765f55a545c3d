"""How a forecaster learns: clean the series, fit the members on their earlier parts, and mix them on the later."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.blend import EXPECTED_POWERS, Blend, Readings
from torchml.forecast.cleaning import clean
from torchml.forecast.cycles import find_periods
from torchml.forecast.dedicated import fitting as dedicated_fitting
from torchml.forecast.dedicated.designs import Choices
from torchml.forecast.effects import Effects
from torchml.forecast.history import TINY, History, as_rows, as_runs, shortest
from torchml.forecast.intervals import Intervals
from torchml.forecast.mixing import MEMBERS, mix
from torchml.forecast.panel import Origins, Panel, gather, independent_errors, read_in_blocks
from torchml.forecast.predictor import Predictor, without_gaps
from torchml.forecast.shared import Lessons, default_window

MAP_SIZES = (9, 16, 36)
LEAK = 0.3
PENALTY = 100.0  # of the shared models, in rows of data
FEWEST_LESSONS, MOST_LESSONS = 500, 20_000
ROWS_PER_INPUT = 2  # that a unit of a shared map should win
LARGEST_TARGET = 1e6  # scales, after a flat stretch that has next to none
LARGEST_TESTED = 1000.0  # scales. Such an error follows a flat stretch, and says nothing of any other history.
STILL = 1e-3  # scales: the smoothers' spread after a history that is flat or a straight line
FEWEST_CHANGES = 3  # from one cycle to the next, for a scale to be taken
FEWEST_TESTS, MOST_TESTS = 50, 3000  # held-out origins
VALUES_PER_STEP_AHEAD = 16  # that a tested forecast costs, beside the steps that it reads
LESSON_VALUES, TEST_VALUES = 2**24, 2**22  # steps that may be read or forecast for each


class Settings(NamedTuple):
    horizon: int
    periods: Sequence[float] | None
    known_inputs: int
    strategy: str
    choices: Choices


Fitting = Generator[dict[str, float], None, Predictor]


def fit_plain(data: Data, settings: Settings) -> Fitting:
    """The dedicated models alone, on the values as they are."""
    panel = gather(data, data.n_features, every_step=True)
    periods = _periods(panel, settings)
    steps = data[:]
    filled = panel.end_to_end(as_rows(without_gaps(panel.values)))
    weighted = data.annotated(None, panel.end_to_end(panel.observed_weights())[:, 0])
    series = steps.where(~steps.isnan(), filled)
    held_out = yield from dedicated_fitting.fit(series, weighted, periods, *_for_dedicated(settings), needed=True)
    assert held_out is not None
    windows, model = held_out.windows, held_out.model
    signs = model.unrest(windows.history(windows.held_out, model.recent + 1))[None]
    known = windows.known[..., None].expand_as(held_out.errors)
    evidence = independent_errors(len(windows.values) - windows.cuts[0], len(known), settings.horizon)
    predictor = Predictor(settings.horizon, data.n_features, 0, periods).to(signs)
    predictor.intervals.calibrate(held_out.errors, known, signs, [0.0], evidence, has_prior=False)
    predictor.dedicated = model
    return predictor


def fit_robust(data: Data, settings: Settings) -> Fitting:
    n_columns = data.n_features - settings.known_inputs
    if n_columns < 1:
        raise InputError(f"known_inputs={settings.known_inputs} leaves none of {data.n_features} columns to forecast")
    may_dedicate = dedicated_fitting.suits(data.lengths, n_columns, settings.horizon, settings.choices)
    panel = gather(data, n_columns, every_step=may_dedicate)
    periods = _periods(panel, settings)
    predictor = Predictor(settings.horizon, n_columns, settings.known_inputs, periods).to(panel.values)
    history, weights = _cleaned(panel, periods, predictor.effects)
    yield {"series": len(history.values), "share_done": 0.05}

    held_out = None
    if may_dedicate and dedicated_fitting.are_alike(history, panel.n_columns):
        steps, step_weights = panel.end_to_end(history.values), panel.end_to_end(weights)
        weighted = data.annotated(None, step_weights[:, 0])
        held_out = yield from dedicated_fitting.fit(steps, weighted, periods, *_for_dedicated(settings), needed=False)

    examiner = _Examiner(data, settings, periods, history, weights, panel, held_out)
    yield from examiner.steps()
    is_negative = (panel.values < 0).any(1)
    examiner.blend.keep(signed=is_negative.to(weights.dtype).mean(0) >= 0.5)
    predictor.blend, predictor.dedicated, predictor.intervals = examiner.blend, examiner.dedicated, examiner.intervals
    return predictor


def _for_dedicated(settings: Settings) -> tuple[int, Choices, str]:
    return settings.horizon, settings.choices, settings.strategy


def _periods(panel: Panel, settings: Settings) -> list[float]:
    series = panel.values[..., 0]
    if settings.periods is None:
        return [*find_periods(series)]
    given = sorted(set(settings.periods))
    if len(given) == 1:  # who says that hours have days seldom means that they have no weeks
        found = find_periods(series)
        return [*found] if found[:1] == given else given
    return given


def _cleaned(panel: Panel, periods: Sequence[float], effects: Effects | None) -> tuple[History, Tensor]:
    """The series without their accidents and the `effects`, which this measures, and the steps' weights."""
    rows = as_rows(panel.values)
    if effects is not None:
        inputs = panel.inputs.repeat_interleave(panel.n_columns, 0)
        effects.measure(rows, inputs)
        rows = effects(rows, inputs).past
    cleaned = clean(rows, periods)
    return cleaned.history, panel.observed_weights().where(~rows.isnan() & ~cleaned.outliers, 0)


class _Examiner:
    """Fits the shared model before each series' cut, tests all members after it, and fits the shared model again."""

    def __init__(
        self,
        data: Data,
        settings: Settings,
        periods: list[float],
        history: History,
        weights: Tensor,
        panel: Panel,
        held_out: dedicated_fitting.HeldOut | None,
    ) -> None:
        self.data, self.horizon, self.choices = data, settings.horizon, settings.choices
        self.history, self.weights, self.panel, self.held_out = history, weights, panel, held_out
        self.dedicated = None if held_out is None else held_out.model
        self.cuts = panel.cuts(self.horizon) if held_out is None else panel.cuts_at(held_out.cut)
        self.n_columns = panel.n_columns

        enough_seen = history.seen.cumsum(1) > shortest(periods) + FEWEST_CHANGES
        self.candidates = Origins.where((weights > 0) & enough_seen)
        self.blend = Blend(periods, self.horizon, self._shared_design(periods)).to(history.values)
        self.intervals = Intervals().to(history.values)
        self.span = min(self.blend.span, history.values.shape[1])

    def steps(self) -> Iterator[dict[str, float]]:
        shared = self.blend.shared
        if shared is not None:
            lessons, view, is_before_cut = self._lessons()
            shared.place(view, self.data)
            yield {"windows": len(view), "share_done": 0.85}
            penalty = (self.choices.penalties or [PENALTY])[0]
            earlier = lessons._replace(weights=lessons.weights.where(is_before_cut, 0))
            shared.solve(earlier, view, penalty, self.choices.linear)
        yield self._test() | {"share_done": 0.95}

        is_used = dict(zip(MEMBERS, self.blend.shares.any(2).any(0).tolist(), strict=True))
        if shared is not None and is_used["shared"]:
            shared.solve(lessons, view, penalty, self.choices.linear)
        else:
            self.blend.shared = None
        if not is_used["dedicated"]:
            self.dedicated = None

    def _shared_design(self, periods: Sequence[float]) -> dict[str, Any] | None:
        choices, n_lessons = self.choices, min(len(self.candidates.rows), MOST_LESSONS)
        if n_lessons < FEWEST_LESSONS:
            return None
        window = max(choices.windows or [default_window(periods, self.horizon)])
        affordable = [size for size in MAP_SIZES if size * window * ROWS_PER_INPUT <= n_lessons]
        sizes = [size for size in choices.units or affordable if size <= n_lessons][: choices.n_maps]
        return {"window": window, "sizes": sizes, "leak": min(choices.leaks or [LEAK]), "blend": choices.blend}

    def _lessons(self) -> tuple[Lessons, Tensor, Tensor]:
        """The lessons, what the maps see of them, and which of their targets lie before the cut."""
        limit = max(min(MOST_LESSONS, LESSON_VALUES // (self.span + self.horizon)), FEWEST_LESSONS)
        origins = self.candidates.some(limit, self.data.generator(1))
        # float32 is ample for what is measured in scales, and twice as fast.
        history = History((self.history.values / (self.history.size() + TINY)).float(), self.history.seen)
        readings = read_in_blocks(self.blend, history, origins, self.span)
        assert readings.description is not None
        truth, weights, steps = self._future(history, origins)
        targets = ((truth - readings.smoothed.damped) / readings.scale).clamp(-LARGEST_TARGET, LARGEST_TARGET)
        inputs, view = readings.description
        lessons = Lessons(inputs, targets, weights.float(), readings.tolerance)
        return lessons, view, steps < self.cuts[origins.rows // self.n_columns, None]

    def _future(self, history: History, origins: Origins) -> tuple[Tensor, Tensor, Tensor]:
        """The values that follow the origins, their weights, and their steps."""
        n_steps = self.weights.shape[1]
        steps = origins.steps[:, None] + torch.arange(1, self.horizon + 1, device=origins.steps.device)
        places = origins.rows[:, None], steps.clamp(max=n_steps - 1)
        return history.values[places], self.weights[places].where(steps < n_steps, 0), steps

    def _test_origins(self) -> tuple[Origins, Tensor | None, int]:
        """Origins after the cuts as runs and steps, the dedicated forecasts from them, and how many there could be."""
        affordable = TEST_VALUES // (self.span + VALUES_PER_STEP_AHEAD * self.horizon)
        limit = max(min(MOST_TESTS, affordable) // self.n_columns, FEWEST_TESTS)
        steps = torch.arange(self.weights.shape[1], device=self.cuts.device)
        possible = Origins.where((self.weights[:: self.n_columns] > 0) & (steps >= self.cuts[:, None] - 1))
        if self.held_out is None:
            return possible.some(limit, self.data.generator(2)), None, len(possible.rows)
        positions, forecasts = self.held_out.after_cut(limit)
        return self.panel.locate(positions), forecasts.to(self.weights), len(possible.rows)

    def _test(self) -> dict[str, float]:
        """Mix the members and calibrate the intervals."""
        runs, dedicated, n_possible = self._test_origins()
        if not len(runs.rows):  # nothing can be tested, so only the priors count
            last_step = self.weights.shape[1] - 1
            runs = Origins(self.cuts.new_zeros(1), self.cuts.new_full((1,), last_step))
        origins = runs.in_each_column(self.n_columns)
        readings: Readings = read_in_blocks(self.blend, self.history, origins, self.span)
        forecasts = self.blend.forecasts(readings, self.n_columns)
        if dedicated is not None:
            forecasts["dedicated"] = dedicated
        truth, weights, _ = self._future(self.history, origins)
        truth, weights, scale, tolerance, signs = (
            as_runs(rows, self.n_columns)
            for rows in (truth, weights, readings.scale, readings.tolerance, readings.signs)
        )
        evidence = independent_errors(n_possible, len(runs.rows), self.horizon)

        errors = {name: ((truth - each) / scale).where(weights > 0, 0) for name, each in forecasts.items()}
        shares = without = mix(errors, weights, tolerance, evidence)
        if errors.pop("dedicated", None) is not None:
            without = mix(errors, weights, tolerance, evidence)
        self.blend.keep(shares=torch.stack([shares, without]))
        mixed = ((truth - self.blend(forecasts)) / scale).where(weights > 0, 0)
        is_moving = as_runs(readings.smoothed.deviation > STILL * readings.scale, self.n_columns)
        self._calibrate(mixed, weights > 0, is_moving, signs, evidence)
        return {"held_out_error": (mixed.abs().sum() / (weights > 0).sum().clamp(min=1)).item()}

    def _calibrate(self, errors: Tensor, known: Tensor, is_moving: Tensor, signs: Tensor, evidence: float) -> None:
        """A flat history has no scale, so its errors are 0 or vast. Neither tells how wide an interval should be."""
        telling = known & is_moving & (errors.abs() < LARGEST_TESTED)
        evidence *= (telling.sum() / known.sum().clamp(min=1)).item()
        self.intervals.calibrate(errors.where(telling, 0), telling, signs, EXPECTED_POWERS, evidence, has_prior=True)
