"""Self-organizing maps, drawn on their own lattice."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Colormap, ListedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import AffineDeltaTransform
from torch import Tensor

from torchml.plots import figure, plain
from torchml.plots.cells import Edge, borders, outlines
from torchml.plots.fonts import families
from torchml.som import temporal
from torchml.som.start import principal_axes
from torchml.tables.wording import ticks

if TYPE_CHECKING:
    from torchml.som.lattice import Lattice

MOST_PLANES, MOST_NAMES = 36, 20
MOST_WORDS = 7  # in the key of a category's plane
EXTREME = 0.02  # the share of the units at each end that lie beyond a colour scale
CURVE_SIZE = 0.72  # of the distance between units, so that a curve stays in its cell
SHADES, SCALE_TICKS = 32, 4  # of a colour scale
SCALE_SIDES, SCALE_TIP = (1.03, 1.08), 0.05  # as shares of the map's width and height
GREY = "#d9d9d9"
SMALL_KEY: dict[str, Any] = {
    "frameon": False,
    "handlelength": 0.8,
    "borderaxespad": 0,
    "handletextpad": 0.4,
}


def u_matrix(lattice: "Lattice", values: Tensor, clusters: Tensor | None = None) -> Figure:
    """Dark ridges are where neighbouring units lie far apart: the borders of clusters."""
    return _single(lattice, values, "U-matrix: mean distance to the neighbours", "bone_r", clusters)


def hits(lattice: "Lattice", counts: Tensor, clusters: Tensor | None = None) -> Figure:
    """How many rows each unit wins. Units that win none are grey."""
    return _single(lattice, counts.float().where(counts > 0, torch.nan), "Rows in each unit", "YlGnBu", clusters)


def planes(
    lattice: "Lattice",
    weights: Tensor,
    names: Sequence[Any] = (),
    clusters: Tensor | None = None,
    shades: Tensor | None = None,
    words: Sequence[Sequence[str] | None] = (),
) -> Figure:
    """One map for each column, coloured by the units' values, with the borders of their `clusters`.

    Args:
        shades: What to colour by, if it is not the values themselves but rises with them, as a logarithm does.
        words: For each column of categories, the words that its values are positions in.
    """
    names = list(names or range(weights.shape[1]))[:MOST_PLANES]
    width, height = _size(lattice, 2.3)
    key_width = 1.5 if any(words) else 0.9
    n_columns = min(math.ceil(math.sqrt(len(names) * 1.2 * height / (width + key_width))), len(names))
    n_rows = math.ceil(len(names) / n_columns)
    made = figure(n_columns * (width + key_width), n_rows * (height + 0.4) + 0.1)
    edges = _borders(lattice, clusters)
    fonts = families([*map(str, names), *(word for own in words for word in own or ())])
    for number, name in enumerate(names):
        axes = made.add_subplot(n_rows, n_columns, number + 1)
        axes.set_title(plain(name, 28), fontsize=10, family=fonts, y=1)
        values = weights[:, number]
        own_words = words[number] if words else None
        if own_words is None:
            _paint_amounts(axes, lattice, values, values if shades is None else shades[:, number])
        else:
            keys = _paint_words(axes, lattice, values.long(), own_words, MOST_WORDS, 17)
            axes.legend(
                handles=keys, loc="upper left", bbox_to_anchor=(1, 1), prop={"family": fonts, "size": 8}, **SMALL_KEY
            )
        _outline(axes, edges)
    if len(names) < weights.shape[1]:
        made.suptitle(f"The first {len(names)} of {weights.shape[1]} columns")
    return made


def classes(
    lattice: "Lattice", codes: Tensor, names: Sequence[Any], title: str = "Classes", clusters: Tensor | None = None
) -> Figure:
    """Each unit in the colour of its class or cluster, given as a position in `names`."""
    width, height = _size(lattice, 6)
    longest = min(max(len(str(name)) for name in names), 70)
    made = figure(width + 1 + longest / 13, max(height, min(len(names), MOST_NAMES) / 4.5) + 0.8)
    axes = made.subplots()
    keys = _paint_words(axes, lattice, codes, names, MOST_NAMES, longest)
    fonts = families([title, *map(str, names)])
    made.legend(handles=keys, loc="outside right center", frameon=False, prop={"family": fonts})
    _outline(axes, _borders(lattice, clusters))
    axes.set_title(plain(title), family=fonts)
    return made


def colour_limits(values: np.ndarray) -> tuple[float, float]:
    """The ends of a colour scale that a few extreme units cannot stretch."""
    known = np.sort(values[np.isfinite(values)])
    if len(known) == 0:
        return 0.0, 1.0
    n_beyond = math.ceil(EXTREME * len(known))
    inner = known[n_beyond:-n_beyond]
    if len(inner) == 0 or inner[0] == inner[-1]:
        inner = known
    return float(inner[0]), float(inner[-1])


def word_colours(codes: Sequence[int], most: int) -> dict[int, str]:
    """A colour for each of the `most` commonest codes. Small codes keep theirs from one figure to the next."""
    shown = sorted(code for code, _ in Counter(codes).most_common(most))
    paired = [to_hex(colour) for colour in colormaps["tab20"](range(20))]
    palette = paired[::2] + paired[1::2]  # the strong shades first
    places = shown if shown[-1] < len(palette) else range(len(shown))
    return {code: palette[place] for code, place in zip(shown, places, strict=True)}


def overview(lattice: "Lattice", weights: Tensor, u_matrix: Tensor, rows: Tensor) -> Figure:
    """The net of units over the rows, in the rows' two principal directions, beside the U-matrix."""
    rows = torch.where(rows.isnan(), weights.mean(0), rows).double()
    mean = rows.mean(0)
    principal = principal_axes(rows - mean)[1][:2]
    directions = rows.new_zeros(2, len(mean))  # a single feature has no second direction
    directions[: len(principal)] = principal * principal.sum(1, keepdim=True).sign()  # so that frames do not flip
    rows, units = (rows - mean) @ directions.T, (weights - mean) @ directions.T
    made = figure(10, 4.6)
    left, right = made.subplots(1, 2)
    left.plot(*rows.T, ".", color="#9db8d2", markersize=3)
    a, b = lattice.links[:, lattice.links[0] < lattice.links[1]]
    net = torch.stack([units[a], units[b], units[b] * torch.nan], dim=1).flatten(0, 1)  # NaN lifts the pen
    left.plot(*net.T, color="#b4532a", linewidth=0.6)
    left.set(title="Units among the rows", xticks=[], yticks=[])
    _paint(right, lattice, u_matrix, "bone_r")
    right.set_title("U-matrix")
    return made


