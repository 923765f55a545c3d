"""What a map's winners say about the past."""

import torch
from torch import Tensor

from torchml.errors import InputError


def receptive_fields(x: Tensor, winners: Tensor, n_units: int, lags: int = 20) -> Tensor:
    """The mean of x(t - k) over the steps t that each unit wins, as (units, lags, features). NaN if it wins none."""
    x, winners = x.reshape(len(x), -1), winners[lags - 1 :]
    if not len(winners):
        raise InputError(f"{lags} lags need at least as many steps, not {len(x)}")
    sums = [x.new_zeros(n_units, x.shape[1]).index_add_(0, winners, past) for past in _pasts(x, lags)]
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
