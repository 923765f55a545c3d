"""A column of dates or times, read with one format."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from torchml.errors import InputError
from torchml.files.options import Reading

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d{1,2}(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d)(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d:?\d*))?"
_QUARTER = r"\d{4}[- ]?q[1-4]|q[1-4][- /]\d{4}"
_WEEK = r"\d{4}[- ]?w\d\d?|w\d\d?[- /]\d{4}"
_DATE = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|{_QUARTER}|{_WEEK}"
    rf"|(?:\d\d?\.?[- /]?)?{_MONTH}[- /]?(?:\d\d?,? )?\d{{2,4}}|\d{{4}}[- ]{_MONTH}(?:[- ]\d\d?)?"
)
_TIME = re.compile(rf"(?:[a-z]{{3,9}},? )??(?:{_DATE})(?:(?:t|,? +)(?:{_CLOCK}|\d\d))?|{_CLOCK}", re.I)
_ZONED = r"(?i)(\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?) ?(?:z|utc|gmt|[-+][01]\d(?::?[0-5]\d)?)$"
_DAYS = [f"%d{s}%m{s}%{y}" for s in "/.-" for y in "Yy"] + ["%d-%b-%y", "%d %b %y", "%b-%y", "%m/%Y", "%Y-%b"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H.%M.%S", " %I:%M %p", " %I:%M:%S %p"]


def is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell))


def is_date(cell: str) -> bool:
    """Whether it is a time, and more than a time of day."""
    return is_time(cell) and not re.fullmatch(_CLOCK, cell, re.I)


def mondays(years: np.ndarray, weeks: np.ndarray) -> pd.DatetimeIndex:
    """The first days of these ISO weeks, with NaT for a week that its year does not have."""
    in_first_week = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"year": years, "month": 1, "day": 4}), "coerce"))
    days = in_first_week + pd.to_timedelta(7 * (weeks - 1) - in_first_week.day_of_week, "D")
    return days.where(days.isocalendar()["week"].to_numpy(float, na_value=np.nan) == weeks)


def _formats(example: str) -> list[str]:
    """Every format that a column which starts with `example` may have."""
    if re.fullmatch(r"\d{4}(-\d\d(-\d\d([T ]\d\d(:.*)?)?)?)?", example, re.I) and "m" not in example.lower():
        return ["ISO8601"]
    if example.isdecimal():
        return [{6: "%Y%m", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}.get(len(example), "%Y%m%d")]
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(example)
    usual = [day + clock for day in _DAYS for clock in _CLOCKS] + ["%b %Y", "%B %Y", "%d %b %Y"]
    usual += ["%d %B %Y", "%b %d, %Y", "%B %d, %Y", *(clock[1:] for clock in _CLOCKS[1:])]
    known = [guess] if guess else []
    known += [form for form in usual if _marks(form) == _marks(example)]  # each one is slow to try
    swapped = [re.sub("%[dm]", lambda m: "%d" if m[0] == "%m" else "%m", form) for form in known]
    return list(dict.fromkeys(known + [form for form in swapped if re.match("%[dm].%[dm]", form)]))


def _marks(text: str) -> list[str]:
    return re.findall(r"[-/.:,]", text)


def split_offsets(cells: pd.Series) -> tuple[pd.Series, pd.TimedeltaIndex | None]:
    """The cells less their offsets from UTC, and those offsets if there are any."""
    distinct = cells.drop_duplicates()
    if distinct.str.replace(_ZONED, r"\1", regex=True).equals(distinct):
        return cells, None
    local = cells.str.replace(_ZONED, r"\1", regex=True)
    zones = pd.Series([cell[len(time) :].strip() for cell, time in zip(cells.tolist(), local.tolist(), strict=True)])
    offsets = {zone: pd.Timestamp(f"2000-01-01 00:00{zone.upper()}").utcoffset() for zone in zones.unique()}
    return local, pd.TimedeltaIndex(zones.map(offsets))


def _from_numbers(cells: pd.Series) -> pd.Series | None:
    """Unix time, or a spreadsheet's count of days under a name that says they are dates."""
    numbers = pd.to_numeric(cells)
    for unit, low, high in [("s", 1e8, 1e10), ("ms", 1e11, 1e13), ("us", 1e14, 1e16), ("ns", 1e17, 9e18)]:
        if numbers.between(low, high).all() and not cells.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d{3,5}").all():
            return pd.to_datetime(numbers, unit=unit)
    if numbers.between(1e4, 8e4).all() and re.search("date|day|month|week", str(cells.name), re.I):
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").dt.round("s")
    return None


