"""Filters learned from patches of pictures, and the statistics of their edges."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from torchml.plots import figure

if TYPE_CHECKING:
    from torchml.scenes.edges import Edges


def filters(images: Tensor, title: str = "Filters", crop: int | None = None) -> Figure:
    """(filters, side, side) in a grid, each scaled to its own peak and, given `crop`, cut to the square around it."""
    if crop and crop < images.shape[-1]:
        images = torch.stack([_around_peak(image, crop) for image in images])
    columns = math.ceil(len(images) ** 0.5)
    images = images / images.abs().amax((1, 2), keepdim=True)
    n_blanks = -len(images) % columns
    cells = torch.nn.functional.pad(images, (0, 1, 0, 1, 0, n_blanks), value=torch.nan)  # a gap after each
    made = figure(7.5, 7.8)
    axes = made.subplots()
    grid = cells.unflatten(0, (-1, columns)).transpose(1, 2).flatten(2).flatten(0, 1)
    axes.imshow(grid.numpy(), "gray", vmin=-1, vmax=1, interpolation="nearest")
    axes.set(title=title)
    axes.set_axis_off()
    return made


def _around_peak(image: Tensor, side: int) -> Tensor:
    peak = divmod(int(image.abs().argmax()), image.shape[1])
    top, left = (min(max(at - side // 2, 0), len(image) - side) for at in peak)
    return image[top : top + side, left : left + side]


def curves(lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], across: str) -> Figure:
    """The contrast along each named line of (positions, values)."""
    made = figure(7, 4.2)
    axes = made.subplots()
    for name, (positions, values) in lines.items():
        axes.plot(positions, values, label=name, marker="." if len(values) < 30 else "")
    axes.set(xlabel=across, ylabel="E[log cosh y]")
    axes.legend(frameon=False)
    return made


def edges(studies: Mapping[str, tuple["Edges", int]]) -> Figure:
    """Positions, orientations, lengths and length to width ratios, with a row for each study's edges and patch side."""
    made = figure(13, 3.2 * len(studies))
    for row, (name, (found, side)) in zip(made.subplots(len(studies), 4, squeeze=False), studies.items(), strict=True):
        row[0].plot(found.x, found.y, ".", markersize=2)
        row[0].set(title=f"{name}: positions", xlim=(0, side), ylim=(side, 0), aspect="equal")
        histograms = {
            "orientation, degrees": (found.orientation.rad2deg(), 0, 180),
            "length, pixels": (found.length, 0, 10),
            "length to width": (found.length / found.width, 1, 11),
        }
        for axes, (label, (values, low, high)) in zip(row[1:], histograms.items(), strict=True):
            shares = np.full(len(values), 100 / len(values))
            axes.hist(values.nan_to_num(high).clamp(low, high).numpy(), 20, (low, high), weights=shares)
            axes.set(xlabel=label, ylabel="percent")
    return made