def receptive_fields(lattice: "Lattice", x: Tensor, winners: Tensor, lags: int = 20) -> Figure:
    """In each unit's cell, the mean past of the first feature at the steps that it wins. The dot is the present."""
    fields = temporal.receptive_fields(x, winners, len(lattice), min(lags, len(x)))[..., 0].flip(1).double()
    used = fields[:, 0].isfinite()
    low, high = fields[used].min(), fields[used].max()
    levels = ((fields - low) / (high - low)).nan_to_num(0)
    times = torch.linspace(0, 1, fields.shape[1]).expand_as(fields)
    curves = CURVE_SIZE * torch.stack([times - 0.5, 0.5 - levels], dim=2)  # y runs downward
    curves = (curves + lattice.positions[:, None])[used]
    width, height = _size(lattice, 8)
    made = figure(width, height + 0.5)
    axes = made.subplots()
    axes.add_collection(PolyCollection(outlines(lattice), facecolors="#f3f3f3", edgecolors="white"))
    axes.add_collection(LineCollection(curves.tolist(), colors="#1f4e79", linewidths=1))
    axes.plot(*curves[:, -1].T, ".", color="#b4532a", markersize=4)
    _frame(axes)
    axes.set_title(f"Receptive fields: the last {fields.shape[1]} steps")
    return made


def _single(lattice: "Lattice", values: Tensor, title: str, colours: str, clusters: Tensor | None) -> Figure:
    width, height = _size(lattice, 6)
    made = figure(width + 1.2, height + 0.8)
    axes = made.subplots()
    painted = _paint(axes, lattice, values, colours)
    painted.set_clim(colour_limits(np.ma.filled(painted.get_array(), np.nan)))
    made.colorbar(painted, cax=axes.inset_axes((1.03, 0, 0.035, 1)), extend="both")
    _outline(axes, _borders(lattice, clusters))
    axes.set_title(title)
    return made


