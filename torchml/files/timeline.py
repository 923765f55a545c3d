"""Which of a table's columns tell the time, and the times that they tell."""

import re
from datetime import UTC, timezone, tzinfo
from itertools import takewhile
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.table import Table
from torchml.files.times import mondays
from torchml.forecast.calendars import NO_DATE

PARTS = ("year", "month", "day", "hour", "minute", "second")
TIME_NAME = re.compile(
    r"(.*[\W_]|year)?(date|day|week|month|quarter|period)([\W_]?(no|nr|num|number|id))?|yyyy\w+", re.I
)
DAY_NAME = re.compile(r"(week)?day([\W_]?(name|of[\W_]?week))?|dow", re.I)
MOST_WEEKS_IN_MONTH, MOST_WEEKS_IN_YEAR = 6, 53

_read: WeakKeyDictionary[Table, dict[tuple[str, ...], pd.Index]] = WeakKeyDictionary()  # parsing dates is slow


def time_columns(table: Table) -> list[str]:
    """A date, a date and a time of day, a year and its parts, a count of steps, or none."""
    by_key = {name.strip().lower(): name for name in table.names}
    numbers = [name for name in table.names if table.is_numeric(name)]
    if dates := [name for name in table.named("clock") if name not in numbers]:
        clocks = [name for name in dates if is_clock(table.times(name))] if len(dates) > 1 else []
        days = [name for name in dates if name not in clocks]
        hours = [by_key["hour"]] if by_key.get("hour") in numbers and not clocks else []
        if hours and table.times(days[0]).is_unique:
            hours = []
        return days[:1] + (clocks + hours)[:1]
    named = [by_key[part] for part in takewhile(by_key.__contains__, PARTS)]
    has_weeks = "week" in by_key and (_part(table, by_key["week"]) > MOST_WEEKS_IN_MONTH).any()
    if named and has_weeks and by_key.get("day") not in named:
        if day := next(filter(DAY_NAME.fullmatch, table.names), None):  # a week may start on any day
            raise InputError(
                f"{table.path}: a year, a week and {day!r} do not tell the date: add a column of dates, or give "
                "--time none to take the rows in their order, with --id for several series"
            )
        return [by_key["year"], by_key["week"]]
    if len(named) > 1:
        return named
    if named and "quarter" in by_key:
        return [by_key["year"], by_key["quarter"]]
    if packed := [name for name in numbers if _is_packed_date(table, name)]:
        return packed[:1]
    first = [values for name in table.names[:3] if (values := _values(table, name)) is not None]
    if not table.has_header and len(first) == 3 and _within(first[0], 1000, 2200) and _within(first[1], 1, 12):
        return table.names[: 3 if _within(first[2], 1, 31) and len(table.names) > 3 else 2]
    if clock := table.named("clock")[:1] or named:
        return clock
    is_counter = table.names[0] in numbers and table.kinds[table.names[0]] in ("counter", "identifier")
    steps = np.unique(np.diff(first[0])) if is_counter else np.empty(0)
    return table.names[:1] if len(steps) == 1 and steps[0] != 0 else []


def read_times(table: Table, names: list[str]) -> pd.Index:
    """A time for each row, missing where a cell is blank. Without columns, the rows are counted from 1."""
    if not names:
        return pd.RangeIndex(1, len(table) + 1)
    known = _read.setdefault(table, {})
    if tuple(names) not in known:
        known[tuple(names)] = _times(table, names)
    return known[tuple(names)]


def _times(table: Table, names: list[str]) -> pd.Index:
    first = _values(table, names[0])
    if first is None or _are_dates(first):
        times = table.times(names[0])
        if len(names) == 1:
            return _day_after_day(times) if is_clock(times) else _in_zone(times, table.offsets(names[0]))
        hours = _values(table, names[1])
        return times + (table.times(names[1]) - NO_DATE if hours is None else pd.to_timedelta(hours, "h"))
    if len(names) == 1:
        return pd.Index(first)
    if names[1].lower() == "week":
        return _weeks(table, first, _part(table, names[1]))
    parts = {part: _part(table, name) for part, name in zip(PARTS, names, strict=False)}
    if names[1].lower() == "quarter":
        parts["month"] = 3 * parts["month"] - 2
    return pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce"))


