"""What a history would have been without its gaps, outliers and level shifts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from torchml.forecast.history import TINY, History, delayed, in_cycles, mean_where, shortest

JUMP = 3.0  # times the usual large step: about nine standard deviations of Gaussian noise
FEW_STEPS = 20  # with this many steps the usual step is so uncertain that a jump must be twice as large
NEARBY = 9  # steps whose size excuses a jump, so that a burst or fast growth is none
LARGE_SHARE = 0.1  # of the steps lie above the usual large one
STEPS_OF_A_SPIKE = 4  # that one outlier spoils: its rise and fall, and those a cycle later
MOST_SHIFTS = 4  # more jumps than this belong to the series, as the refills of a tank do
GROSS = 20.0  # ranges of the other values, beyond which a lone value is an outlier in any series
VALUES_PER_GROSS, FEWEST_OTHERS = 30, 4
RESOLUTION = 1e-5  # of the level: a smaller jump is rounding


class Cleaned(NamedTuple):
    history: History
    outliers: Tensor  # (rows, steps), True where a value was replaced
    shifts: Tensor  # (rows, steps), True at the first step of a new level
    doubt: Tensor  # (rows, 1): how far off the level is, if a last outlier proves a shift or a last shift an outlier


def clean(x: Tensor, periods: Sequence[float]) -> Cleaned:
    """Fill the NaN of (rows, steps), replace outliers, and move the past to the latest level.

    A jump that the next step or two take back is an outlier, and so is a jump at the last step. Any other is a shift.

    >>> x = torch.tensor([[1.0, 2, 1, 90] + [1, 2] * 20 + [51, 52] * 2])
    >>> clean(x, [2]).history.values.round()[0, :6]
    tensor([51., 52., 51., 52., 51., 52.])
    """
    period = shortest(periods)
    given, observed = x.nan_to_num(0), ~x.isnan()
    seen = observed.cumsum(1) > 0
    gross = _gross(given.detach(), observed, periods)
    observed = observed & ~gross
    has_step = observed & delayed(observed, 1)
    filled = interpolate(given, observed, _usual_steps(given, has_step, period).cumsum(1))

    surprises, jumps = _jumps(History(filled.detach(), seen), periods)
    outliers = (_outliers(surprises, jumps) & observed) | gross
    beside_outlier = outliers | delayed(outliers, 1)
    usual_steps = _usual_steps(given, has_step & ~jumps & ~beside_outlier, period)
    shifts = _shifts((_steps(filled) - usual_steps).detach().where(~beside_outlier, 0), jumps & ~beside_outlier)
    mended = interpolate(given, observed & ~outliers, usual_steps.cumsum(1))
    never_negative = given.amin(1, keepdim=True) >= 0
    mended = torch.where(never_negative, mended.clamp(min=0), mended)
    level = _at_latest_level(mended, usual_steps, shifts, never_negative)
    doubt = (given - mended).where(outliers, 0)[:, -1:]
    if x.shape[1] > 2:  # two values at a new level may yet be taken back
        doubt = doubt + (mended - level)[:, -3:-2].where(shifts[:, -2:-1], 0)
    return Cleaned(History(level, seen), outliers, shifts, doubt)


def interpolate(values: Tensor, known: Tensor, course: Tensor) -> Tensor:
    """The unknown values follow `course`, at a distance from it that is interpolated between the known ones."""
    n_steps = values.shape[1]
    steps = torch.arange(n_steps, device=values.device)
    before = steps.where(known, -1).cummax(1).values
    after = steps.where(known, n_steps).flip(1).cummin(1).values.flip(1)
    is_inside = before >= 0
    before = before.where(is_inside, after).clamp(max=n_steps - 1)
    after = after.where(after < n_steps, before)
    distance = values - course
    share = (steps - before).to(values.dtype) / (after - before).clamp(min=1)
    between = course + distance.gather(1, before).lerp(distance.gather(1, after), share)
    return values.where(known, between.where(is_inside, values.gather(1, after)))


def _gross(values: Tensor, observed: Tensor, periods: Sequence[float]) -> Tensor:
    """Lone values far outside the range of the rest. They show where a series is too short or sparse to judge jumps."""
    n_suspects = 1 + (values != 0).sum(1, keepdim=True) // VALUES_PER_GROSS
    deepest = min(2 + values.shape[1] // VALUES_PER_GROSS, values.shape[1])
    both_ways = torch.stack([values, -values])
    largest = both_ways.where(observed, -torch.inf).topk(deepest, dim=2).values
    ends = largest.gather(2, n_suspects.clamp(max=deepest - 1).expand(2, -1, -1))
    extent = ends.sum(0)
    can_tell = (extent > 0) & (observed.sum(1, keepdim=True) > FEWEST_OTHERS)
    excess = (both_ways - ends).amax(0).where(observed & can_tell, 0)
    is_gross = can_tell & (excess > GROSS * extent)
    for lag in {-1, 1, *_lags_of_same_phase(periods)}:  # a new level, or a peak that recurs
        is_gross = is_gross & (delayed(excess, lag) < excess / GROSS)
    return is_gross


def _steps(values: Tensor) -> Tensor:
    return pad(values.diff(dim=1), (1, 0))


def _usual_steps(values: Tensor, chosen: Tensor, period: int) -> Tensor:
    """For each step, the mean of the `chosen` steps at its phase of the cycle."""
    steps = in_cycles(_steps(values), period)
    means = mean_where(steps, in_cycles(chosen, period), dim=1)
    return means.expand_as(steps).flatten(1)[:, -values.shape[1] :]


def _jumps(history: History, periods: Sequence[float]) -> tuple[Tensor, Tensor]:
    """How far each step exceeds those at the same phase of the cycles around it, and where that is a jump."""
    period = shortest(periods)
    has_step = delayed(history.seen, 1)
    steps = _steps(history.values).where(has_step, 0)
    lowest = highest = torch.zeros_like(steps)
    for lag in _lags_of_same_phase(periods):
        other = delayed(steps, lag)
        lowest, highest = lowest.minimum(other), highest.maximum(other)
    is_comparable = delayed(has_step, period) | delayed(has_step, -period)
    surprises = (steps - steps.clamp(lowest, highest)).where(is_comparable, 0)

    changes = (steps - delayed(steps, period)).abs()
    noise = _usual_large(changes, delayed(has_step, period)) / 2**0.5
    noise = noise.maximum(_usual_large(steps.abs(), has_step) / 2)
    noise = noise + RESOLUTION * _usual_large(history.values.abs(), history.seen) + TINY
    nearby = _mean_nearby((changes.minimum(steps.abs()) + noise).log(), has_step).exp()
    limit = JUMP * (1 + FEW_STEPS / history.lengths.clamp(min=1))
    is_intermittent = history.share_of_zeros() > 0.5  # then a rare sale is the signal
    return surprises, (surprises.abs() > limit * nearby) & ~is_intermittent


def _mean_nearby(values: Tensor, chosen: Tensor) -> Tensor:
    both = torch.stack([values.where(chosen, 0), chosen.to(values.dtype)], 1)
    totals, counts = avg_pool1d(both, NEARBY, 1, NEARBY // 2).unbind(1)
    return totals / counts.clamp(min=TINY)


def _lags_of_same_phase(periods: Sequence[float]) -> list[int]:
    lags = {round(cycles * period) for period in periods or [1] for cycles in (1, 2)}
    lags |= {int(period) + 1 for period in periods if period % 1}  # a leap year
    return sorted(lags | {-lag for lag in lags})


def _usual_large(sizes: Tensor, chosen: Tensor) -> Tensor:
    """A high quantile of the `chosen` sizes, which a few outliers do not move."""
    counts = chosen.sum(1, keepdim=True)
    ranks = (LARGE_SHARE * counts + STEPS_OF_A_SPIKE).long().minimum(counts // 2)
    deepest = min(int(LARGE_SHARE * sizes.shape[1]) + STEPS_OF_A_SPIKE + 2, sizes.shape[1])
    return sizes.where(chosen, 0).topk(deepest, dim=1).values.gather(1, ranks)


def _outliers(surprises: Tensor, jumps: Tensor) -> Tensor:
    single = jumps & _is_taken_back(surprises, 1)
    single = single & ~delayed(single, 1)  # the ordinary value between two outliers
    leaves = jumps & ~delayed(single, 1)
    double = leaves & ~single & _is_taken_back(surprises, 2)
    double = double & ~delayed(double, 2)
    outliers = single | double | delayed(double, 1)
    is_last = ~delayed(torch.ones_like(jumps), -1)
    return outliers | (jumps & is_last & ~delayed(outliers, 1))


def _shifts(unusual_steps: Tensor, jumps: Tensor) -> Tensor:
    """The jumps that lead from one level to another, and are not the flank of a peak."""
    for lag in (-2, -1, 1, 2):
        jumps = jumps & ~_is_taken_back(unusual_steps, lag)
    return jumps & (jumps.sum(1, keepdim=True) <= MOST_SHIFTS)


def _is_taken_back(steps: Tensor, later: int) -> Tensor:
    """Whether the step so much `later` undoes at least half of each step."""
    return delayed(steps, -later) * steps.sign() < -steps.abs() / 2


def _at_latest_level(values: Tensor, usual_steps: Tensor, shifts: Tensor, never_negative: Tensor) -> Tensor:
    """Add each shift to the steps before it. Where that would make a count negative, multiply them instead."""
    expected = delayed(values, 1) + usual_steps
    sizes = (values - expected).where(shifts, 0)
    added = values + (sizes.sum(1, keepdim=True) - sizes.cumsum(1))
    is_ratio = shifts & (expected > 0)
    ratios = (values / expected.where(is_ratio, 1)).where(is_ratio, 1)
    multiplied = values * delayed(ratios, -1, fill=1).flip(1).cumprod(1).flip(1)
    return torch.where(never_negative & (added.amin(1, keepdim=True) < 0), multiplied, added)
