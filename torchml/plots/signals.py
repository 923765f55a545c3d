"""Signals over time."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from torchml.plots import figure, plain

STRETCHES = 1000  # of a long trace: one for each pixel
LINE_POINTS = 5000  # the most that are drawn as a line
BAND = 0.9  # of the distance between traces
WIDTH, MARGIN, LETTER = 11, 0.2, 0.085  # inches
COLOURS = ("#1f4e79", "#b4532a")


def traces(signals: Tensor, names: Sequence[str] | None = None, rate: float | None = None) -> Figure:
    """The columns of (samples, channels), one above the other, each scaled to fill its own band."""
    values = signals.detach().cpu().numpy()
    length, channels = values.shape
    # Each stretch by its extremes, so that no spike is lost. Gaps stay blank.
    starts = np.arange(length) if length <= LINE_POINTS else np.linspace(0, length, STRETCHES, False, dtype=int)
    lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    bottom, top = np.fmin.reduce(lows), np.fmax.reduce(highs)
    scale = BAND / np.where(top > bottom, top - bottom, 1)
    lows, highs = (scale * (edge - (bottom + top) / 2) - np.arange(channels) for edge in (lows, highs))

    labels = [plain(name) for name in names or range(channels)]
    height = 1 + channels * (0.8 if channels <= 12 else 0.4)
    left, below = (MARGIN + LETTER * max(map(len, labels))) / WIDTH, 3 * MARGIN / height
    made = figure(WIDTH, height)
    made.set_layout_engine("none")  # which would draw everything twice
    axes = made.add_axes((left, below, 1 - left - MARGIN / WIDTH, 1 - below - MARGIN / height))
    times = starts / (rate or 1)
    for low, high, colour in zip(lows.T, highs.T, cycle(COLOURS), strict=False):
        if length <= LINE_POINTS:
            axes.plot(times, low, color=colour, linewidth=0.6)
        else:  # many times quicker to draw than a line that zigzags between the extremes
            axes.fill_between(times, low, high, color=colour, linewidth=0.4)
    for channel, label in enumerate(labels):  # a tick costs several times as much as a text
        axes.text(-0.005, -channel, label, ha="right", va="center", transform=axes.get_yaxis_transform())
    axes.set(xlabel="seconds" if rate else "sample", ylim=(0.4 - channels, 0.6), yticks=[])
    axes.margins(x=0)
    axes.spines[["left", "right", "top"]].set_visible(False)
    return made
