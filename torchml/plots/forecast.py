"""Forecasts and their backtests."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from torch import Tensor

from torchml.plots import figure, plain

COLOURS = {"history": "#333333", "forecast": "#1f6fb4", "autoregression": "#b4532a", "seasonal_naive": "#8a8a8a"}


def outlook(
    history: Tensor, forecast: Tensor, lower: Tensor, upper: Tensor, times: Any = None, name: str = ""
) -> Figure:
    """One series and what follows it. `times` has an entry for each step of both."""
    times = np.arange(-len(history), len(forecast)) + 1 if times is None else np.asarray(times)
    past, future = times[: len(history)], times[len(history) - 1 :]
    forecast, lower, upper = (np.r_[history[-1].item(), each.numpy()] for each in (forecast, lower, upper))
    made = figure(10, 4)
    axes = made.subplots()
    axes.plot(past, history, color=COLOURS["history"], linewidth=1, label="history")
    axes.plot(future, forecast, color=COLOURS["forecast"], marker="." if len(future) < 30 else "", label="forecast")
    axes.fill_between(future, lower, upper, color=COLOURS["forecast"], alpha=0.2, linewidth=0, label="interval")
    _finish(axes, times, name)
    return made


def backtest(
    times: Any, truth: Tensor, forecasts: dict[str, Tensor], lower: Tensor, upper: Tensor, name: str
) -> Figure:
    """Tensors of (origins, horizon): the last step of the latest forecasts, and each method's error by step.

    `times` are those of each origin's last step.
    """
    made = figure(12, 4)
    course, errors = made.subplots(1, 2, width_ratios=[2.2, 1])
    shown = (~truth[:, -1].isnan()).nonzero()[-200:, 0]
    times = np.asarray(times)[shown.numpy()]
    course.plot(times, truth[shown, -1], color=COLOURS["history"], linewidth=1, label="actual")
    course.plot(times, forecasts["forecast"][shown, -1], color=COLOURS["forecast"], linewidth=1, label="forecast")
    band = lower[shown, -1], upper[shown, -1]
    course.fill_between(times, *band, color=COLOURS["forecast"], alpha=0.2, linewidth=0, label="interval")
    course.set_title(f"Forecasts of step {truth.shape[1]}", loc="left")
    _finish(course, times, name)

    steps = np.arange(1, truth.shape[1] + 1)
    for method, forecast in forecasts.items():
        style = {"color": COLOURS[method], "marker": "o" if len(steps) < 15 else "", "label": method.replace("_", " ")}
        errors.plot(steps, (forecast - truth).abs().nanmean(0), **style)
    errors.set(xlabel="steps ahead", ylim=0)
    errors.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    errors.set_title("Mean absolute error", loc="left")
    _finish(errors, steps, "")
    return made


def _finish(axes: Axes, times: np.ndarray, name: str) -> None:
    if times.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator())
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_ylabel(plain(name))
    axes.spines[["right", "top"]].set_visible(False)
    axes.legend(frameon=False)
