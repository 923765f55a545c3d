"""Checks of arguments. Each returns the value, or raises an error that quotes it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from torch import Tensor

from torchml.errors import InputError


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """`value`, if it is among the `choices` for the argument `name`."""
    if value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def count(name: str, value: Any, at_least: int = 1) -> Any:
    """`value`, if it is a whole number of `at_least`, or None."""
    if value is None:
        return None
    if not isinstance(value, Integral) or int(value) < at_least:
        raise InputError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)


def positive(name: str, value: Any, at_most: float = math.inf) -> Any:
    """`value`, if it is a finite number above 0 and `at_most`, or None."""
    if value is None:
        return None
    is_finite = isinstance(value, Real) and math.isfinite(value)
    if not is_finite or not 0 < float(value) <= at_most:
        limit = f" and at most {at_most:g}" if math.isfinite(at_most) else ""
        raise InputError(f"{name} must be a number above 0{limit}, not {value!r}")
    return float(value)


def tensor(x: Any) -> Tensor:
    """`x`, if it is a tensor. Like any other module's, a model's `forward` takes nothing else."""
    if not isinstance(x, Tensor):
        conversion = "torch.tensor(x.to_numpy())" if hasattr(x, "iloc") else "torch.as_tensor(x)"
        raise InputError(f"the model takes a tensor here, not a {type(x).__name__}: pass {conversion}")
    return x
