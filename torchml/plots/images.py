"""Figures made of thumbnails, which are (pictures, 3, side, side) as bytes."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from torchml.plots import figure, plain
from torchml.plots.fonts import families

FRAME = 6  # pixels around each thumbnail
TITLE_HEIGHT, LEAST_WIDTH = 36, 620  # pixels
SHEET_COLUMNS = 8
NAME_HEIGHT = 26  # pixels, for two lines
NAME_POINTS, NAME_WIDTH = 6.5, 16  # a font's size, and the letters of it that fit under a thumbnail
N_HUES, N_SHADES = 10, 2  # in matplotlib's tab20


def mosaic(tiles: Tensor, units: Tensor, unit_clusters: Tensor, shape: tuple[int, int]) -> Figure:
    """The map, with `tiles[i]` in unit `units[i]` and every unit in the colour of its cluster."""
    clusters = unit_clusters.numpy().reshape(shape)
    colours = colormaps["tab20"](colour_numbers(clusters)[clusters.ravel()], bytes=True)[:, :3]
    made = _page(tiles, units.tolist(), colours, shape, "A typical picture of each unit; colours are clusters")
    (axes,) = made.axes
    below = [[(x, y + 1), (x + 1, y + 1)] for y, x in np.argwhere(clusters[1:] != clusters[:-1])]
    beside = [[(x + 1, y), (x + 1, y + 1)] for y, x in np.argwhere(clusters[:, 1:] != clusters[:, :-1])]
    axes.add_collection(LineCollection(below + beside, colors="black", linewidths=3, capstyle="projecting"))
    badge = {"boxstyle": "round,pad=0.2", "facecolor": "white"}
    for cluster in np.unique(clusters):
        cells = np.argwhere(clusters == cluster)
        row, column = cells[np.square(cells - cells.mean(0)).sum(1).argmin()]
        axes.text(column + 0.12, row + 0.12, cluster, va="top", size=16, weight="bold", bbox=badge)
    return made


def colour_numbers(clusters: np.ndarray) -> np.ndarray:
    """A colour of tab20 for each cluster on a grid: the least used one whose hue no neighbour has."""
    size = clusters.max() + 1
    touching = np.zeros((size, size), bool)
    for first, second in (
        (clusters[1:], clusters[:-1]),
        (clusters[:, 1:], clusters[:, :-1]),
        (clusters[1:, 1:], clusters[:-1, :-1]),
        (clusters[1:, :-1], clusters[:-1, 1:]),
    ):
        touching[first, second] = touching[second, first] = True
    chosen: list[int] = []
    for cluster in range(size):
        near = {colour for colour, touches in zip(chosen, touching[cluster], strict=False) if touches}
        hues = {colour // N_SHADES for colour in near}
        drawbacks = [
            (colour in near, colour // N_SHADES in hues, chosen.count(colour), colour % N_SHADES)
            for colour in range(N_HUES * N_SHADES)
        ]
        chosen.append(drawbacks.index(min(drawbacks)))
    return np.array(chosen)


def contact_sheet(tiles: Tensor, names: Sequence[str], title: str) -> Figure:
    """Pictures in reading order, each with its file's name and its folder's."""
    shape = math.ceil(len(tiles) / SHEET_COLUMNS), SHEET_COLUMNS
    white = np.full((math.prod(shape), 3), 255)
    made = _page(tiles, range(len(tiles)), white, shape, title, caption=NAME_HEIGHT)
    family = families(names, "DejaVu Sans Mono")
    cell_height = tiles.shape[-1] + 2 * FRAME + NAME_HEIGHT
    for position, name in enumerate(names):
        row, column = divmod(position, SHEET_COLUMNS)
        top = row + 1 - (NAME_HEIGHT + FRAME / 2) / cell_height
        label = "\n".join(plain(line) for line in _two_lines(name))
        made.axes[0].text(column + 0.5, top, label, ha="center", va="top", size=NAME_POINTS, family=family)
    return made


def _two_lines(path: str) -> tuple[str, str]:
    """A file's folder and name, or the two ends of a name that has no folder."""
    folder, _, name = path.rpartition("/")
    if folder:
        return _end(folder + "/"), _end(name)
    start = name[: _fitting(name)]
    return start, _end(name.removeprefix(start))


def _end(text: str) -> str:
    n_fitting = _fitting(text[::-1])
    return text if n_fitting == len(text) else "…" + text[len(text) - n_fitting + 1 :]


def _fitting(text: str) -> int:
    """How many of its first characters fit on a line. Chinese ones are twice as wide."""
    widths = np.cumsum([2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text])
    return int(np.count_nonzero(widths <= NAME_WIDTH))


class _Pixels(Artist):
    """An RGB image in a figure's lower left corner, as it is. `figimage` takes longer than the rest of the figure."""

    def __init__(self, image: np.ndarray) -> None:
        super().__init__()
        opaque = np.full(image.shape[:2], 255, np.uint8)
        self.bottom_up = np.dstack([image[::-1], opaque])

    def draw(self, renderer: RendererBase) -> None:
        context = renderer.new_gc()
        renderer.draw_image(context, 0, 0, self.bottom_up)
        context.restore()


def _page(
    tiles: Tensor, cells: Sequence[int], colours: np.ndarray, shape: tuple[int, int], title: str, caption: int = 0
) -> Figure:
    """One image of all the cells, pixel for pixel, on axes that count columns and rows."""
    rows, columns = shape
    side = tiles.shape[-1]
    height, width = side + 2 * FRAME + caption, side + 2 * FRAME
    canvas = np.tile(colours.astype(np.uint8)[:, None, None], (1, height, width, 1))
    canvas[list(cells), FRAME : FRAME + side, FRAME : FRAME + side] = tiles.permute(0, 2, 3, 1).numpy()
    canvas = canvas.reshape(rows, columns, height, width, 3).swapaxes(1, 2).reshape(rows * height, -1, 3)

    page_width, page_height = max(columns * width, LEAST_WIDTH), rows * height + TITLE_HEIGHT
    made = figure()
    made.set_layout_engine("none")
    made.set_size_inches(page_width / made.dpi, page_height / made.dpi)
    made.add_artist(_Pixels(canvas))
    axes = made.add_axes((0, 0, columns * width / page_width, rows * height / page_height), zorder=1)
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.set_axis_off()
    made.text(FRAME / page_width, 1 - TITLE_HEIGHT / 2 / page_height, title, va="center")
    return made
