"""Where a map's units lie, which of them are neighbours, and smoothing over them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torch.nn.functional import threshold

from torchml.errors import InputError
from torchml.rows import moved

TOPOLOGIES = ("rectangular", "hexagonal", "triangular", "random")
DISTANCES = ("euclidean", "manhattan", "chebyshev", "hops")
NEIGHBOURHOODS = ("gaussian", "bubble")
HEIGHT = math.sqrt(3) / 2  # of an equilateral triangle
STEPS = {"rectangular": (1, 1), "hexagonal": (1, HEIGHT), "triangular": (HEIGHT, 1.5), "random": (1, HEIGHT)}  # x, y
LARGEST_SHIFT = 0.25  # of a random lattice's units along each axis: no two then change places
TABLE_VALUES = 2**22  # the most distances between units that are held at once
ROUNDING = 1e-6  # a unit on the very rim of a bubble is inside it
SMALLEST_WEIGHT = 1e-100  # in a neighbourhood, so that no product of two is a slow, denormal number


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
        if self.topology == "triangular" and columns == 1 < rows:
            raise InputError(f"one column of triangles falls apart: use the shape (1, {rows})")
        if not self.wrap or self.topology == "rectangular":
            return
        # Hexagons repeat every second row, and triangles every second column too.
        sides, names = (self.shape, "both sides") if self.topology == "triangular" else ([rows], "the number of rows")
        if any(side > 1 and side % 2 == 1 for side in sides):
            raise InputError(f"a {self.topology} map of {rows} x {columns} cannot wrap: make {names} even")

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
        generator = torch.Generator().manual_seed(self.seed)
        shifts = 2 * torch.rand(len(self), 2, generator=generator, dtype=torch.float32) - 1
        return self._regular + LARGEST_SHIFT * shifts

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
        """The lengths after which x and y come round again, if the lattice wraps."""
        rows, columns = self.shape
        x_step, y_step = STEPS[self.topology]
        return x_step * columns if columns > 1 else math.inf, y_step * rows if rows > 1 else math.inf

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
        n_units, steps = len(self), torch.arange(-1, 2)
        around = (self.cells[:, None] + torch.cartesian_prod(steps, steps)) % torch.tensor(self.shape)
        units = torch.arange(n_units)[:, None]
        candidates = around[..., 0] * self.shape[1] + around[..., 1]
        pairs = (units * n_units + candidates)[self.hops(units, candidates) == 1].unique()
        return torch.stack([pairs // n_units, pairs % n_units])

    def smooth(self, values: Tensor, radius: Tensor | float, neighbourhood: str = "gaussian") -> Tensor:
        """sum_j h(i, j) values_j for each unit i of (maps, units, channels), with one radius or one for each map."""
        if isinstance(radius, Tensor):
            radius = radius.to(values).view(-1, 1, 1)
        if neighbourhood == "gaussian" and self.distance == "euclidean" and self.topology != "random":
            return self._smooth_separably(values, radius)
        n_radii = len(radius) if isinstance(radius, Tensor) else 1
        size = max(TABLE_VALUES // (len(self) * n_radii), 1)
        parts = []
        for start in range(0, len(self), size):
            units = slice(start, start + size)
            if len(self) ** 2 <= TABLE_VALUES:
                distances = _table(self, values.device, values.dtype)[units]
            else:
                distances = moved(self.distances(units), values.device).to(values.dtype)
            h = gaussian(distances.square(), radius) if neighbourhood == "gaussian" else distances <= radius + ROUNDING
            parts.append(h.to(values.dtype) @ values)
        return torch.cat(parts, dim=1)

    def _smooth_separably(self, values: Tensor, radius: Tensor | float) -> Tensor:
        """A Gaussian is one along x times one along y, so two small products replace a units x units one."""
        x_squares, y_squares, places = _grid(self, values.device, values.dtype)
        n_maps, _, n_channels = values.shape
        n_xs, n_ys = x_squares.shape[0], y_squares.shape[0]
        if isinstance(radius, Tensor):
            along_x, along_y = gaussian(x_squares, radius), gaussian(y_squares, radius)
        else:
            along_x, along_y = _factors(self, radius, values.device, values.dtype)
        radii = along_x.shape[:-2]  # maps that share a radius are just more channels

        grid = values.mT
        has_holes = self.topology != "rectangular"
        if has_holes:
            grid = grid.new_zeros(n_maps, n_channels, n_ys * n_xs).index_copy_(2, places, grid)
        # Each product smooths the last axis and brings it to the front: (channels, y, x) ends as (y, x, channels).
        grid = along_x @ grid.reshape(*radii, -1, n_xs).mT
        grid = along_y @ grid.view(*radii, -1, n_ys).mT
        grid = grid.view(*radii, n_ys * n_xs, -1)
        if has_holes:
            grid = grid.index_select(-2, places)
        return grid if radii == (n_maps,) else grid.view(-1, n_maps, n_channels).transpose(0, 1)

    def _axis(self, axis: int) -> tuple[Tensor, Tensor]:
        """The squared distances between the distinct xs or ys, and which of them each unit has."""
        coordinates, places = self._regular[:, axis].unique(return_inverse=True)
        return self._apart(coordinates[:, None], coordinates, axis).square(), places


def gaussian(squares: Tensor, radius: Tensor | float) -> Tensor:
    """exp(-d^2 / 2 radius^2) of squared distances."""
    h = (squares * (-0.5 / radius**2)).exp_()
    return threshold(h, SMALLEST_WEIGHT, 0)


# Equal maps compute their tables once, and each device keeps its own.
shared_lattice = lru_cache(maxsize=32)(Lattice)


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _table(lattice: Lattice, device: torch.device, dtype: torch.dtype) -> Tensor:
    return moved(lattice.distances().to(dtype), device)


@lru_cache(maxsize=32)
@torch.inference_mode(False)
def _grid(lattice: Lattice, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The squared distances along x and along y, and each unit's place on the grid of the distinct xs and ys."""
    x_squares, columns = lattice._axis(0)
    y_squares, rows = lattice._axis(1)
    places = rows * len(x_squares) + columns
    return moved(x_squares.to(dtype), device), moved(y_squares.to(dtype), device), moved(places, device)


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _factors(lattice: Lattice, radius: float, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The Gaussians along x and y. The updates of an epoch, or of a settled stream, have one radius."""
    x_squares, y_squares, _ = _grid(lattice, device, dtype)
    along_x = gaussian(x_squares, radius)
    is_square = lattice.topology == "rectangular" and x_squares.shape == y_squares.shape
    return along_x, along_x if is_square else gaussian(y_squares, radius)
