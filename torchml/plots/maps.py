"""Self-organizing maps, drawn on their own lattice."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from torchml.plots import figure, plain

if TYPE_CHECKING:
    from torchml.som.lattice import Lattice

MOST_PLANES, MOST_NAMES = 36, 20


def u_matrix(lattice: "Lattice", values: Tensor) -> Figure:
    """Dark ridges are where neighbouring units lie far apart: the borders of clusters."""
    return _single(lattice, values, "U-matrix: mean distance to the neighbours", "bone_r")


def hits(lattice: "Lattice", counts: Tensor) -> Figure:
    return _single(lattice, counts.float().where(counts > 0, torch.nan), "Rows in each unit", "YlGnBu")


def planes(lattice: "Lattice", weights: Tensor, names: Sequence[Any] = ()) -> Figure:
    """One map for each feature, coloured by the units' values."""
    names = list(names or range(weights.shape[1]))[:MOST_PLANES]
    width, height = _size(lattice, 2.3)
    n_columns = min(math.ceil(math.sqrt(len(names) * 1.4 * height / width)), len(names))
    n_rows = math.ceil(len(names) / n_columns)
    made = figure(n_columns * (width + 0.9), n_rows * (height + 0.4) + 0.1)
    for number, name in enumerate(names):
        axes = made.add_subplot(n_rows, n_columns, number + 1)
        axes.set_title(plain(name, 28), fontsize=10)
        bar = made.colorbar(_paint(axes, lattice, weights[:, number]), cax=axes.inset_axes((1.03, 0, 0.05, 1)))
        bar.ax.tick_params(labelsize=8)
        bar.ax.locator_params(nbins=4)
    if len(names) < weights.shape[1]:
        made.suptitle(f"The first {len(names)} of {weights.shape[1]} columns")
    return made


def classes(lattice: "Lattice", codes: Tensor, names: Sequence[Any], title: str = "Classes") -> Figure:
    """Each unit in the colour of its class or cluster, given as a position in `names`."""
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = [palette(code % palette.N) for code in range(len(names))]
    width, height = _size(lattice, 6)
    made = figure(width + 2, height + 0.8)
    axes = made.subplots()
    _paint(axes, lattice, codes, ListedColormap(colours)).set_clim(-0.5, len(names) - 0.5)
    keys = [Patch(color=colour, label=plain(name, 22)) for colour, name in zip(colours, names, strict=True)]
    made.legend(handles=keys[:MOST_NAMES], loc="outside right center", frameon=False)
    axes.set_title(plain(title))
    return made


def overview(lattice: "Lattice", weights: Tensor, u_matrix: Tensor, rows: Tensor) -> Figure:
    """The net of units over the rows, in the rows' two principal directions, beside the U-matrix."""
    rows = rows.double().nan_to_num(0) + rows.isnan() * weights.mean(0)
    mean = rows.mean(0)
    directions = torch.linalg.svd((rows - mean)[:500], full_matrices=False).Vh[:2]
    directions = directions * directions.sum(1, keepdim=True).sign()
    rows, units = (torch.nn.functional.pad((x - mean) @ directions.T, (0, 1))[:, :2] for x in (rows, weights))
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
    from torchml.som import temporal

    fields = temporal.receptive_fields(x, winners, len(lattice), min(lags, len(x)))[..., 0].flip(1).double()
    used = fields[:, 0].isfinite()
    low, high = fields[used].min(), fields[used].max()
    times = torch.linspace(-0.38, 0.38, fields.shape[1]).expand_as(fields)
    curves = torch.stack([times, 0.35 - 0.7 * (fields - low) / (high - low + 1e-300)], dim=2)
    curves = (curves + lattice.positions[:, None])[used]
    width, height = _size(lattice, 8)
    made = figure(width, height + 0.5)
    axes = made.subplots()
    axes.add_collection(PolyCollection(_cells(lattice), facecolors="#f3f3f3", edgecolors="white"))
    axes.add_collection(LineCollection(curves.tolist(), colors="#1f4e79", linewidths=1))
    axes.plot(*curves[:, -1].T, ".", color="#b4532a", markersize=4)
    _frame(axes)
    axes.set_title(f"Receptive fields: the last {fields.shape[1]} steps")
    return made


def _single(lattice: "Lattice", values: Tensor, title: str, colours: str) -> Figure:
    width, height = _size(lattice, 6)
    made = figure(width + 1.2, height + 0.8)
    axes = made.subplots()
    made.colorbar(_paint(axes, lattice, values, colours), cax=axes.inset_axes((1.03, 0, 0.035, 1)))
    axes.set_title(title)
    return made


def _paint(axes: Axes, lattice: "Lattice", values: Tensor, colours: Any = "viridis") -> Any:
    numbers = values.detach().cpu().double().flatten().numpy()
    colours = colormaps.get_cmap(colours).with_extremes(bad="#eeeeee")
    painted: Any
    if lattice.topology == "rectangular":
        painted = axes.imshow(numbers.reshape(lattice.shape), colours, interpolation="nearest")
    else:
        painted = PolyCollection(_cells(lattice), array=numbers, cmap=colours, edgecolors="face", linewidths=0.3)
        axes.add_collection(painted)
    _frame(axes)
    return painted


def _frame(axes: Axes) -> None:
    axes.margins(0)
    axes.autoscale_view()
    axes.yaxis.set_inverted(True)  # row 0 at the top
    axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)


def _size(lattice: "Lattice", longest: float) -> tuple[float, float]:
    extent = lattice.positions.amax(0) + 1
    width, height = (longest * extent / extent.max()).clamp(min=longest / 4).tolist()
    return width, height


def _cells(lattice: "Lattice") -> Any:
    """The corners of each unit's cell."""
    centres = lattice.positions.numpy()
    if lattice.topology == "random":
        return _nearest_regions(lattice)
    n_corners, reach, first = {"rectangular": (4, 0.5**0.5, 45), "hexagonal": (6, 3**-0.5, 30)}.get(
        lattice.topology, (3, 1, 90)
    )
    angles = np.radians(first + 360 * np.arange(n_corners) / n_corners)
    corners = reach * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    flipped = (lattice.cells.sum(1) % 2).numpy() * (n_corners == 3)
    return centres[:, None] + corners * (1 - 2 * flipped)[:, None, None]


def _nearest_regions(lattice: "Lattice") -> list[np.ndarray]:
    from scipy.spatial import Voronoi

    rows, columns = lattice.shape
    around = type(lattice)((rows + 4, columns + 4), "hexagonal")  # a fence of points closes the outer cells
    outside = ((around.cells < 2) | (around.cells >= torch.tensor([rows + 2, columns + 2]))).any(1)
    fence = (around.positions - around.positions[2 * (columns + 4) + 2])[outside]
    voronoi = Voronoi(torch.cat([lattice.positions, fence]).numpy())
    return [voronoi.vertices[voronoi.regions[region]] for region in voronoi.point_region[: len(lattice)]]
