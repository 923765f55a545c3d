"""The cycles that series show before any model is fitted, and whether those of their calendar are to be believed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.forecast.cleaning import clean
from torchml.forecast.history import delayed
from torchml.forecast.seasons import steps_needed

LONGEST_PERIOD = 2100  # a week in steps of five minutes
MOST_IN_LONG_CYCLE = 53  # short cycles, as weeks in a year
FEWEST_VALUES = 16
FEWEST_TO_OVERRULE = 100  # steps, from which the values are believed over their calendar
MOST_STEPS, MOST_SERIES = 50_000, 200
LEAST_DEPTH, CLEAR_DEPTH = 0.1, 0.3  # of a dip, and of one that is believed over the calendar
LUCK, LUCK_IN_STEPS = 1.5, 3.5  # how deep noise dips, over the root of the number of values
LEAST_GAIN = 0.03  # of a long cycle over the short one's other multiples
NEARLY_BEST = 0.6  # the first dip that is this deep is the cycle, and deeper ones are its multiples
SLACK = 1 / 20  # of a period's length, by which its dip may be off
RECURRING = 1 / 3  # of the cycles must repeat a peak of the one before
ROUNDING = 1e-9


def find_periods(series: Tensor, least_depth: float = LEAST_DEPTH) -> list[int]:
    """The lengths of up to two cycles, such as a day and a week, the second a multiple of the first.

    A period is a dip in the variance of x(t) - x(t - lag). Neither a trend nor a random walk has one. `series` is
    (steps,), or (series, steps) with NaN before each begins, and then the period is one that they share.

    >>> find_periods(torch.arange(200) % 7 + torch.arange(200) / 3)
    [7]
    """
    rows = torch.atleast_2d(series)[:, -MOST_STEPS:]
    rows = rows[:: len(rows) // MOST_SERIES + 1].double().cpu()
    cleaned, outliers, *_ = clean(rows, [])
    lengths = cleaned.lengths[:, 0]
    n_steps = int(lengths.median())
    longest = min(max(min(n_steps * 2 // 5, 60), n_steps // 4), LONGEST_PERIOD)  # it must recur
    if longest < 2 or lengths.sum() < FEWEST_VALUES:
        return []
    # A sharp peak that recurs looks like an outlier until its period is known. A true outlier hides or feigns a cycle.
    filled = rows.where(~rows.isnan(), cleaned.values)
    with_peaks = _periods(filled, lengths, n_steps, longest, least_depth)
    if any(_recur(outliers, cleaned.seen, period) for period in with_peaks):
        return with_peaks
    return _periods(cleaned.values, lengths, n_steps, longest, least_depth)


def choose_periods(series: Tensor, of_calendar: Sequence[float]) -> list[float]:
    """The calendar's cycles that `series` is long enough for, unless it shows one that has nothing to do with them."""
    n_steps = series.shape[-1]
    usable = [period for period in of_calendar if n_steps >= steps_needed(period)]
    usable = usable or [period for period in of_calendar[:1] if n_steps > period]
    found = find_periods(series, CLEAR_DEPTH if usable else LEAST_DEPTH)
    if not found or (usable and n_steps < FEWEST_TO_OVERRULE):
        return usable
    agree = any(period % found[0] == 0 or abs(period - found[0]) <= SLACK * period for period in usable)
    return usable if agree else [*found]


def _recur(peaks: Tensor, seen: Tensor, period: int) -> bool:
    n_repeats = (peaks & delayed(peaks, period)).sum()
    n_later_cycles = delayed(seen, period).sum() / period
    return bool(n_repeats > RECURRING * n_later_cycles)


def _periods(rows: Tensor, lengths: Tensor, n_steps: int, longest: int, least_depth: float) -> list[int]:
    rows = _tamed(rows[lengths >= n_steps, -n_steps:])
    rows = rows[rows.diff().std(1) > 1e-6 * rows.std(1)]  # a straight line has only its rounding to show
    if not len(rows):
        return []
    luck = rows.numel() ** -0.5
    if found := _dips(_variogram(rows, longest + 1), LUCK * luck, least_depth):
        return found
    # Where the level wanders more than the cycle swings, only the steps show it.
    spread = _variogram(rows.diff(), longest + 1)
    spread[1] = spread[1].minimum(spread[2:].mean())  # a step of noise is undone by the next, and that is no cycle
    return _dips(spread, LUCK_IN_STEPS * luck, least_depth)


def _tamed(rows: Tensor) -> Tensor:
    """One or two extreme values make a dip at their distance from the end, or from each other."""
    ordered = rows.sort(1).values
    low, high = ordered[:, 2:3], ordered[:, -3:-2]
    return rows.clamp(low - (high - low), high + (high - low))


def _dips(spread: Tensor, luck: float, least_depth: float) -> list[int]:
    longest = len(spread) - 1
    # Against its mean over the shorter lags, as YIN finds pitch (de Cheveigné and Kawahara 2002).
    depth = (1 - spread * torch.arange(longest + 1) / spread.cumsum(0)).nan_to_num(0)
    if depth.max() < least_depth + luck:
        return []
    start = _first(depth >= NEARLY_BEST * depth.max())
    near = spread[start : start * 4 // 3 + 2]
    short = start + _first(near <= near.min() + ROUNDING * spread.max())
    # A wandering level pulls the first dip early. The later ones are as far off, and so tell the length better.
    slack = int(SLACK * short)
    around = range(short - slack, min(short + slack, longest) + 1)
    n_dips = longest // around[-1]
    short = min(around, key=lambda lag: float(spread[lag::lag][:n_dips].sum()))

    multiples = spread[short::short][: MOST_IN_LONG_CYCLE + 1] + ROUNDING * spread.max()
    sides = torch.minimum(multiples[:-1], torch.cat([multiples[2:], multiples[-2:-1]]))
    gain = 1 - multiples[1:] / sides
    if not len(gain) or gain.max() < LEAST_GAIN + 2 * luck:
        return [short]
    return [short, short * (2 + _first(gain >= NEARLY_BEST * gain.max()))]


def _first(condition: Tensor) -> int:
    return int(condition.nonzero()[0])


def _variogram(rows: Tensor, n_lags: int) -> Tensor:
    """The variance of x(t) - x(t - lag) for each lag from 0, by one FFT. Each row counts alike."""
    x, lags = rows - rows.mean(1, keepdim=True), torch.arange(n_lags)
    pairs = x.shape[1] - lags
    products = torch.fft.irfft(torch.fft.rfft(x, 2 * x.shape[1]).abs().square())[:, :n_lags]
    powers = torch.stack([x, x.square()])
    early_sum, early_squares = powers.cumsum(2)[..., pairs - 1]
    late_sum, late_squares = powers.flip(2).cumsum(2)[..., pairs - 1]
    spread = (early_squares + late_squares - 2 * products) / pairs - ((late_sum - early_sum) / pairs).square()
    spread = spread.clamp(min=0).where(lags > 0, 0)
    return (spread / spread.mean(1, keepdim=True)).mean(0)