def _are_split_years(cells: pd.Series) -> bool:
    """Financial or school years such as 2019-20, which look like months or weeks."""
    if len(cells) < 2 or not cells.str.fullmatch(r"\d{4}[-/]\d\d").all():
        return False
    following = cells.str[:4].astype(int) + 1
    return bool((following % 100 == cells.str[-2:].astype(int)).all())


def _from_weeks(cells: pd.Series, where: str) -> pd.Series | None:
    """Weeks such as 2024-W05, or 202405 where the column's name or a number above 12 shows that they are no months."""
    if cells.str.fullmatch(_WEEK, case=False).all():
        years, weeks = cells.str.extract(r"(\d{4})")[0], cells.str.extract(r"(?i)w(\d+)")[0]
    elif cells.str.fullmatch(r"(19|20)\d\d[-/]?[0-5]\d").all():
        years, weeks = cells.str[:4], cells.str[-2:]
        if "week" not in str(cells.name).lower() and weeks[weeks > "12"].nunique() < 2:  # one may be a slip
            return None
    else:
        return None
    days = pd.Series(mondays(years.to_numpy(int), weeks.to_numpy(int)), cells.index)
    if days.isna().any():
        row = days.isna().idxmax()
        raise InputError(f"{where}, row {row}: {cells[row]!r} is no ISO week: correct it, or give each week's date")
    return days


def parse_times(cells: pd.Series, reading: Reading, file: str) -> pd.DatetimeIndex:
    """Read a named column of text, indexed by its row numbers. Blank cells become NaT."""
    distinct = cells.drop_duplicates()  # a long table repeats each time for every series
    return _parse_distinct(distinct, reading, file)[pd.factorize(cells)[0]]


def _parse_distinct(cells: pd.Series, reading: Reading, file: str) -> pd.DatetimeIndex:
    filled, where = cells[cells != ""], f"{file}, column {cells.name!r}"
    if filled.empty:
        raise InputError(f"{where} holds no dates")
    dates = reading.dates or reading.earlier.dates or ""
    if "%" not in dates and filled.str.fullmatch(r"\d+\.?\d*").all() and (times := _from_numbers(filled)) is not None:
        return pd.DatetimeIndex(times.reindex(cells.index))
    if "%" not in dates and _are_split_years(filled):
        filled = filled.str[:4]
    if "%" not in dates and (times := _from_weeks(filled, where)) is not None:
        return pd.DatetimeIndex(times.reindex(cells.index))
    if filled.str.fullmatch(_QUARTER, case=False).all():
        first_months = filled.str.extract(r"(?i)q(\d)")[0].map({"1": "-01", "2": "-04", "3": "-07", "4": "-10"})
        filled = filled.str.extract(r"(\d{4})")[0] + first_months
    first = filled.iloc[:1]
    given = [re.sub(" ?%[zZ]", "", dates)] if "%" in dates else []
    unwanted = {"day-first": "%m.%d", "month-first": "%d.%m"}.get(dates, "$")
    guessed = [] if given and reading.dates else [f for f in _formats(first.iloc[0]) if not re.match(unwanted, f)]
    forms = _fitting(first, given) or _fitting(first, guessed) or ["ISO8601"]
    readings = {form: pd.to_datetime(filled, format=form, errors="coerce") for form in forms}
    best = min(readings.values(), key=lambda times: times.isna().sum())
    if best.isna().any():
        row = best.isna().idxmax()
        like = "" if row == first.index[0] else f" like {first.iloc[0]!r}"
        raise InputError(
            f"{where}, row {row}: {filled[row][:40]!r} is not a date{like}: "
            f"correct it, leave it out with --skip {row}, or give the format, as in --dates '%d.%m.%Y %H:%M'"
        )
    for form, other in readings.items():
        if "%d" in form and other.notna().all() and (other != best).any():
            raise InputError(
                f"{where}: in {filled[other != best].iloc[0]!r} either the day or the month may come first: "
                "give --dates day-first or --dates month-first"
            )
    return pd.DatetimeIndex(best.reindex(cells.index))


def _fitting(first: pd.Series, forms: list[str]) -> list[str]:
    try:
        return [form for form in forms if pd.to_datetime(first, format=form, errors="coerce").notna().all()]
    except (ValueError, re.error) as error:
        raise InputError(f"--dates {forms[0]!r} is no format ({error}): write one such as %d.%m.%y") from error
