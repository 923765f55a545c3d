"""Categories of text: their keywords, and how many of them a corpus supports."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from matplotlib.figure import Figure

from torchml.plots import figure, plain
from torchml.plots.fonts import families

MOST_PANELS = 40
PANEL_WIDTH, LINE_HEIGHT = 3, 0.21  # inches
TITLE_AT, BARS_AT, LONGEST_BAR = 0.04, 0.42, 0.52  # shares of a panel's width
SPARE_LINES = 3  # in a panel, for its title and the space around that


def keyword_bars(keywords: Sequence[Mapping[str, float]], names: Sequence[str]) -> Figure:
    """A panel for each of the first categories, with a bar for each keyword's weight."""
    shown = keywords[:MOST_PANELS]
    columns = _columns(len(shown))
    rows = math.ceil(len(shown) / columns)
    lines = max(map(len, shown)) + SPARE_LINES
    made = figure(PANEL_WIDTH * columns, LINE_HEIGHT * lines * rows)
    # One set of axes for all the panels: laying out ticks for each would take longer than the fit.
    axes = made.add_axes((0, 0, 1, 1), xlim=(0, columns), ylim=(lines * rows, 0))
    made.set_layout_engine("none")
    axes.set_axis_off()
    family = families(chain(names, *shown))
    style: dict[str, Any] = {"size": 9, "va": "center", "family": family}
    heading = "bold" if len(family) == 1 else "normal"  # other fonts may have no bold
    for number, words in enumerate(shown):
        row, left = divmod(number, columns)
        top = row * lines + 1
        axes.text(left + TITLE_AT, top, f"{number}: {plain(names[number], 30)}", weight=heading, **style)
        places = [top + 1.2 + rank for rank in range(len(words))]
        ends = [left + BARS_AT + LONGEST_BAR * weight / max(words.values()) for weight in words.values()]
        axes.hlines(places, left + BARS_AT, ends, f"C{number % 10}", linewidth=11)
        for word, place in zip(words, places, strict=True):
            axes.text(left + BARS_AT - 0.02, place, plain(word, 17), ha="right", **style)
    return made


def _columns(n_panels: int) -> int:
    if n_panels <= 4:
        return n_panels
    return 3 if n_panels <= 9 else 5


def stability_curve(stability: Mapping[int, float], chosen: int, is_clear: bool = True) -> Figure:
    made = figure(7, 3.5)
    axes = made.subplots()
    places = range(len(stability))  # the numbers that are tried grow ever further apart
    axes.plot(places, list(stability.values()), marker="o")
    label = f"suggested: {chosen}" if is_clear else f"no clear number; taken: {chosen}"
    axes.axvline(list(stability).index(chosen), color="C1", linestyle="--", label=label)
    axes.set_xticks(places, [str(size) for size in stability], fontsize=8)
    axes.set(xlabel="categories", ylabel="agreement of two halves", ylim=(0, 1.02))
    axes.legend()
    return made
