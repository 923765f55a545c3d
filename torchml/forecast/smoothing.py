"""Damped-trend smoothing and the Theta method, for all series and a grid of settings in two matrix products."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchml.forecast.history import TINY, History, mean_where
from torchml.forecast.seasons import decompose

MEMORY = 128  # the latest steps that the smoothers read
NEGLIGIBLE = 1e-15  # smaller entries of a table would lead to denormal numbers, which are slow
LEVEL_RATES = (0.02, 0.08, 0.2, 0.4, 0.7, 1.0)  # alpha
# The variance of a trend that fades, its damping, and the variance of a drift that stays. Both are over alpha^2.
TRENDS = ((0, 0, 0), (0, 0, 0.05), (0, 0, 1), (0.1, 0.9, 0), (0.1, 0.9, 0.1), (1, 0.8, 0))
STRAIGHT_LINES = ((0.02, 0, 0, 1e6), (1.0, 0, 0, 1e4))  # steep and nearly free of noise


class Smoothed(NamedTuple):
    """Tensors of (rows, horizon)."""

    damped: Tensor
    theta: Tensor
    deviation: Tensor  # of the damped forecast's error, before the cycles' factors
    factors: Tensor


class Smoothers(nn.Module):
    """Exponential smoothing as a Gaussian process of the steps d(t) = x(t) - x(t - 1), whose covariance at lag k is

        c(k) = [k = 0] (1 + (1 - alpha)^2) - [k = 1] (1 - alpha) + alpha^2 (trend damping^k + drift).

    With the newest step first and c = L L', the innovations are L^-1 d. The first n of them depend on the newest n
    steps alone, so one matrix gives the exact likelihood of a series of any length, with no loop over time and no
    starting values. The forecast is the mean over the settings, weighted by likelihood. Nothing here is learned.
    """

    rates: Tensor
    whiten: Tensor
    ahead: Tensor
    log_scales: Tensor
    variances: Tensor

    def __init__(self, periods: Sequence[float], horizon: int) -> None:
        super().__init__()
        self.periods, self.horizon = periods, horizon
        for name, table in _tables(horizon).items():
            self.register_buffer(name, table.clone(), persistent=False)

    def forward(self, history: History) -> Smoothed:
        unit = history.size() + TINY
        seasons = decompose(History(history.values / unit, history.seen), self.periods, self.horizon)
        adjusted = History(seasons.adjusted, history.seen)
        adjusted = adjusted.last(max(min(MEMORY + 1, history.values.shape[1]), 2))
        damped, theta, deviation = self._smooth(adjusted)
        damped, theta = (unit * (each * seasons.factors + seasons.offsets) for each in (damped, theta))
        return Smoothed(damped, theta, unit * deviation, seasons.factors)

    def _smooth(self, history: History) -> tuple[Tensor, Tensor, Tensor]:
        steps = history.differences(1)
        unit, counts, n_steps = steps.size() + TINY, steps.lengths, steps.values.shape[1]
        seen = steps.seen.flip(1)
        newest_first = (steps.values.flip(1) / unit).where(seen, 0)
        whiten, ahead = self.whiten[:, :n_steps, :n_steps].to(unit), self.ahead[:, :n_steps].to(unit)
        innovations = (newest_first @ whiten.flatten(0, 1).T).unflatten(1, (-1, n_steps)) * seen[:, None]
        squares = torch.linalg.vector_norm(innovations, dim=2).square() + TINY
        log_likelihoods = -counts / 2 * squares.log() - self.log_scales[counts[:, 0]].to(unit)
        weights = log_likelihoods.softmax(1)
        moves = torch.bmm(innovations.transpose(0, 1), ahead)  # (settings, rows, horizon)

        latest = history.values[:, -1:]
        move = (weights.T[..., None] * moves).sum(0)
        noise = squares / (counts - 2).clamp(min=1)  # the variance of Student's t
        variances = noise.T[..., None] * self.variances[counts[:, 0]].to(unit).transpose(0, 1)
        variance = (weights.T[..., None] * (variances + (moves - move).square())).sum(0)

        # Theta is smoothing without a trend, plus half the slope of a straight line (Hyndman and Billah 2003).
        n_plain = len(LEVEL_RATES)
        plain = log_likelihoods[:, :n_plain].softmax(1)
        level = latest + unit * (plain.T[..., None] * moves[:n_plain]).sum(0)
        rate = (plain @ self.rates.to(unit))[:, None]
        lag = ((1 - (1 - rate).clamp(min=1e-6) ** (counts + 1)) / rate).minimum((counts + 2) / 2)
        theta = level + _slope(history) / 2 * (lag + torch.arange(self.horizon, device=unit.device))
        return latest + unit * move, theta, unit * (variance + TINY).sqrt()


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _tables(horizon: int) -> dict[str, Tensor]:
    settings = [(rate, *trend) for trend, rate in product(TRENDS, LEVEL_RATES)] + list(STRAIGHT_LINES)
    covariances = _covariances(torch.tensor(settings, dtype=torch.float64), MEMORY + horizon)
    past, future = torch.arange(MEMORY), torch.arange(horizon)
    factors = torch.linalg.cholesky(covariances[:, (past[:, None] - past).abs()])
    whiten = torch.linalg.solve_triangular(factors, torch.eye(MEMORY, dtype=torch.float64), upper=False)
    ahead = (whiten @ covariances[:, past[:, None] + 1 + future]).cumsum(2)  # summed, for x and not its steps
    prior = (2 * covariances[:, :horizon].cumsum(1) - covariances[:, :1]).cumsum(1)
    variances = prior[:, None] - pad(ahead.square().cumsum(1), (0, 0, 1, 0))  # after 0 to MEMORY steps
    tables = {
        "rates": torch.tensor(LEVEL_RATES, dtype=torch.float64),
        "whiten": whiten,
        "ahead": ahead,
        "log_scales": pad(factors.diagonal(dim1=1, dim2=2).log().cumsum(1), (1, 0)).T,
        "variances": variances.transpose(0, 1).clamp(min=0),
    }
    return {name: table.where(table.abs() > NEGLIGIBLE, 0).contiguous() for name, table in tables.items()}


def _covariances(settings: Tensor, n_lags: int) -> Tensor:
    rate, trend, damping, drift = settings.T[..., None]
    covariances = rate**2 * (trend * damping ** torch.arange(n_lags) + drift)
    covariances[:, :1] += 1 + (1 - rate) ** 2
    covariances[:, 1:2] -= 1 - rate
    return covariances


def _slope(history: History) -> Tensor:
    times = torch.arange(history.values.shape[1], device=history.values.device, dtype=history.values.dtype)
    times = times - mean_where(times, history.seen)
    rises = history.values - history.values[:, -1:]
    return mean_where(times * rises, history.seen) / (mean_where(times.square(), history.seen) + TINY)
