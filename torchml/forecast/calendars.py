"""The steps on which a series' time stamps lie, and the steps that follow."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchml.errors import InputError

DAY = pd.Timedelta(days=1)
NO_DATE = pd.Timestamp("1900-01-01")  # the day on which pandas puts a bare time of day
SPARSEST = 5  # steps for each stamp
DAYS_IN_YEAR = 365.25
SHORTEST_MONTH, SHORTEST_HALF_MONTH, SHORTEST_DAY = 27 * DAY, 13 * DAY, 23 * DAY / 24  # with a moved day or hour
FARTHEST, MOST_FAR = 0.25, 0.1  # of a step that a stamp may lie from it, and the share of stamps that may lie further

ON_THEIR_DAY = 0.8  # of monthly stamps, since a holiday now and then moves a month's last working day


class Calendar(NamedTuple):
    step: str  # in words
    positions: np.ndarray  # of the stamps, in steps from the first
    first: Callable[[int], pd.Index]  # the times of the first n steps
    cycles: dict[float, str]  # the steps in "a day", "a week" or "a year", from the shortest


def find_calendar(stamps: pd.Index, sparsest: int = SPARSEST) -> Calendar:
    """For two or more distinct stamps in order, which are dates or numbers, with at most `sparsest` steps for each."""
    if not isinstance(stamps, pd.DatetimeIndex):
        calendar = _numbers(stamps)
    elif stamps.tz is not None and stamps.diff().median() >= SHORTEST_DAY:
        calendar = _in_local_days(stamps, sparsest)
    else:
        calendar = _dates(stamps, sparsest)
    _refuse_sparse(stamps, calendar.positions, sparsest)
    return calendar


def _in_local_days(stamps: pd.DatetimeIndex, sparsest: int) -> Calendar:
    """Days keep their time on the local clock across summer time, unless the stamps keep theirs in UTC."""
    local, universal = stamps.tz_localize(None), stamps.tz_convert(None)
    if len(set(universal.time)) < len(set(local.time)):
        utc = _dates(universal, sparsest)
        return utc._replace(first=lambda n: utc.first(n).tz_localize("UTC").tz_convert(stamps.tz))
    calendar = _dates(local, sparsest)

    def first(n: int) -> pd.Index:
        return calendar.first(n).tz_localize(stamps.tz, ambiguous=np.ones(n, bool), nonexistent="shift_forward")

    return calendar._replace(first=first)


def _dates(stamps: pd.DatetimeIndex, sparsest: int) -> Calendar:
    gaps = pd.Series(stamps).diff().dropna()
    monthly = gaps.median() >= SHORTEST_MONTH and (gaps % (7 * DAY) > pd.Timedelta(0)).any()
    if monthly and stamps.to_period("M").is_unique:
        return _months(stamps)
    if gaps.median() >= SHORTEST_HALF_MONTH and len(stamps) > 4:
        for halves in (
            pd.offsets.SemiMonthBegin(),
            pd.offsets.SemiMonthBegin(day_of_month=16),
            pd.offsets.SemiMonthEnd(),
        ):
            if all(map(halves.is_on_offset, stamps)):
                places = pd.date_range(stamps[0], stamps[-1] + DAY, freq=halves).get_indexer(stamps, "nearest")
                first = partial(pd.date_range, stamps[0], None, freq=halves)
                return Calendar("half a month", places, first, {24: "a year"})
    return _fixed(stamps, gaps, sparsest)


def _numbers(stamps: pd.Index) -> Calendar:
    gaps = np.diff(stamps)
    whole = bool((stamps % 1 == 0).all())
    # Counted gap by gap, so that rounded stamps such as 1749.042, 1749.123 do not drift.
    positions = np.r_[0, np.round(gaps / _usual(gaps)).cumsum()].astype(int)
    step = (stamps[-1] - stamps[0]) / positions[-1]
    _refuse_uneven(stamps, np.abs((stamps - stamps[0]) / step - positions))

    def first(n: int) -> pd.Index:
        times = stamps[0] + step * np.arange(n)
        return pd.Index(times.round().astype(int) if whole else times.round(6 - int(np.log10(step))))

    return Calendar(f"{step:.3g}", positions, first, {})


def _months(stamps: pd.DatetimeIndex) -> Calendar:
    months = stamps.to_period("M").asi8 - stamps[0].to_period("M").ordinal
    step = int(np.gcd.reduce(months))
    offsets = pd.offsets
    kinds = (offsets.MonthBegin(), offsets.MonthEnd(), offsets.BMonthEnd(), offsets.BMonthBegin())
    day, clock = _usual(stamps.day.to_numpy()), stamps[-1] - stamps[-1].normalize()
    fits = [np.mean([kind.is_on_offset(stamp) for stamp in stamps]) for kind in kinds]

    def first(n: int) -> pd.Index:
        starts = pd.date_range(stamps[0].normalize().replace(day=1), periods=n, freq=offsets.MonthBegin(step))
        if max(fits) > ON_THEIR_DAY:
            roll_forward = 0 * kinds[int(np.argmax(fits))]  # pandas' offset of 0 moves to the next such day
            return starts + roll_forward + clock
        return starts + pd.to_timedelta(np.minimum(day, starts.days_in_month) - 1, "D") + clock

    cycles: dict[float, str] = {12 // step: "a year"} if step in (1, 2, 3, 4, 6) else {}
    return Calendar(_counted(step, "month"), months // step, first, cycles)


def _fixed(stamps: pd.DatetimeIndex, gaps: pd.Series, sparsest: int) -> Calendar:
    """Equal steps, less the days of the week and times of day that never occur."""
    step = pd.Timedelta(_usual(gaps.to_numpy()))
    if (gaps == step).mean() < 0.5 or step > SHORTEST_DAY:  # a logger's jitter, or a change to summer time
        round_steps = (step.round(unit) for unit in ("D", "h", "min", "s", "ms"))
        step = next((near for near in round_steps if abs(near - step) < step / 20), step)
    if step >= DAY and gaps.min() >= DAY and (step < 7 * DAY or sparsest > SPARSEST):
        # Mondays and Thursdays are days, not steps of three
        step = DAY * int(np.gcd.reduce((gaps / DAY).round().astype(int)))
    lateness = (stamps - stamps[0] + step / 2) % step - step / 2
    start = stamps[0] + (pd.Timedelta(_usual(lateness.to_numpy())))
    exact = ((stamps - start) / step).to_numpy()
    slots = exact.round().astype(int)
    _refuse_uneven(stamps, np.abs(exact - slots))
    _refuse_sparse(stamps, slots, 10 * sparsest)  # nights and weekends may yet explain the gaps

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
    return Calendar(_in_words(step), positions, first, _cycles(step, 7 - len(closed_days), len(closed_clocks)))


def _cycles(step: pd.Timedelta, n_open_days: int, n_closed_clocks: int) -> dict[float, str]:
    if step == 7 * DAY:
        return {round(DAYS_IN_YEAR / 7, 2): "a year"}
    if DAY % step:
        return {}
    daily = DAY // step - n_closed_clocks
    cycles = {daily: "a day", daily * n_open_days: "a week"}
    if daily == 1:
        cycles[round(DAYS_IN_YEAR * n_open_days / 7, 2)] = "a year"
    return {period: name for period, name in cycles.items() if period > 1}


def _usual(values: np.ndarray) -> np.ndarray:
    """The commonest value if it is common, or else the lower median."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()] if counts.max() > len(values) / 3 else np.sort(values)[(len(values) - 1) // 2]


