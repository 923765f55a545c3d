"""What a series shows before any model is fitted: its cycles, and whether it grows by factors."""

import torch
from torch import Tensor

LONGEST_PERIOD = 2100  # a week in steps of five minutes
MOST_IN_LONG_CYCLE = 53  # short cycles, as weeks in a year


def find_periods(series: Tensor, longest: int) -> list[int]:
    """The lengths of up to two cycles, such as a day and a week, the second a multiple of the first.

    A period is a dip in the variance of x(t) - x(t - lag). Neither a trend nor a random walk has one.

    >>> find_periods(torch.arange(200) % 7 + torch.arange(200) / 3, longest=50)
    [7]
    """
    series = series[-50_000:].double().cpu()
    longest = min(longest, max(min(len(series) * 2 // 5, 60), len(series) // 4), LONGEST_PERIOD)  # it must recur
    if longest < 2 or series.diff().std() <= 1e-6 * series.std():
        return []
    # Where the level wanders more than the cycle swings, only the steps show it. Their noise dips by 0.2.
    return _dips(series, longest, 0.1) or _dips(series.diff(), longest, 0.3)


def _dips(series: Tensor, longest: int, least_depth: float) -> list[int]:
    spread, luck = _variogram(series, longest + 1), 1.5 / len(series) ** 0.5
    # Against its mean over the shorter lags, as YIN finds pitch (de Cheveigné and Kawahara 2002).
    depth = (1 - spread * torch.arange(longest + 1) / spread.cumsum(0)).nan_to_num(0)
    if depth.max() < least_depth + luck:
        return []
    start = int((depth >= 0.6 * depth.max()).nonzero()[0])
    near = spread[start : start * 4 // 3 + 2]
    short = start + int((near <= near.min() + 1e-9 * spread.max()).nonzero()[0])
    # A wandering level pulls the first dip early. The later ones are as far off, and so tell the length better.
    around = range(short - short // 20, min(short + short // 20, longest) + 1)
    short = min(around, key=lambda lag: float(spread[lag::lag][: longest // around[-1]].sum()))
    multiples = spread[short::short][: MOST_IN_LONG_CYCLE + 1] + 1e-9 * spread.max()
    sides = torch.minimum(multiples[:-1], torch.cat([multiples[2:], multiples[-2:-1]]))
    gain = 1 - multiples[1:] / sides
    if not len(gain) or gain.max() < 0.03 + 2 * luck:
        return [short]
    return [short, short * (2 + int((gain >= 0.6 * gain.max()).nonzero()[0]))]


def _variogram(series: Tensor, n_lags: int) -> Tensor:
    """The variance of x(t) - x(t - lag) for each lag from 0, by one FFT."""
    x, lags = series - series.mean(), torch.arange(n_lags)
    pairs = len(x) - lags
    products = torch.fft.irfft(torch.fft.rfft(x, 2 * len(x)).abs().square())[:n_lags]
    early, late = (torch.stack([y, y * y]).cumsum(1)[:, pairs - 1] for y in (x, x.flip(0)))
    spread = (early[1] + late[1] - 2 * products) / pairs - ((late[0] - early[0]) / pairs).square()
    return spread.clamp(min=0) * (lags > 0)


def grows_by_factors(series: Tensor) -> bool:
    """Whether a positive series changes its level, and its steps keep in proportion to the level."""
    n_parts = max(min(12, len(series) // 12), len(series) // 170)
    if n_parts < 3 or series.min() <= 0:
        return False
    parts = series.tensor_split(n_parts)
    levels = torch.stack([part.mean() for part in parts]).log()
    steps = torch.stack([part.diff().abs().mean() for part in parts]).log()
    moments = torch.stack([levels, steps]).cov()
    slope, correlation = moments[0, 1] / moments[0, 0], moments[0, 1] / moments.diagonal().prod().sqrt()
    return bool(levels.max() - levels.min() > 0.4 and slope > 0.5 and correlation > 0.7)
