"""What maps with memory share, and what their winners say about the past."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.learner import Figure, View
from torchml.som.batch import sum_rows
from torchml.som.lattice import Lattice

VIEWED_STEPS = 3000


def as_sequences(inputs: Any) -> Any:
    """A batch of (sequences, steps, features) as the list that `Data` takes."""
    return list(inputs) if getattr(inputs, "ndim", 0) == 3 else inputs


def views(lattice: Lattice, predict: Callable[[Tensor], Tensor], data: Data) -> dict[str, View]:
    x = data[: min(data.lengths[0], VIEWED_STEPS)]
    return {"receptive fields": Figure("maps.receptive_fields", {"lattice": lattice, "x": x, "winners": predict(x)})}


def receptive_fields(x: Tensor, winners: Tensor, n_units: int, lags: int = 20) -> Tensor:
    """The mean of x(t - k) over the steps t that each unit wins, as (units, lags, features). NaN if it wins none."""
    x, winners = x.reshape(len(x), -1), winners[lags - 1 :]
    if not len(winners):
        raise InputError(f"{lags} lags need at least as many steps, not {len(x)}")
    sums = [sum_rows(past, winners[None], n_units)[0] for past in _pasts(x, lags)]
    return torch.stack(sums, dim=1) / winners.bincount(minlength=n_units)[:, None, None]


def temporal_quantization_error(x: Tensor, winners: Tensor, lags: int = 20) -> Tensor:
    """For each lag k, the standard deviation of x(t - k) among the steps t that one unit wins (Voegtlin 2002).

    A map that remembers nothing of k steps ago has the spread of x itself there.

    >>> temporal_quantization_error(torch.tensor([0.0, 1, 0, 1, 0]), torch.tensor([0, 1, 0, 1, 0]), lags=2)
    tensor([0., 0.])
    """
    x = x.reshape(len(x), -1)
    fields = receptive_fields(x, winners, int(winners.max()) + 1, lags)
    errors = [past - fields[winners[lags - 1 :], lag] for lag, past in enumerate(_pasts(x, lags))]
    return torch.stack([error.square().sum(1).mean().sqrt() for error in errors])


def _pasts(x: Tensor, lags: int) -> list[Tensor]:
    return [x[lags - 1 - lag : len(x) - lag] for lag in range(lags)]
