"""The components of an EEG: all their scalp maps, a sheet for each, and the channels without some of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont

from torchml.plots import figure, plain

INK, GREY = "#1f4e79", "#666666"
COLOURS = {"eye": "#b4532a", "heart": "#b0184d", "muscle": "#6b3fa0", "line": "#1d7a4c", "other": "black"}
TRACE_SECONDS = 10
DECIBELS = 50  # shown below a spectrum's peak
TITLE_AT, DETAILS_AT = (18, 16), (300, 20)  # pixels from a sheet's top left corner
HEAD_ROOM = 1.25  # the half-width of a map's cell, in radii of the head, with room for the nose


class Component(NamedTuple):
    """What a sheet shows."""

    title: str
    kind: str
    details: str
    scalp_map: np.ndarray | None  # (back to front, left to right)
    spectrum: np.ndarray  # dB below its peak
    start: float  # of the trace, in seconds
    trace: np.ndarray
    activity: np.ndarray  # the RMS of equal stretches of the whole recording


class Sheet:
    """Draws one component after another. The axes are drawn once, since they cost ten times what is in them."""

    def __init__(self, electrodes: np.ndarray | None, frequencies: np.ndarray, rate: float, seconds: float) -> None:
        """`electrodes` are (electrodes, 2) in radii of the head, and `seconds` is the length of the recording."""
        self.rate, self.seconds = rate, seconds
        self.figure = Figure(figsize=(12, 3.1), dpi=100)
        self.canvas = FigureCanvasAgg(self.figure)
        self.head = self.figure.add_axes((0.0, 0.04, 0.2, 0.78))
        self.spectrum_axes = self.figure.add_axes((0.25, 0.15, 0.22, 0.62))
        self.trace_axes = self.figure.add_axes((0.5, 0.4, 0.485, 0.37))
        self.activity_axes = self.figure.add_axes((0.5, 0.15, 0.485, 0.13))
        self._draw_axes(frequencies[-1], has_map=electrodes is not None)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(self.figure.bbox)

        self.map = self.head.imshow(np.zeros((2, 2)), "RdBu_r", vmin=-1, vmax=1, origin="lower", extent=(-1, 1, -1, 1))
        self.outline = self.head.add_collection(_heads(np.zeros((1, 2))))
        self.dots = self.head.plot(*(np.empty((2, 0)) if electrodes is None else electrodes.T), "k.", markersize=2)[0]
        self.spectrum = self.spectrum_axes.plot(frequencies, np.zeros(len(frequencies)), INK, linewidth=1.2)[0]
        self.trace = self.trace_axes.plot([], [], INK, linewidth=0.7)[0]
        self.shown = self.activity_axes.axvspan(0, min(TRACE_SECONDS, seconds), color="#f3d9a4", linewidth=0)
        self.activity = self.activity_axes.plot([], [], INK, linewidth=0.7)[0]
        self.title_font, self.details_font = _font(19, "bold"), _font(14, "normal")

    def _draw_axes(self, highest_frequency: float, has_map: bool) -> None:
        self.head.set(xlim=(-HEAD_ROOM, HEAD_ROOM), ylim=(-HEAD_ROOM, HEAD_ROOM), aspect="equal")
        self.head.set_axis_off()
        if not has_map:
            self.head.text(0, 0, "The electrodes'\npositions are unknown", ha="center", va="center", color=GREY)
        self.spectrum_axes.set(xlim=(0, highest_frequency), ylim=(-DECIBELS, 3), xlabel="Hz", ylabel="dB")
        self.spectrum_axes.grid(color="#e6e6e6")
        self.spectrum_axes.spines[["top", "right"]].set_visible(False)
        self.spectrum_axes.set_title("Spectrum", loc="left", fontsize=9, color=GREY)
        self.trace_axes.set(xlim=(0, TRACE_SECONDS), ylim=(-0.03, 1.03), yticks=[])
        self.trace_axes.set_title("Ten seconds, from the shaded stretch", loc="left", fontsize=9, color=GREY)
        self.activity_axes.set(xlim=(0, self.seconds), ylim=(0, 1.05), yticks=[])
        self.activity_axes.set_xlabel("Amplitude over the whole recording, seconds")
        for axes in (self.trace_axes, self.activity_axes):
            axes.spines[["top", "left", "right"]].set_visible(False)

    def draw(self, component: Component) -> Image.Image:
        self.spectrum.set_ydata(component.spectrum)
        trace = component.trace - component.trace.min()
        self.trace.set_data(np.arange(len(trace)) / self.rate, trace / (trace.max() or 1))
        self.shown.set_x(component.start)
        times = np.linspace(0, self.seconds, len(component.activity))
        self.activity.set_data(times, component.activity / np.nanmax(component.activity))
        artists: list[Artist] = [self.spectrum, self.trace, self.shown, self.activity]
        if component.scalp_map is not None:
            self.map.set_data(_disc(component.scalp_map))
            artists += [self.map, self.outline, self.dots]
        self.canvas.restore_region(self.background)
        for artist in artists:
            self.figure.draw_artist(artist)
        picture = Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")
        pen = ImageDraw.Draw(picture)  # it sets a line of text ten times as fast as matplotlib
        pen.text(TITLE_AT, component.title, COLOURS[component.kind], self.title_font)
        pen.text(DETAILS_AT, component.details, "black", self.details_font)
        return _with_palette(picture)


def stacked(sheets: Sequence[Image.Image]) -> Image.Image:
    """Sheets one above the other."""
    pixels = np.concatenate([np.asarray(sheet.convert("RGB")) for sheet in sheets])
    return _with_palette(Image.fromarray(pixels))


def before_and_after(times: np.ndarray, before: np.ndarray, after: np.ndarray, names: Sequence[str]) -> Figure:
    """The columns of two (samples, channels), each pair on top of each other, and all on one scale."""
    levels = np.nanmedian(after, axis=0)
    spacing = np.nanmax(np.nanmax(before, axis=0) - np.nanmin(before, axis=0)) or 1
    places = -np.arange(len(names))
    made = figure(11, 1.2 + 0.8 * len(names))
    axes = made.add_subplot()
    old = axes.plot(times, (before - levels) / spacing + places, color=COLOURS["eye"], linewidth=0.7)
    new = axes.plot(times, (after - levels) / spacing + places, color=INK, linewidth=0.7)
    axes.set_yticks(places, [plain(name) for name in names])
    axes.set(xlabel="seconds", xlim=(times[0], times[-1]))
    axes.spines[["top", "left", "right"]].set_visible(False)
    made.legend([old[0], new[0]], ["before", "after"], loc="outside upper right", ncols=2, frameon=False)
    return made


def scalp_maps(maps: np.ndarray, kinds: Sequence[str]) -> Figure:
    """(components, back to front, left to right) in a grid, each under its number and kind."""
    columns = math.ceil(math.sqrt(1.5 * len(maps)))
    rows = math.ceil(len(maps) / columns)
    centres = np.array([(number % columns, -(number // columns)) for number in range(len(maps))]) * (2.5, 3)
    made = figure(1.1 * columns, 1.32 * rows)
    made.set_layout_engine("none")
    axes: Axes = made.add_axes((0, 0, 1, 1))
    for number, (values, kind, (x, y)) in enumerate(zip(maps, kinds, centres, strict=True)):
        extent = (x - 1, x + 1, y - 1, y + 1)
        axes.imshow(_disc(values), "RdBu_r", vmin=-1, vmax=1, origin="lower", extent=extent, interpolation="nearest")
        label, weight = (f"{number}", "normal") if kind == "other" else (f"{number} {kind}", "bold")
        axes.text(x, y + 1.3, label, ha="center", color=COLOURS[kind], fontweight=weight)
    axes.add_collection(_heads(centres))
    axes.set(xlim=(-HEAD_ROOM, centres[:, 0].max() + HEAD_ROOM), ylim=(centres[:, 1].min() - HEAD_ROOM, 1.8))
    axes.set_axis_off()
    return made


def _font(pixels: int, weight: str) -> ImageFont.FreeTypeFont:
    """The typeface of matplotlib's labels."""
    return ImageFont.truetype(findfont(FontProperties(weight=weight)), pixels, layout_engine=ImageFont.Layout.BASIC)


def _with_palette(picture: Image.Image) -> Image.Image:
    """As a PNG it takes a third of the bytes, and half of the time."""
    return picture.quantize(method=Image.Quantize.FASTOCTREE)


def _disc(values: np.ndarray) -> np.ndarray:
    """The part of a square map that is on the head, scaled to a peak of 1."""
    across = np.linspace(-1, 1, len(values))
    values = np.where(np.hypot(across[:, None], across) <= 1, values, np.nan)
    return values / np.nanmax(np.abs(values))


def _heads(centres: np.ndarray) -> LineCollection:
    """Outlines of radius 1, with the nose at the top."""
    turn = np.linspace(0, 2 * np.pi, 65)
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=1)
    nose = np.array([(-0.14, 0.99), (0, 1.16), (0.14, 0.99)])
    lines = [centre + line for centre in centres for line in (circle, nose)]
    return LineCollection(lines, colors="black", linewidths=1.3)
