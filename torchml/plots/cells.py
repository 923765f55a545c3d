"""The outlines of a map's units and of its clusters, for any drawing of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

if TYPE_CHECKING:
    from torchml.som.lattice import Lattice

# The number of corners, their distance from the centre, and the first one's angle in degrees.
POLYGONS = {"rectangular": (4, 0.5**0.5, 45), "hexagonal": (6, 3**-0.5, 30), "triangular": (3, 1, 90)}
FENCE = 2  # rings of points around a random lattice, which close its outer cells
DECIMALS = 3  # to which two corners must agree to be one

Edge = tuple[tuple[float, ...], ...]


def outlines(lattice: "Lattice") -> Any:
    """The corners of each unit's cell: one array, which is quick to draw, unless their numbers differ."""
    if lattice.topology == "random":
        return _nearest_regions(lattice)
    n_corners, reach, first = POLYGONS[lattice.topology]
    angles = np.radians(first + 360 * np.arange(n_corners) / n_corners)
    corners = np.tile(reach * np.stack([np.cos(angles), np.sin(angles)], axis=1), (len(lattice), 1, 1))
    if lattice.topology == "triangular":
        corners[lattice.cells.sum(1).numpy() % 2 == 1] *= -1  # every other one stands on its tip
    return lattice.positions.numpy()[:, None] + corners


def borders(cells: Sequence[np.ndarray], clusters: Sequence[int]) -> list[Edge]:
    """The edges that part units of different clusters."""
    first_owner: dict[Edge, int] = {}
    found = []
    for cell, cluster in zip(cells, clusters, strict=True):
        corners = [tuple(corner) for corner in cell.round(DECIMALS).tolist()]
        for ends in zip(corners, [*corners[1:], corners[0]], strict=True):
            edge = tuple(sorted(ends))
            if first_owner.setdefault(edge, cluster) != cluster:
                found.append(edge)
    return found


def _nearest_regions(lattice: "Lattice") -> list[np.ndarray]:
    from scipy.spatial import Voronoi  # here, as it takes longer to import than a map takes to draw

    rows, columns = lattice.shape
    around = type(lattice)((rows + 2 * FENCE, columns + 2 * FENCE), "hexagonal")
    inner = around.cells - FENCE
    is_outside = ((inner < 0) | (inner >= torch.tensor([rows, columns]))).any(1)
    fence = around.positions[is_outside] - around.positions[~is_outside][0]
    voronoi = Voronoi(torch.cat([lattice.positions, fence]).numpy())
    return [voronoi.vertices[voronoi.regions[region]] for region in voronoi.point_region[: len(lattice)]]