def _weeks(table: Table, years: np.ndarray, weeks: np.ndarray) -> pd.DatetimeIndex:
    days = mondays(years, weeks)
    is_wrong = days.isna() & ~np.isnan(years + weeks)
    if is_wrong.any():
        first = is_wrong.argmax()
        raise InputError(
            f"{table.path}, row {table.rows[first]}: {years[first]:g} has no ISO week {weeks[first]:g}: "
            "give each week's date, or --time none to take the rows in their order"
        )
    return days


def _is_packed_date(table: Table, name: str) -> bool:
    """An amount such as "visits per month" may be as large as a date, but does not always end in a day or a week."""
    if not TIME_NAME.fullmatch(name):
        return False
    values = _part(table, name)
    return _are_dates(values) and _within(values % 100, 1, MOST_WEEKS_IN_YEAR)


def _are_dates(values: np.ndarray) -> bool:
    """Whether numbers are days such as 20240131, or months or weeks such as 202401."""
    if _within(values, 1000_01_01, 2200_12_31):
        return True
    is_month = _within(values, 1000_01, 2200_12) and _within(values % 100, 1, 12)
    return is_month or (_within(values, 1900_01, 2099_53) and _within(values % 100, 1, MOST_WEEKS_IN_YEAR))


def is_clock(times: pd.Index) -> bool:
    """Whether these times came without dates."""
    return isinstance(times, pd.DatetimeIndex) and times.min().normalize() == NO_DATE == times.max().normalize()


def _in_zone(local: pd.DatetimeIndex, offsets: pd.TimedeltaIndex | None) -> pd.DatetimeIndex:
    """Times in a zone that has these offsets from UTC, so that a forecast goes on into summer time as they did."""
    if offsets is None:
        return local
    universal = (local - offsets).tz_localize(UTC)
    return universal.tz_convert(_zone(pd.Series(offsets, universal)[universal.notna()].sort_index()))


def _zone(offsets: pd.Series) -> tzinfo:
    """A zone with the same offsets on both sides of each change. Failing that, the latest offset holds."""
    changes = (offsets != offsets.shift()) | (offsets != offsets.shift(-1))
    witnesses = offsets[changes]
    for name in sorted(available_timezones()) if offsets.nunique() > 1 else []:
        zone = ZoneInfo(name)
        if all(time.astimezone(zone).utcoffset() == offset for time, offset in witnesses.items()):
            return zone
    return timezone(offsets.iloc[-1].to_pytimedelta())


def _day_after_day(clocks: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Bare times of day cannot be sorted: each time the clock goes back, a day has passed."""
    return clocks + pd.to_timedelta((pd.Series(clocks).ffill().diff() < pd.Timedelta(0)).cumsum().to_numpy(), "D")


def _part(table: Table, name: str) -> np.ndarray:
    """A part of a date as numbers, from cells such as 3, Q3 or March."""
    if (values := _values(table, name)) is not None:
        return values
    cells = pd.Series(table.texts(name)).str.title()
    months = pd.to_datetime(cells.str[:3], format="%b", errors="coerce").dt.month
    return months.fillna(pd.to_numeric(cells.str.lstrip("QW"), errors="coerce")).to_numpy(float)


def _values(table: Table, name: str) -> np.ndarray | None:
    """The column as numbers, if it is numbers."""
    return table.numbers([name], gaps=True)[:, 0] if table.is_numeric(name) else None


def _within(values: np.ndarray, low: int, high: int) -> bool:
    values = values[~np.isnan(values)]
    return bool(((values % 1 == 0) & (values >= low) & (values <= high)).all())
