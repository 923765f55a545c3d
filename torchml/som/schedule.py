"""A map's settings, and what follows from them: the radius of each update, and the rows and units that it needs."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml.rows import moved
from torchml.som.batch import Kernel
from torchml.som.lattice import shared_lattice

# The first radius, as a share of the longer side. Three sigmas each way cover the map: enough for a flat sheet.
FIRST_RADIUS = 1 / 6
FIRST_RADIUS_UNORDERED = 0.4  # any other start must be untangled first
SMALLEST_FIRST_RADIUS = 2  # a narrower neighbourhood barely reaches past the next unit, so it orders nothing
FIRST_BUBBLE = 1 / 2  # from the middle, it just reaches both ends
# The last radius, as a share of the width between the outermost units. A unit at the edge has neighbours on one side
# only, and they pull it inward by 0.8 radii. At this radius a map of any size loses just under 6% of its width.
LAST_RADIUS = 1 / 28
SMALLEST_RADIUS = 0.2  # here a neighbour counts 4e-6, so a smaller one would change nothing
WINNER_ALONE = 0.4  # a bubble's last radius: no two units are as near, even on a random lattice

ROWS_PER_MEAN = 256  # a unit is a mean, whose standard error is then 1/16 of its rows' spread
ROWS_PER_LAST_MEAN = 1600  # 1/40, since the noise of the last update stays
# With many features, most of a mean's noise points away from the other units and changes no winner, so fewer rows do.
WIDE, WIDE_SHARE = 64, 1 / 2
CELL_SIGMA = 0.5  # a unit's own cell is this wide, so a narrower neighbourhood needs no more rows
FEWEST_ROWS = 1000  # in a sample: fewer save nothing beside the fixed cost of an update
UPDATES_PER_EPOCH = 2  # on samples; for the same rows, several small updates give a better map than one large one
LARGEST_SAMPLE = 1 / 4  # of the rows, before the last update
COARSE_SIGMA = 2  # from here up, every second unit or fewer can stand for all


class Settings(NamedTuple):
    """The arguments of a `SOM`."""

    shape: tuple[int, int] | None
    topology: str
    epochs: int
    wrap: bool
    lattice_distance: str
    neighbourhood: str
    radius: float | None
    final_radius: float | None
    metric: str
    init: Any
    standardize: bool
    subsample: bool
    seed: int

    def schedule(self, shape: tuple[int, int]) -> "Schedule":
        """For a map of this shape, which the data may have chosen."""
        seed = self.seed if self.topology == "random" else 0
        lattice = shared_lattice(shape, self.topology, self.wrap, self.lattice_distance, seed)
        first, last = default_radii(
            shape, self.neighbourhood, is_ordered=isinstance(self.init, str) and self.init == "pca"
        )
        last = self.final_radius or min(last, self.radius or math.inf)
        first = self.radius or max(first, last)
        return Schedule(Kernel(lattice, self.neighbourhood, first), last)


class Schedule(NamedTuple):
    """A neighbourhood whose radius shrinks by the same factor in each epoch."""

    first: Kernel
    last_radius: float

    def at(self, progress: float) -> Kernel:
        """The neighbourhood when `progress`, from 0 to 1, of the training has gone by."""
        lattice, neighbourhood, first_radius = self.first
        return Kernel(lattice, neighbourhood, first_radius * (self.last_radius / first_radius) ** progress)


def default_radii(
    shape: tuple[int, int], neighbourhood: str = "gaussian", is_ordered: bool = False
) -> tuple[float, float]:
    """The first and the last radius. A start `is_ordered` if its units already lie in a flat sheet.

    >>> default_radii((29, 60), is_ordered=True)
    (10.0, 1.0)
    """
    if neighbourhood == "bubble":
        return max(FIRST_BUBBLE * max(shape), 1), WINNER_ALONE
    share = FIRST_RADIUS if is_ordered else FIRST_RADIUS_UNORDERED
    width = min(shape) - 1
    return max(share * max(shape), SMALLEST_FIRST_RADIUS), max(LAST_RADIUS * width, SMALLEST_RADIUS)


def worth_sampling(n_rows: int) -> bool:
    """Whether an epoch of updates on samples costs less than one pass over the rows."""
    return n_rows > UPDATES_PER_EPOCH * FEWEST_ROWS


def enough_rows(kernel: Kernel, n_rows: int, n_features: int, is_last: bool) -> int:
    """A unit is a mean over the rows of all units in its reach, so a wide neighbourhood needs few rows for each."""
    reach = 2 * math.sqrt(math.pi) * _sigma(kernel)  # a Gaussian averages as a box of this side does
    in_reach = math.prod(min(reach, side) for side in kernel.lattice.shape)
    separate_means = len(kernel.lattice) / in_reach
    wanted = separate_means * (ROWS_PER_LAST_MEAN if is_last else ROWS_PER_MEAN)
    if n_features > WIDE:
        wanted *= WIDE_SHARE
    most = n_rows if is_last else LARGEST_SAMPLE * n_rows
    return max(int(min(wanted, most)), FEWEST_ROWS)


def enough_units(kernel: Kernel, device: torch.device) -> Tensor | None:
    """Smoothing blurs where a row landed by sigma, so units that far apart can stand for all. None is all."""
    sigma = _sigma(kernel)
    if sigma < COARSE_SIGMA:
        return None
    shape = kernel.lattice.shape
    return _evenly_spaced(shape, tuple(math.ceil((side - 1) / sigma) + 1 for side in shape), device)


@lru_cache(maxsize=256)
def _evenly_spaced(shape: tuple[int, int], counts: tuple[int, int], device: torch.device) -> Tensor:
    rows, columns = (torch.linspace(0, side - 1, n).round().long() for side, n in zip(shape, counts, strict=True))
    return moved((rows[:, None] * shape[1] + columns).flatten(), device)


def _sigma(kernel: Kernel) -> float:
    """Along one axis, a disc spreads as a Gaussian of half its radius does."""
    return max(kernel.radius if kernel.neighbourhood == "gaussian" else kernel.radius / 2, CELL_SIGMA)
