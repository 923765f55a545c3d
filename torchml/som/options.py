"""The arguments of a map: their types, for the classes that pass them on, and their checks."""

import math
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from torchml.checks import count
from torchml.errors import InputError


class FurtherOptions(TypedDict, total=False):
    """Those that a `TableMap` does not name itself."""

    wrap: bool
    lattice_distance: str
    neighbourhood: str
    radius: float | None
    final_radius: float | None
    init: Any
    subsample: bool
    seed: int


class Options(FurtherOptions, total=False):
    """All but the shape."""

    topology: str
    epochs: int
    metric: str
    standardize: bool


def sides(shape: Any) -> tuple[int, int]:
    """(rows, columns), from a pair or from the length of a chain."""
    given = [count("each side of shape", side) for side in np.atleast_1d(shape).tolist()]
    if len(given) not in (1, 2):
        raise InputError(f"shape must be (rows, columns), not {shape!r}")
    return (1, given[0]) if len(given) == 1 else (given[0], given[1])


def starting_weights(init: Any, shape: tuple[int, int] | None) -> Tensor:
    """A copy of the user's own, as (units, features)."""
    weights = torch.as_tensor(init, dtype=torch.float64).detach().cpu().clone()
    if shape is None or weights.shape[:-1] not in (shape, (math.prod(shape),)) or not weights.isfinite().all():
        raise InputError(f"init must be finite (units, features) for the shape {shape}, not {tuple(weights.shape)}")
    return weights.flatten(0, -2)