def _paint_amounts(axes: Axes, lattice: "Lattice", values: Tensor, shades: Tensor) -> None:
    painted = _paint(axes, lattice, shades)
    shades, values = (each.detach().cpu().double().sort().values for each in (shades, values))
    low, high = colour_limits(shades.numpy())
    painted.set_clim(low, high)
    labels = ticks(np.interp(np.linspace(low, high, SCALE_TICKS if high > low else 1), shades, values))
    _scale(axes, painted.get_cmap(), labels)


def _scale(axes: Axes, colours: Colormap, labels: list[str]) -> None:
    """A colour scale beside the map. matplotlib's has axes of its own, and takes longer to draw than the map."""
    heights = np.linspace(SCALE_TIP, 1 - SCALE_TIP, SHADES + 1)
    left, right = SCALE_SIDES
    middle = (left + right) / 2
    bands = [[(left, low), (right, low), (right, high), (left, high)] for low, high in pairwise(heights)]
    bands[0].insert(1, (middle, 0))  # the tips say that some units lie beyond the scale
    bands[-1].insert(3, (middle, 1))
    shades = colours(np.linspace(0, 1, SHADES))
    scale = PolyCollection(bands, color=shades, linewidths=0.3, transform=axes.transAxes, clip_on=False)
    axes.add_collection(scale, autolim=False).set_in_layout(False)
    for height, label in zip(np.linspace(heights[0], heights[-1], len(labels)), labels, strict=True):
        axes.text(right, height, f" {label}", transform=axes.transAxes, fontsize=8, va="center")


def _paint_words(
    axes: Axes, lattice: "Lattice", codes: Tensor, words: Sequence[Any], most: int, longest: int
) -> list[Patch]:
    """The key, for a legend."""
    colours = word_colours(codes.tolist(), most)
    palette = ListedColormap([colours.get(code, GREY) for code in range(len(words))])
    _paint(axes, lattice, codes, palette).set_clim(-0.5, len(words) - 0.5)
    return [Patch(color=colour, label=plain(words[code], longest)) for code, colour in colours.items()]


def _borders(lattice: "Lattice", clusters: Tensor | None) -> list[Edge]:
    return [] if clusters is None else borders(outlines(lattice), clusters.tolist())


def _outline(axes: Axes, edges: list[Edge]) -> None:
    """White under black shows on any colour."""
    lifted = np.full((len(edges), 1, 2), np.nan)  # NaN lifts the pen, so that all the edges are one line
    x, y = np.concatenate([np.reshape(edges, (-1, 2, 2)), lifted], axis=1).reshape(-1, 2).T
    for colour, width in [("white", 2.0), ("black", 0.9)]:
        axes.plot(x, y, color=colour, linewidth=width, solid_capstyle="round", scalex=False, scaley=False)


def _paint(axes: Axes, lattice: "Lattice", values: Tensor, colours: Any = "viridis") -> Any:
    numbers = values.detach().cpu().double().flatten().numpy()
    colours = colormaps.get_cmap(colours).with_extremes(bad="#eeeeee")
    painted: Any
    if lattice.topology == "rectangular":
        painted = axes.imshow(numbers.reshape(lattice.shape), colours, interpolation="nearest")
    else:
        cells = outlines(lattice)
        style: dict[str, Any] = {"array": numbers, "cmap": colours, "edgecolors": "face", "linewidths": 0.3}
        if lattice.topology == "hexagonal":  # one shape at many places is several times as quick to draw
            style["offsets"] = lattice.positions.numpy()
            style["offset_transform"] = AffineDeltaTransform(axes.transData)  # type: ignore[arg-type]
        painted = PolyCollection(cells[:1] if "offsets" in style else cells, **style)
        axes.add_collection(painted, autolim=False)
        axes.update_datalim(np.concatenate(cells))
    _frame(axes)
    return painted


def _frame(axes: Axes) -> None:
    axes.margins(0)
    axes.autoscale_view()
    axes.yaxis.set_inverted(True)  # row 0 at the top
    axes.set_aspect("equal")
    axes.set_axis_off()


def _size(lattice: "Lattice", longest: float) -> tuple[float, float]:
    extent = lattice.positions.amax(0) + 1
    width, height = (longest * extent / extent.max()).clamp(min=longest / 4).tolist()
    return width, height
