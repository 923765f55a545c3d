"""Signals over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from torchml.plots import figure, plain

POINTS = 3000  # of a trace: more than it has pixels


def traces(signals: Tensor, names: Sequence[str] | None = None, rate: float | None = None) -> Figure:
    """The columns of (samples, channels), one above the other, each scaled to fill its own band."""
    values = signals.detach().cpu().double().numpy()
    length, channels = values.shape
    times = np.arange(length) / (rate or 1)
    if length > POINTS:  # each stretch by its extremes, so that no spike is lost
        starts = np.linspace(0, length, POINTS // 2, endpoint=False).astype(int)
        extremes = [np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]
        values, times = np.stack(extremes, axis=1).reshape(-1, channels), times[starts].repeat(2)
    low, high = values.min(0), values.max(0)
    bands = 0.9 * (values - (low + high) / 2) / np.where(high > low, high - low, 1)

    made = figure(11, 1 + channels * (0.8 if channels <= 12 else 0.4))
    axes = made.subplots()
    axes.set_prop_cycle(color=["#1f4e79", "#b4532a"])
    axes.plot(times, bands - np.arange(channels), linewidth=0.6)
    axes.set_yticks(-np.arange(channels), [plain(name) for name in names or range(channels)])
    axes.set(xlabel="seconds" if rate else "sample", ylim=(0.4 - channels, 0.6))
    axes.margins(x=0)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "right", "top"]].set_visible(False)
    return made
