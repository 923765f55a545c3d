"""Categories of text: their keywords, and how many of them a corpus supports."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from torchml.plots import figure, plain

MOST_PANELS = 40


def keyword_bars(keywords: Sequence[Mapping[str, float]], names: Sequence[str]) -> Figure:
    """A panel for each category, the largest first, with a bar for each keyword's weight."""
    shown = keywords[:MOST_PANELS]
    columns = len(shown) if len(shown) <= 4 else 3 if len(shown) <= 9 else 5
    rows, height = -(-len(shown) // columns), max(map(len, shown)) + 3
    made = figure(3 * columns, 0.21 * height * rows)
    # One set of axes for all the panels: laying out ticks for each would take longer than the fit.
    axes = made.add_axes((0, 0, 1, 1), xlim=(0, columns), ylim=(height * rows, 0))
    made.set_layout_engine("none")
    axes.set_axis_off()
    for number, words in enumerate(shown):
        left, top = number % columns, number // columns * height + 1.2
        axes.text(left + 0.04, top, f"{number}: {plain(names[number], 30)}", size=9, weight="bold", va="center")
        places = [top + 1.2 + rank for rank in range(len(words))]
        widths = [0.52 * weight / max(words.values()) for weight in words.values()]
        axes.hlines(places, left + 0.42, [left + 0.42 + width for width in widths], f"C{number % 10}", linewidth=11)
        for word, place in zip(words, places, strict=True):
            axes.text(left + 0.4, place, plain(word, 17), size=9, ha="right", va="center")
    return made


def stability_curve(stability: Mapping[int, float], chosen: int) -> Figure:
    made = figure(7, 3.5)
    axes = made.subplots()
    axes.plot(list(stability), list(stability.values()), marker="o")
    axes.axvline(chosen, color="C1", linestyle="--", label=f"suggested: {chosen}")
    axes.set(xlabel="categories", ylabel="agreement of two halves", xticks=list(stability), ylim=(0, 1.02))
    axes.legend()
    return made
