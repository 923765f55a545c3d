"""The steps on which a series' time stamps lie, and the steps that follow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchml.errors import InputError

DAY = pd.Timedelta(days=1)
NO_DATE = pd.Timestamp("1900-01-01")  # the day on which pandas puts a bare time of day
SPARSEST = 5  # steps for each stamp


class Calendar(NamedTuple):
    step: str  # in words
    positions: np.ndarray  # of the stamps, in steps from the first
    first: Callable[[int], pd.Index]  # the times of the first n steps
    cycles: tuple[int, ...] = ()  # the steps in a day and a week, or in a year


def find_calendar(stamps: pd.Index) -> Calendar:
    """For two or more distinct stamps in order, which are dates or numbers."""
    if not isinstance(stamps, pd.DatetimeIndex):
        return _numbers(stamps)
    gaps = pd.Series(stamps).diff().dropna()
    monthly = gaps.median() >= 27 * DAY and (gaps % (7 * DAY) > pd.Timedelta(0)).any()
    if monthly and stamps.to_period("M").is_unique:
        return _months(stamps)
    if gaps.median() >= 13 * DAY and len(stamps) > 4:
        for halves in (
            pd.offsets.SemiMonthBegin(),
            pd.offsets.SemiMonthBegin(day_of_month=16),
            pd.offsets.SemiMonthEnd(),
        ):
            if all(map(halves.is_on_offset, stamps)):
                places = pd.date_range(stamps[0], stamps[-1] + DAY, freq=halves).get_indexer(stamps, "nearest")
                return Calendar("half a month", places, lambda n, f=halves: pd.date_range(stamps[0], None, n, f), (24,))  # type: ignore[misc]
    return _fixed(stamps, gaps)


def _numbers(stamps: pd.Index) -> Calendar:
    gaps = np.diff(stamps)
    whole = bool((stamps % 1 == 0).all())
    # Counted gap by gap, so that rounded stamps such as 1749.042, 1749.123 do not drift.
    positions = np.r_[0, np.round(gaps / _usual(gaps)).cumsum()].astype(int)
    step = (stamps[-1] - stamps[0]) / positions[-1]
    _check(stamps, positions, np.abs((stamps - stamps[0]) / step - positions))

    def first(n: int) -> pd.Index:
        times = stamps[0] + step * np.arange(n)
        return pd.Index(times.round().astype(int) if whole else times.round(6 - int(np.log10(step))))

    return Calendar(f"{step:.3g}", positions, first)


def _months(stamps: pd.DatetimeIndex) -> Calendar:
    months = stamps.to_period("M").asi8 - stamps[0].to_period("M").ordinal
    step = int(np.gcd.reduce(months))
    _check(stamps, months // step, np.zeros(1))
    offsets = pd.offsets
    kinds = (offsets.MonthBegin(), offsets.MonthEnd(), offsets.BMonthEnd(), offsets.BMonthBegin())
    day, clock = _usual(stamps.day.to_numpy()), stamps[-1] - stamps[-1].normalize()
    fits = [np.mean([kind.is_on_offset(stamp) for stamp in stamps]) for kind in kinds]

    def first(n: int) -> pd.Index:
        starts = pd.date_range(stamps[0].normalize().replace(day=1), periods=n, freq=offsets.MonthBegin(step))
        if max(fits) > 0.8:  # a holiday now and then moves a month's last working day
            return starts + 0 * kinds[int(np.argmax(fits))] + clock
        return starts + pd.to_timedelta(np.minimum(day, starts.days_in_month) - 1, "D") + clock

    cycles = (12 // step,) if step in (1, 2, 3, 4, 6) else ()
    return Calendar(f"{step} month" + "s" * (step > 1), months // step, first, cycles)


def _fixed(stamps: pd.DatetimeIndex, gaps: pd.Series) -> Calendar:
    """Equal steps, less the days of the week and times of day that never occur."""
    step = pd.Timedelta(_usual(gaps.to_numpy()))
    if (gaps == step).mean() < 0.5 or step > 23 * DAY / 24:  # a logger's jitter, or a change to summer time
        round_steps = (step.round(unit) for unit in ("D", "h", "min", "s", "ms"))
        step = next((near for near in round_steps if abs(near - step) < step / 20), step)
    if DAY <= step < 7 * DAY and gaps.min() >= DAY:  # Mondays and Thursdays are days, not steps of three
        step = DAY * int(np.gcd.reduce((gaps / DAY).round().astype(int)))
    lateness = (stamps - stamps[0] + step / 2) % step - step / 2
    start = stamps[0] + (pd.Timedelta(_usual(lateness.to_numpy())))
    exact = ((stamps - start) / step).to_numpy()
    slots = exact.round().astype(int)
    _check(stamps, slots // 10, np.abs(exact - slots))  # nights and weekends may yet explain the gaps

    grid = pd.date_range(start, periods=slots[-1] + 1, freq=step)
    absent = np.ones(len(grid), bool)
    absent[slots] = False
    by_day, by_clock = (pd.Series(absent).groupby(key) for key in (grid.day_of_week, grid - grid.normalize()))
    closed_days = by_day.all().loc[lambda closed: closed].index
    if grid[-1] - grid[0] < 21 * DAY and set(closed_days) != {5, 6}:  # too short to tell from a gap
        closed_days = closed_days[:0]
    closed_clocks = (by_clock.all() & (by_clock.size() > 2)).loc[lambda closed: closed].index

    def is_open(times: pd.DatetimeIndex) -> np.ndarray:
        return ~times.day_of_week.isin(closed_days) & ~(times - times.normalize()).isin(closed_clocks)

    def first(n: int) -> pd.Index:
        times = pd.date_range(start, periods=n, freq=step)
        while is_open(times).sum() < n:
            times = pd.date_range(start, periods=2 * len(times), freq=step)
        return times[is_open(times)][:n]

    positions = is_open(grid).cumsum()[slots] - 1
    _check(stamps, positions, np.zeros(1))
    cycles = [52] if step == 7 * DAY else []
    if DAY % step == pd.Timedelta(0):
        daily = DAY // step - len(closed_clocks)
        cycles = [daily, daily * (7 - len(closed_days))]
    return Calendar(_in_words(step), positions, first, tuple(dict.fromkeys(n for n in cycles if n > 1)))


def _usual(values: np.ndarray) -> np.ndarray:
    """The commonest value if it is common, or else the lower median."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()] if counts.max() > len(values) / 3 else np.sort(values)[(len(values) - 1) // 2]


def _in_words(step: pd.Timedelta) -> str:
    units = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
    seconds = step / pd.Timedelta(seconds=1)
    name, length = next((unit for unit in units.items() if seconds % unit[1] == 0), ("second", 1))
    return f"{seconds / length:g} {name}" + "s" * (seconds != length)


def _check(stamps: pd.Index, positions: np.ndarray, offsets: np.ndarray) -> None:
    """`offsets` are the stamps' distances from their steps, in steps."""
    if np.mean(offsets > 0.25) > 0.1:
        raise InputError(
            f"the times are not evenly spaced, as at {stamps[np.argmax(offsets > 0.25)]}: "
            "average them over a step with --every, as in --every 1h, or go by the rows' order with --time none"
        )
    if positions[-1] > SPARSEST * len(stamps):
        widest = int(np.diff(positions).argmax())
        raise InputError(
            f"most steps have no row, and the longest gap is from {stamps[widest]} to {stamps[widest + 1]}: "
            "correct these times, or give a longer step with --every"
        )
