"""Where a map's units lie, which of them are neighbours, and smoothing over them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from torchml.errors import InputError

TOPOLOGIES = ("rectangular", "hexagonal", "triangular", "random")
DISTANCES = ("euclidean", "manhattan", "chebyshev", "hops")
NEIGHBOURHOODS = ("gaussian", "bubble")
HEIGHT = math.sqrt(3) / 2  # of an equilateral triangle
TABLE_VALUES = 2**22  # the most distances between units that are held at once


@dataclass(frozen=True)
class Lattice:
    """Units numbered row by row, with neighbours one apart.

    Square cells have four neighbours, hexagons six and triangles three. A random lattice is a hexagonal one
    whose units are shifted by `seed`, and keep their neighbours. `wrap` joins opposite edges.

    >>> Lattice((3, 2), "hexagonal", distance="hops").distances()[0].tolist()
    [0.0, 1.0, 1.0, 2.0, 2.0, 2.0]
    """

    shape: tuple[int, int]
    topology: str = "rectangular"
    wrap: bool = False
    distance: str = "euclidean"
    seed: int = 0

    def __post_init__(self) -> None:
        rows, columns = self.shape
        sides = {"rectangular": (), "triangular": (rows, columns)}.get(self.topology, (rows,))
        if self.wrap and any(side > 1 and side % 2 for side in sides):
            even = "both sides" if self.topology == "triangular" else "the number of rows"
            raise InputError(f"a {self.topology} map of {rows} x {columns} cannot wrap: make {even} even")
        if self.topology == "triangular" and columns == 1 < rows:
            raise InputError(f"one column of triangles falls apart: use the shape (1, {rows})")

    def __len__(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def cells(self) -> Tensor:
        """The row and column of each unit."""
        return torch.cartesian_prod(*map(torch.arange, self.shape))

    @cached_property
    def positions(self) -> Tensor:
        """The x and y of each unit."""
        if self.topology != "random":
            return self._regular
        shifts = torch.rand(len(self), 2, generator=torch.Generator().manual_seed(self.seed)) - 0.5
        return self._regular + 0.5 * shifts

    @cached_property
    def _regular(self) -> Tensor:
        row, column = self.cells.double().T
        if self.topology == "rectangular":
            return torch.stack([column, row], dim=1)
        if self.topology == "triangular":
            return torch.stack([column * HEIGHT, 1.5 * row + (row + column) % 2 / 2], dim=1)
        return torch.stack([column + row % 2 / 2, row * HEIGHT], dim=1)

    @cached_property
    def _periods(self) -> tuple[float, float]:
        steps = {"rectangular": (1, 1), "triangular": (HEIGHT, 1.5)}.get(self.topology, (1, HEIGHT))
        x, y = (step * n if self.wrap and n > 1 else math.inf for step, n in zip(steps, self.shape[::-1], strict=True))
        return x, y

    def _apart(self, a: Tensor, b: Tensor, axis: int) -> Tensor:
        """The distance between coordinates along one axis, the short way round."""
        apart = (a - b).abs()
        return apart.minimum((self._periods[axis] - apart).abs()) if self.wrap else apart

    def _offsets(self, points: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return self._apart(points[a, 0], points[b, 0], 0), self._apart(points[a, 1], points[b, 1], 1)

    def hops(self, a: Tensor, b: Tensor) -> Tensor:
        """The fewest steps from neighbour to neighbour between units `a` and `b`."""
        dx, dy = self._offsets(self._regular, a, b)
        if self.topology == "rectangular":
            return dx + dy
        if self.topology == "triangular":  # each step up or down needs one sideways before the next
            rows = (dy / 1.5).round()
            return torch.maximum(rows + dx / HEIGHT, 2 * dy - rows).round()
        rows = dy / HEIGHT  # each also moves half a column
        return torch.maximum(rows, rows / 2 + dx).round()

    def distances(self, units: slice = slice(None)) -> Tensor:
        """From these units to all."""
        b = torch.arange(len(self))
        if self.distance == "hops":
            return self.hops(b[units, None], b)
        combine = {"euclidean": torch.hypot, "manhattan": torch.add, "chebyshev": torch.maximum}[self.distance]
        return combine(*self._offsets(self.positions, b[units, None], b))  # type: ignore[operator]

    def touch(self, a: Tensor, b: Tensor) -> Tensor:
        """Whether units are neighbours or, on a rectangular lattice, share a corner."""
        if self.topology == "rectangular":
            return torch.maximum(*self._offsets(self._regular, a, b)) <= 1
        return self.hops(a, b) <= 1

    @cached_property
    def links(self) -> Tensor:
        """Every ordered pair of neighbours, as (2, pairs)."""
        around = (self.cells[:, None] + torch.cartesian_prod(*[torch.arange(-1, 2)] * 2)) % torch.tensor(self.shape)
        a, b = torch.arange(len(self))[:, None], around[..., 0] * self.shape[1] + around[..., 1]
        pairs = (a * len(self) + b)[self.hops(a, b) == 1].unique()
        return torch.stack([pairs // len(self), pairs % len(self)])

    def smooth(self, values: Tensor, radius: Tensor, neighbourhood: str = "gaussian") -> Tensor:
        """sum_j h(i, j) values_j for each unit i of (maps, units, channels), with a radius for each map."""
        radius = radius.to(values)[:, None, None]
        if neighbourhood == "gaussian" and self.distance == "euclidean" and self.topology != "random":
            return self._smooth_separably(values, radius)
        size = max(TABLE_VALUES // (len(self) * len(values)), 1)
        parts = []
        for start in range(0, len(self), size):
            units = slice(start, start + size)
            distances = (self._table[units] if len(self) ** 2 <= TABLE_VALUES else self.distances(units)).to(values)
            h = gaussian(distances, radius) if neighbourhood == "gaussian" else (distances <= radius + 1e-6).to(values)
            parts.append(h @ values)
        return torch.cat(parts, dim=1)

    @cached_property
    def _table(self) -> Tensor:
        return self.distances()

    @cached_property
    def _grid(self) -> tuple[Tensor, Tensor, Tensor]:
        """The distances between the distinct xs and between the distinct ys, and each unit's place on their grid."""
        (xs, column), (ys, row) = (axis.unique(return_inverse=True) for axis in self._regular.T)
        return self._apart(xs[:, None], xs, 0), self._apart(ys[:, None], ys, 1), row * len(xs) + column

    def _smooth_separably(self, values: Tensor, radius: Tensor) -> Tensor:
        """A Gaussian is one along x times one along y, so two small products replace a units x units one."""
        dx, dy, place = (part.to(values.device) for part in self._grid)
        n_maps, _, n_channels = values.shape
        full = len(dx) * len(dy) == len(self) and self.topology == "rectangular"
        grid = values if full else values.new_zeros(n_maps, len(dy) * len(dx), n_channels).index_copy_(1, place, values)
        grid = gaussian(dy.to(values), radius) @ grid.reshape(n_maps, len(dy), -1)
        grid = gaussian(dx.to(values), radius)[:, None] @ grid.view(n_maps, len(dy), len(dx), n_channels)
        return grid.flatten(1, 2) if full else grid.flatten(1, 2).index_select(1, place)


def gaussian(distances: Tensor, radius: Tensor) -> Tensor:
    exponent = (distances / radius).square() / 2
    return (-exponent).exp().masked_fill_(exponent > 230, 0)  # so that no product is a slow, denormal number


shared_lattice = lru_cache(maxsize=32)(Lattice)  # equal maps compute their tables once
