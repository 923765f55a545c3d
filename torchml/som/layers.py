"""A fitted map's answers for a tensor, by the fastest route that is right for it.

The general route is float64 with room for gaps, and looks at no value, so it can be compiled, traced and mapped.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchml import modes
from torchml.data import LARGEST_VALUE
from torchml.som.distances import distances, float32_will_do, measurable, quick_distances
from torchml.som.search import Search


def distances_to_units(x: Tensor, weights: Tensor, scale: Tensor, typical_distance: Tensor, metric: str) -> Tensor:
    """From (rows, features) to (units, features), both divided by `scale`. It is differentiable in both."""
    rows, units = x / scale, weights / scale

    def is_ordinary() -> bool:
        is_whole = math.isfinite(torch.linalg.vector_norm(rows.detach()).item())
        has_directions = metric != "cosine" or bool(measurable(rows, metric).all())
        return is_whole and has_directions and float32_will_do(units.detach(), typical_distance, metric)

    if weights.dtype in (torch.float32, torch.float64) and _known(is_ordinary):
        with modes.full_precision():
            return quick_distances(rows, units, metric)
    return distances(x.double() / scale, weights.double() / scale, metric).to(weights.dtype)


def winners(x: Tensor, weights: Tensor, scale: Tensor, metric: str) -> Tensor:
    """The nearest of (units, features) to each of (rows, features). A row with nothing to measure gets the first."""
    rows, units = x.detach() / scale, weights.detach() / scale
    gaps = _known(lambda: math.isnan((rows.sum() + units.sum()).item()))
    if gaps is None or len(rows) == 0:
        return distances(rows, units, metric).argmin(-1)
    return Search(units, metric, gaps)(rows)[:, 0].clamp_(min=0)


def straight_through(x: Tensor, nearest: Tensor) -> Tensor:
    """The values of `nearest`, with the gradient of `x` added to their own."""
    whole = x.nan_to_num(0)
    return nearest + (whole - whole.detach())


def few_winners(rows: Tensor | np.ndarray, weights: Tensor, scale: Tensor | None) -> Tensor | None:
    """Euclidean winners from the differences themselves, in float64. None unless all cells are ordinary floats."""
    if isinstance(rows, np.ndarray):
        if rows.dtype not in (np.float32, np.float64):
            return None
        rows = torch.from_numpy(rows.copy())  # it may be read-only or reversed
    if rows.layout != torch.strided or not rows.is_floating_point() or rows.device != weights.device:
        return None
    x, units = rows.detach().to(weights.dtype), weights.detach()
    if scale is not None:
        x, units = x / scale, units / scale
    nearest, found = torch.cdist(x.double(), units.double(), compute_mode="donot_use_mm_for_euclid_dist").min(1)
    return found if math.fsum(nearest.tolist()) < LARGEST_VALUE else None


def _known(condition: Callable[[], bool]) -> bool | None:
    """The value of a condition on tensors, or None where a graph is being recorded or the tensors have no values."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return None
    try:
        return condition()
    except RuntimeError:  # under `vmap`, or on the meta device
        return None