def _in_words(step: pd.Timedelta) -> str:
    units = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
    seconds = step / pd.Timedelta(seconds=1)
    name, length = next((unit for unit in units.items() if seconds % unit[1] == 0), ("second", 1))
    return _counted(seconds / length, name)


def _counted(number: float, unit: str) -> str:
    return f"1 {unit}" if number == 1 else f"{number:g} {unit}s"


def _refuse_uneven(stamps: pd.Index, offsets: np.ndarray) -> None:
    """`offsets` are the stamps' distances from their steps, in steps."""
    is_far = offsets > FARTHEST
    if is_far.mean() > MOST_FAR:
        raise InputError(
            f"the times are not evenly spaced, as at {stamps[is_far.argmax()]}: join the rows over a step, "
            'as with every="1h" or every="1D" and aggregate="sum", or go by their order, with time="none"'
        )


def _refuse_sparse(stamps: pd.Index, positions: np.ndarray, sparsest: int) -> None:
    if positions[-1] > sparsest * len(stamps):
        widest = int(np.diff(positions).argmax())
        raise InputError(
            f"most steps have no row, and the longest gap is from {stamps[widest]} to {stamps[widest + 1]}: correct "
            'these times, give a longer step, as with every="1D", or give aggregate="sum" if such a step is 0'
        )
