"""Each series' cycles, by a classical decomposition that keeps only what recurs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from torchml.forecast.history import TINY, History, in_cycles, mean_where

MEMORIES = (0.5, 0.75, 0.95)  # a cycle's weight beside the next one's: from a shape that drifts to a steady one
LEAST_WEIGHT = 1e-12  # of an old cycle. Smaller ones lead to denormal numbers, which are slow.
EVIDENCE = 0.1  # that a step gives for a memory. Errors of neighbouring steps are alike, so it is well below 1/2.
NEIGHBOURS = 3  # harmonics over which signal and noise are averaged
FAINT = 0.25  # below a factor of this, a step says little about the level
CLEARLY_BETTER = 0.9
FEWEST_NOT_ZERO = 4  # values: a sale or two make no season
LEAST_LEVEL = 1e-3  # of the mean, for a ratio to the level to be taken


class Seasons(NamedTuple):
    """x = factor * adjusted + offset. A series has either factors or offsets, and one with negatives has offsets."""

    adjusted: Tensor  # (rows, steps)
    factors: Tensor  # (rows, horizon)
    offsets: Tensor


def steps_needed(period: float) -> float:
    """For a cycle to be told from noise, much of it must have been seen twice."""
    return max(1.5 * period, min(2 * period, period + 6))


def decompose(history: History, periods: Sequence[float], horizon: int) -> Seasons:
    """Take out the cycles one after another, the shortest first. The values should be of about size 1."""
    values, n_steps = history.values, history.values.shape[1]
    multiplies = history.lowest() >= 0
    factors = values.new_ones(len(values), horizon)
    offsets = torch.zeros_like(factors)
    clarity = history.seen.to(values.dtype)  # how much each step says of the level
    is_active = (history.seen & (values != 0)).sum(1, keepdim=True) >= FEWEST_NOT_ZERO
    for period in periods:
        if n_steps < steps_needed(period):
            break
        level = _moving_level(History(values, history.seen), round(period))
        unit = level.maximum(LEAST_LEVEL * history.size()) + TINY
        if period == periods[0]:
            multiplies = multiplies & ~_adds(History(values - level, history.seen), unit, round(period))
        unit = unit.where(multiplies, 1)
        swings = _usual_swings((values - level) / unit, unit * clarity, period, horizon)
        swings = swings.where(is_active & (history.lengths >= steps_needed(period)), 0)
        factor = (1 + swings).clamp(min=0).where(multiplies, 1)
        offset = swings.where(~multiplies, 0)

        # x / factor, drawn toward the level where the factor is faint, as out of season or on a closed day
        past = factor[:, :n_steps]
        remainder = values - offset[:, :n_steps] - past * level
        gain = past * (1 + FAINT**2) / (past.square() + FAINT**2)
        values, clarity = level + gain * remainder, clarity * gain * past
        factors, offsets = factors * factor[:, n_steps:], offsets + offset[:, n_steps:]
    return Seasons(values, factors, offsets)


def _moving_level(history: History, period: int) -> Tensor:
    """The mean of the cycle around each step. In the first and last half cycle it goes on in a straight line."""
    latest = history.values[:, -1:]
    totals = pad((history.values - latest).cumsum(1), (1, 0))
    means = latest + (totals[:, period:] - totals[:, :-period]) / period  # of the cycles that start at each step
    n_steps, last = history.values.shape[1], means.shape[1] - 1
    first = (n_steps - history.lengths).clamp(max=last)
    reach = (last - first).clamp(1, period)
    first_slope = (means.gather(1, (first + reach).clamp(max=last)) - means.gather(1, first)) / reach
    last_slope = (means[:, -1:] - means.gather(1, (last - reach).clamp(min=0))) / reach

    centred = (pad(means, (period // 2, (period - 1) // 2)) + pad(means, ((period - 1) // 2, period // 2))) / 2
    starts = torch.arange(n_steps, device=means.device, dtype=means.dtype) - (period - 1) / 2
    early = means.gather(1, first) + (starts - first) * first_slope
    late = means[:, -1:] + (starts - last) * last_slope
    return torch.where(starts < first, early, torch.where(starts > last, late, centred))


@torch.no_grad()
def _adds(swings: History, level: Tensor, period: int) -> Tensor:
    """(rows, 1): whether swings of one size fit clearly better than swings in proportion to the level."""
    values, level = (in_cycles(each.where(swings.seen, 0), period) for each in (swings.values, level))
    seen = in_cycles(swings.seen, period)
    added = values - mean_where(values, seen, dim=1)
    multiplied = values - level * values.sum(1, keepdim=True) / (level.sum(1, keepdim=True) + TINY)
    added_error, multiplied_error = (each.abs().where(seen, 0).sum((1, 2)) for each in (added, multiplied))
    return (added_error < CLEARLY_BETTER * multiplied_error)[:, None]


def _usual_swings(swings: Tensor, weights: Tensor, period: float, horizon: int) -> Tensor:
    """(rows, steps + horizon): the weighted mean of the swings at each step's phase, less its noise."""
    n_steps, n_phases, device = swings.shape[1], round(period), swings.device
    cycles_ago = torch.arange(-int(-n_steps // period), 0, -1, device=device)
    places = n_steps - (cycles_ago * period).round().long()[:, None] + torch.arange(n_phases, device=device)
    is_inside = (places >= 0) & (places < n_steps)
    places = places.clamp(0, n_steps - 1)
    swings, weights = swings[:, places], weights[:, places].where(is_inside, 0)

    weights = weights * _recency(swings.detach(), weights.detach())[..., None]
    weights = weights / (weights.sum(1, keepdim=True) + TINY)
    shape = _denoised((weights * swings).sum(1), swings, weights)
    steps = torch.arange(-n_steps, horizon, device=device)
    cycle_starts = (((steps + 0.499) / period).floor() * period).round().long()
    return shape[:, (steps - cycle_starts).clamp(0, n_phases - 1)]


def _recency(swings: Tensor, weights: Tensor) -> Tensor:
    """(rows, cycles): a mix of the `MEMORIES`, by how well each foretold every cycle from those before it."""
    cycles = torch.arange(swings.shape[1], device=swings.device)
    ages = (cycles[:, None] - cycles).to(swings.dtype)
    losses, profiles = [], []
    swings, weights = swings.mT.contiguous(), weights.mT.contiguous()  # so that all phases share one matrix product
    weighted = weights * swings
    for memory in MEMORIES:
        fading = (memory ** ages.clamp(min=0)).clamp(min=LEAST_WEIGHT)
        earlier = fading.tril(-1).T
        support = weights @ earlier
        foretold = weighted @ earlier / (support + TINY)
        losses.append((weights * (swings - foretold).square()).where(support > 0, 0).sum((1, 2)))
        profiles.append((1 - memory) * fading[-1])
    n_steps = (weights > 0).sum((1, 2))
    shares = (-EVIDENCE * n_steps * (torch.stack(losses) + TINY).log()).softmax(0)
    return shares.T @ torch.stack(profiles)


def _denoised(shape: Tensor, swings: Tensor, weights: Tensor) -> Tensor:
    """A Wiener filter: each harmonic keeps 1 - noise / power, where the noise is the spread between the cycles.

    So a smooth yearly wave loses its jitter, a December rush keeps its edges, and noise leaves no cycle.
    """
    n_phases = shape.shape[1]
    with torch.no_grad():
        concentration = weights.square().sum(1).mean(1, keepdim=True)  # 1 / the number of cycles, in effect
        concentration = concentration.clamp(max=0.99)
        spread = _power((swings - shape[:, None]) * weights.sqrt()).sum(1)
        noise = _among_neighbours(spread) * concentration / (1 - concentration)
        signal = _among_neighbours(_power(shape) / (noise + 1e-12 * noise.amax(1, keepdim=True) + TINY))
        # The fewer the cycles, the more often noise passes for a harmonic.
        luck = 1 + 2 * concentration / (1 - concentration)
        gains = pad((1 - luck / signal).clamp(min=0), (1, 0))
    swing = shape - mean_where(shape, weights.sum(1) > 0)
    return torch.fft.irfft(torch.fft.rfft(swing) * gains, n_phases)


def _power(values: Tensor) -> Tensor:
    return torch.view_as_real(torch.fft.rfft(values))[..., 1:, :].square().sum(-1)


def _among_neighbours(power: Tensor) -> Tensor:
    return avg_pool1d(power[:, None], NEIGHBOURS, 1, NEIGHBOURS // 2, count_include_pad=False)[:, 0]
