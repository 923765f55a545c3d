"""A map's size and its starting weights, from a sample of the rows."""

import math
from functools import cached_property

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.som.lattice import Lattice

SAMPLE_ROWS = 2048


class Start:
    """Starting weights within the range of each column, since a unit that no row reaches stays where it began."""

    def __init__(self, rows: Tensor) -> None:
        """`rows` are (rows, features), without gaps."""
        self.rows = rows

    @cached_property
    def _plane(self) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, and the two largest standard deviations with their directions."""
        mean = self.rows.mean(0)
        size = (self.rows - mean).abs().max().clamp(min=torch.finfo(mean.dtype).tiny)
        rows = (self.rows - mean) / size
        n_features = rows.shape[1]
        basis = torch.randn(n_features, min(n_features, 10), generator=torch.Generator().manual_seed(0)).to(rows)
        for _ in range(4):  # subspace iteration, so that wide rows need no covariance
            basis = torch.linalg.qr(rows.T @ (rows @ basis)).Q
        variances, axes = torch.linalg.eigh((rows @ basis).T @ (rows @ basis) / len(rows))
        spreads = torch.cat([variances.flip(0).clamp(min=0).sqrt(), variances.new_zeros(1)])[:2] * size
        axes = (basis @ axes).T.flip(0)[:2].expand(2, -1)
        return mean, spreads, axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()

    def shape(self, n_rows: int) -> tuple[int, int]:
        """About 5 sqrt(rows) units, with sides in the ratio of the two largest spreads, up to 2 (Vesanto 2000)."""
        n_units, (longer, shorter) = min(5 * math.sqrt(n_rows), 10_000), self._plane[1].tolist()
        ratio = min(longer / shorter, 2) if shorter else 2
        rows = max(round(math.sqrt(n_units / ratio) / 2), 1) * 2  # even sides can wrap
        return rows, max(round(n_units / rows / 2) * 2, rows)

    def pca(self, lattice: Lattice) -> Tensor:
        """A flat sheet over the two principal axes, the largest along the longer side."""
        mean, spreads, axes = self._plane
        if spreads[1] < 1e-3 * spreads[0]:  # on a line, equal rows of units would never part: lay the sheet aslant
            spreads, axes = spreads[0] * spreads.new_tensor([1, 1 / math.pi]), axes[[0, 0]]
        places = lattice.positions - lattice.positions.mean(0)
        places = places if lattice.shape[1] >= lattice.shape[0] else places.flip(1)
        extent = places.abs().amax(0) * torch.tensor([max(lattice.shape) > 1, min(lattice.shape) > 1])
        sheet = mean + (1.5 * places / extent).nan_to_num(0, 0, 0).to(mean) * spreads @ axes
        return sheet.clamp(*self._range)

    @cached_property
    def _range(self) -> tuple[Tensor, Tensor]:
        return self.rows.amin(0), self.rows.amax(0)

    def sample(self, lattice: Lattice, generator: torch.Generator) -> Tensor:
        """Random rows, repeated only if there are more units than rows."""
        chosen = torch.randperm(max(len(self.rows), len(lattice)), generator=generator)[: len(lattice)]
        return self.rows[chosen % len(self.rows)]


def typical_rows(data: Data, n_units: int) -> Tensor:
    """A sample in which each row has its weight's chance."""
    size = max(SAMPLE_ROWS, n_units)
    if data.weights is None:
        return data[data.draw(size)]
    marks = (torch.arange(size) + 0.5).double() / size * data.weights.sum()
    return data[torch.searchsorted(data.weights.cumsum(0), marks)]


def column_moments(data: Data, shift: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of each column, over the cells that are there."""

    def sums(x: Tensor, weights: Tensor | None = None) -> tuple[Tensor, ...]:
        x, weights = x.double() - shift, x.new_ones(len(x)) if weights is None else weights
        parts = (x == x).double(), x.nan_to_num_(0), x.square()
        return tuple(torch.tensordot(weights.double(), part, dims=1) for part in parts)

    n_cells, total, squares = data.reduce(sums, data.weights)
    for *_, column in (n_cells == 0).nonzero()[:1].tolist():
        raise InputError(f"{data.name(column)} has no values: drop it")
    offset = total / n_cells
    return shift + offset, (squares / n_cells - offset.square()).clamp(min=0).sqrt()
