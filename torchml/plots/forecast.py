"""Forecasts and their backtests."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from torchml.plots import figure, plain

DATA, FORECAST, OUTLIER = "#333333", "#1f6fb4", "#c23b22"
METHODS = {
    "forecast": ("forecast", FORECAST),
    "autoregression": ("without maps", "#d98a2b"),
    "seasonal_naive": ("last cycle repeated", "#6f6f6f"),
    "naive": ("last value repeated", "#bdbdbd"),
}
MOST_MARKERS = 30
# In inches. Fixed margins are drawn sooner than a layout that measures every label.
LEFT, RIGHT, TOP, BOTTOM = 0.85, 0.3, 0.55, 0.9
ACROSS, DOWN = 0.9, 0.9  # between panels


class Course(NamedTuple):
    """One series and what follows it. `times` has an entry for each step of both."""

    name: str
    times: np.ndarray
    history: np.ndarray
    outliers: np.ndarray
    forecast: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Tested(NamedTuple):
    name: str
    times: np.ndarray
    truth: np.ndarray
    forecast: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def outlook(history: Tensor, forecast: Tensor, lower: Tensor, upper: Tensor) -> Figure:
    """One series without a calendar, and its 90% interval."""
    times = np.arange(-len(history), len(forecast)) + 1
    past, *ahead = (each.numpy() for each in (history, forecast, lower, upper))
    return outlooks([Course("the series", times, past, np.zeros(len(past), bool), *ahead)], 0.9)


def outlooks(courses: Iterable[Course], coverage: float) -> Figure:
    courses = list(courses)
    n_columns = 1 if len(courses) < 4 else 2
    n_rows = math.ceil(len(courses) / n_columns)
    made = _sheet(10 + 2 * (n_columns - 1), 1.8 + 2.4 * n_rows, n_rows, n_columns)
    for number, course in enumerate(courses, 1):
        axes = made.add_subplot(n_rows, n_columns, number)
        past, future = np.split(course.times, [len(course.history)])
        ordinary = np.where(course.outliers, np.nan, course.history)
        axes.plot(past, ordinary, color=DATA, linewidth=1, marker=_marker(past), label="history")
        _draw_forecast(axes, future, course.forecast, course.lower, course.upper, coverage)
        if course.outliers.any():
            _draw_outliers(axes, past[course.outliers], course.history[course.outliers])
        steps = "step" if len(future) == 1 else f"{len(future):,} steps"
        _finish(axes, f"{plain(course.name)}: the next {steps}", course.times)
    _legend(made)
    return made


def backtest(errors: dict[str, np.ndarray], course: Tested | None, coverage: float) -> Figure:
    """Each method's error by the steps ahead, and for a lone series its forecasts beside what happened."""
    if course is None:
        made = _sheet(7.5, 4.2, 1, 1)
        by_step = made.subplots()
    else:
        made = _sheet(12, 4.2, 1, 2)
        over_time, by_step = made.subplots(1, 2, width_ratios=[2.2, 1])
        over_time.plot(course.times, course.truth, color=DATA, linewidth=1, label="actual")
        _draw_forecast(over_time, course.times, course.forecast, course.lower, course.upper, coverage)
        _finish(over_time, f"{plain(course.name)}: forecasts of steps that the model had not seen", course.times)

    steps = np.arange(1, len(errors["forecast"]) + 1)
    for name, values in reversed(errors.items()):
        label, colour = METHODS[name]
        by_step.plot(steps, values, color=colour, marker=_marker(steps), label=label)
    by_step.set(xlabel="steps ahead", ylim=(0, None))
    _finish(by_step, "Mean absolute error", steps)
    _legend(made)
    return made


def _sheet(width: float, height: float, n_rows: int, n_columns: int) -> Figure:
    made = figure(width, height)
    made.set_layout_engine("none")
    panel_width = (width - LEFT - RIGHT - ACROSS * (n_columns - 1)) / n_columns
    panel_height = (height - TOP - BOTTOM - DOWN * (n_rows - 1)) / n_rows
    made.subplotpars.update(left=LEFT / width, right=1 - RIGHT / width, wspace=ACROSS / panel_width)
    made.subplotpars.update(bottom=BOTTOM / height, top=1 - TOP / height, hspace=DOWN / panel_height)
    return made


def _draw_forecast(
    axes: Axes, times: np.ndarray, forecast: np.ndarray, lower: np.ndarray, upper: np.ndarray, coverage: float
) -> None:
    axes.plot(times, forecast, color=FORECAST, linewidth=1.2, marker=_marker(times), label="forecast")
    label = f"{coverage * 100:g}% interval"
    if len(times) == 1:
        axes.vlines(times, lower, upper, color=FORECAST, alpha=0.2, linewidth=8, label=label)
    else:
        axes.fill_between(times, lower, upper, color=FORECAST, alpha=0.2, linewidth=0, label=label)


def _draw_outliers(axes: Axes, times: np.ndarray, values: np.ndarray) -> None:
    """Those beyond the axis sit on its edge, so that they do not flatten the rest."""
    low, high = axes.set_ylim(axes.get_ylim())
    axes.plot(times, values.clip(low, high), "x", color=OUTLIER, clip_on=False, label="outlier (at the edge if beyond)")


def _marker(times: np.ndarray) -> str:
    return "." if len(times) < MOST_MARKERS else ""


def _finish(axes: Axes, title: str, times: np.ndarray) -> None:
    if times.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif times.dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.set_title(title, loc="left")
    axes.spines[["right", "top"]].set_visible(False)


def _legend(made: Figure) -> None:
    """One for all the panels, below them, where it hides no data."""
    entries: dict[str, Artist] = {}
    for axes in made.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    made.legend(entries.values(), entries, loc="lower center", ncols=len(entries), frameon=False)
