"""Figures made of thumbnails, which are (pictures, 3, side, side) as bytes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from torch import Tensor

from torchml.plots import figure, plain

FRAME = 4  # pixels around each thumbnail
SHEET_COLUMNS = 8


def mosaic(tiles: Tensor, units: Tensor, unit_clusters: Tensor, shape: tuple[int, int]) -> Figure:
    """The map, with `tiles[i]` in unit `units[i]` and every unit in the colour of its cluster."""
    clusters = unit_clusters.numpy()
    colours = colormaps["tab20"]((2 * clusters + clusters // 10) % 20, bytes=True)[:, :3]
    made = _page(tiles, units.tolist(), colours, shape, "A typical picture of each unit; colours are clusters")
    cells = np.stack(np.divmod(np.arange(len(clusters)), shape[1]), axis=1)
    for cluster in np.unique(clusters):
        own = cells[clusters == cluster]
        row, column = own[np.square(own - own.mean(0)).sum(1).argmin()]
        outlined = [withStroke(linewidth=4, foreground="white")]
        made.axes[0].text(column + 0.08, row + 0.08, cluster, va="top", size=16, weight="bold", path_effects=outlined)
    return made


def contact_sheet(tiles: Tensor, names: Sequence[str], title: str) -> Figure:
    """Pictures in reading order, each with the end of its file's name."""
    shape = math.ceil(len(tiles) / SHEET_COLUMNS), SHEET_COLUMNS
    made = _page(tiles, range(len(tiles)), np.full((math.prod(shape), 3), 255), shape, title, caption=12)
    for position, name in enumerate(names):
        row, column = divmod(position, SHEET_COLUMNS)
        label = plain(name if len(name) <= 17 else "…" + name[-16:])
        made.axes[0].text(column + 0.5, row + 0.98, label, ha="center", va="bottom", size=7)
    return made


def _page(
    tiles: Tensor, cells: Sequence[int], colours: np.ndarray, shape: tuple[int, int], title: str, caption: int = 0
) -> Figure:
    """One image of all the cells, pixel for pixel, on axes that count columns and rows."""
    (rows, columns), side = shape, tiles.shape[-1]
    height, width = side + 2 * FRAME + caption, side + 2 * FRAME
    canvas = np.tile(colours.astype(np.uint8)[:, None, None], (1, height, width, 1))
    canvas[list(cells), FRAME : FRAME + side, FRAME : FRAME + side] = tiles.permute(0, 2, 3, 1).numpy()
    canvas = canvas.reshape(rows, columns, height, width, 3).swapaxes(1, 2).reshape(rows * height, -1, 3)

    made, total = figure(), np.array([max(columns * width, 520), rows * height + 36])
    made.set_layout_engine("none")
    made.set_size_inches(total / made.dpi)
    made.figimage(canvas, origin="upper")  # unlike `imshow`, it resamples nothing
    axes = made.add_axes((0, 0, columns * width / total[0], rows * height / total[1]), zorder=1)
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.set_axis_off()
    made.text(8 / total[0], 1 - 18 / total[1], title, va="center")
    return made
