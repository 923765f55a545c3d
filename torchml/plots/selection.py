"""Circle segments (Ankerst, Keim and Kriegel 1996)."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Wedge
from matplotlib.text import Text

from torchml.plots import figure, plain
from torchml.plots.fonts import families

if TYPE_CHECKING:
    from torch import Tensor

MOST_FEATURES, MOST_ROWS, MOST_RINGS = 100, 20_000, 80
RINGS_PER_ROOT = 1.5  # of the rows: with more rows there are more rings, and each is less noisy
PIXELS, HOLE = 1000, 0.12
GAP, GAPS = 0.005, 0.15  # of the radius: the white beside each slice, and the most of it beside all together
CLASSES = ["#222222", "#57b36b", "#9467bd", "#e7a1cf", "#8c564b", "#17becf", "#bcbd22", "#cccccc"]


def circle_segments(
    x: Any,
    labels: Any,
    scores: "Tensor",
    selected: "Tensor",
    names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    categories: Sequence[int] = (),
) -> Figure:
    """A slice for the class and one for each feature, clockwise from the best score.

    The rows run outward, sorted by class, and a ring's colour is the mean rank of its rows' values. So noise
    is pale, and a feature that tells the classes apart changes colour at the circles between them. With
    `class_names`, the labels are positions in it. The columns at `categories` hold codes, which have no order of
    their own and are ranked by their rows' mean class.
    """
    classes, numbers = np.unique(np.asarray(labels), return_inverse=True)
    classes = classes if class_names is None else np.array(class_names, dtype=object)[classes]
    stride = math.ceil(len(numbers) / MOST_ROWS)
    rows = np.argsort(numbers, kind="stable")[::stride]
    merit, kept = scores.cpu().numpy(), set(selected.tolist())
    drawn = sorted(range(len(merit)), key=lambda feature: (feature not in kept, -merit[feature]))[:MOST_FEATURES]
    features = sorted(drawn, key=lambda feature: -merit[feature])
    values = pd.DataFrame(np.asarray(x)[:, features][rows], columns=features)
    for feature in set(categories) & set(values):
        values[feature] = pd.Series(numbers[rows]).groupby(values[feature], dropna=False).transform("mean")

    means = _ring_means(values, numbers[rows])
    owners = means.index.get_level_values(0).to_numpy()
    palette = to_rgba_array(CLASSES)[np.arange(len(classes)) % len(CLASSES)]
    scale = ScalarMappable(Normalize(0.1, 0.9), colormaps["coolwarm"].with_extremes(bad="white"))
    colours = np.concatenate([palette[owners, None], scale.to_rgba(means.to_numpy())], axis=1)

    made = figure(10, 10)
    axes = made.subplots()
    axes.imshow(_disc(colours), extent=(-1, 1, -1, 1), origin="lower")
    for ring in np.flatnonzero(np.diff(owners)) + 1:
        axes.add_patch(Circle((0, 0), HOLE + (1 - HOLE) * ring / len(owners), fill=False, linewidth=0.8))
    _mark(axes, 0, len(features) + 1, "class", 0, True)
    for number, feature in enumerate(features, 1):
        name = plain(names[feature] if names else feature, 24)
        length = merit[feature] / merit.max() if merit.max() > 0 else 0
        _mark(axes, number, len(features) + 1, f"{name}  {merit[feature]:.2f}", length, feature in kept)
    axes.set(xlim=(-1.8, 1.8), ylim=(-1.8, 1.8))
    axes.set_axis_off()

    handles = [Patch(color=colour, label=plain(name, 20)) for name, colour in zip(classes, palette, strict=True)]
    axes.legend(handles=handles[:12], title="class, from the centre", loc="upper left", frameon=False)
    fonts = families([*(names or ()), *map(str, classes)])
    for text in axes.findobj(Text):
        text.set_fontfamily(fonts)
    bar = made.colorbar(scale, axes.inset_axes((0.03, 0.03, 0.16, 0.012)), location="top")
    bar.set_ticks([0.1, 0.5, 0.9], labels=["low", "median", "high"])
    shown = f"The best {len(features)} of {len(merit):,} features" if len(features) < len(merit) else "Features"
    axes.set_title(f"{shown}, clockwise by score. The selected ones are bold.")
    return made


def _ring_means(values: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
    """The mean rank of each column, from 0 to 1, by class and ring. No ring holds two classes, and each has one."""
    places = (values.rank() - 0.5) / values.count()
    per_ring = max(np.sqrt(len(values)) / RINGS_PER_ROOT, len(values) / MOST_RINGS)
    class_sizes = np.bincount(numbers)[numbers]
    rings_of_class = np.ceil(class_sizes / per_ring)
    rings = values.groupby(numbers).cumcount() * rings_of_class // class_sizes
    return places.groupby([numbers, rings]).mean()


def _disc(colours: np.ndarray) -> np.ndarray:
    """(rings, slices, RGBA) as a picture, with the first slice at the top."""
    n_rings, n_slices, _ = colours.shape
    right = np.linspace(-1, 1, PIXELS, dtype=np.float32)
    up = right[:, None]
    radius = np.sqrt(right**2 + up**2)
    around = np.arctan2(right, up) / (2 * np.pi) * n_slices + 0.5  # in slices
    slices = np.floor(around)
    across = around - slices
    rings = ((radius - HOLE) / (1 - HOLE) * n_rings).clip(0, n_rings - 1)
    cells = rings.astype(np.int32) * n_slices + slices.astype(np.int32) % n_slices
    to_edge = np.minimum(across, 1 - across) * radius * 2 * np.pi / n_slices
    is_blank = (radius < HOLE) | (radius > 1) | (to_edge < min(GAP, GAPS / n_slices))
    white = np.ones((1, 4))
    palette = np.concatenate([colours.reshape(-1, 4), white], dtype=np.float32)
    return palette.take(np.where(is_blank, -1, cells), axis=0)


def _mark(axes: Axes, number: int, n_slices: int, text: str, length: float, bold: bool) -> None:
    """A slice's score as a bar outside the disc, and its name beyond that."""
    angle, half = 90 - 360 * number / n_slices, min(150 / n_slices, 8)
    colour = "black" if bold else "0.45"
    reach = 0.1 * length
    axes.add_patch(Wedge((0, 0), 1.015 + reach, angle - half, angle + half, width=reach, color=colour, lw=0))
    right, up = 1.13 * np.cos(np.radians(angle)), 1.13 * np.sin(np.radians(angle))
    on_the_left = angle < -90
    turned: dict[str, Any] = {
        "rotation": angle + 180 if on_the_left else angle,
        "rotation_mode": "anchor",
        "ha": "right" if on_the_left else "left",
    }
    style: dict[str, Any] = {"color": colour, "weight": "bold" if bold else "normal", "size": 9 if n_slices < 50 else 7}
    axes.text(right, up, text, va="center", **turned, **style)
