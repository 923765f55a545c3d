"""A column of dates or times, read with one format."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from torchml.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d{1,2}(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d)(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d:?\d*))?"
_DATE = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|\d{{4}}[- ]?q[1-4]"
    rf"|(?:\d\d?\.?[- /]?)?{_MONTH}[- /]?(?:\d\d?,? )?\d{{2,4}}|\d{{4}}[- ]{_MONTH}(?:[- ]\d\d?)?"
)
_TIME = re.compile(rf"(?:[a-z]{{3,9}},? )??(?:{_DATE})(?:(?:t|,? +)(?:{_CLOCK}|\d\d))?|{_CLOCK}", re.I)
_DAYS = [f"%d{s}%m{s}%{y}" for s in "/.-" for y in "Yy"] + ["%d-%b-%y", "%d %b %y", "%b-%y", "%m/%Y", "%Y-%b"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H.%M.%S", " %I:%M %p", " %I:%M:%S %p"]


def is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell))


def _formats(example: str) -> list[str]:
    """Every format that a column which starts with `example` may have."""
    if re.fullmatch(r"\d{4}(-\d\d(-\d\d([T ]\d\d(:.*)?)?)?)?", example, re.I) and "m" not in example.lower():
        return ["ISO8601"]
    if example.isdecimal():
        return [{6: "%Y%m", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}.get(len(example), "%Y%m%d")]
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(example)
    known = [guess] if guess else []
    known += [day + clock for day in _DAYS for clock in _CLOCKS] + ["%b %Y", "%B %Y", "%d %b %Y"]
    known += ["%d %B %Y", "%b %d, %Y", "%B %d, %Y", *(clock[1:] for clock in _CLOCKS[1:])]
    swapped = [re.sub("%[dm]", lambda m: "%d" if m[0] == "%m" else "%m", form) for form in known]
    return list(dict.fromkeys(known + [form for form in swapped if re.match("%[dm].%[dm]", form)]))


def _parse(cells: pd.Series, form: str) -> pd.Series:
    """Times with several offsets from UTC, as across a change to summer time, come back in UTC."""
    offsets = cells.str.extract(r"\d:\d\d[\d:.]* ?(Z|[-+][\d:]+)$")[0] if form == "ISO8601" or "%z" in form else []
    parsed = pd.to_datetime(cells, format=form, errors="coerce", utc=len(set(offsets)) > 1)
    return parsed.dt.tz_localize(None)


def _from_numbers(cells: pd.Series) -> pd.Series | None:
    """Unix time, or a spreadsheet's count of days under a name that says they are dates."""
    numbers = pd.to_numeric(cells)
    for unit, low, high in [("s", 1e8, 1e10), ("ms", 1e11, 1e13)]:
        if numbers.between(low, high).all() and not cells.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d{3,5}").all():
            return pd.to_datetime(numbers, unit=unit)
    if numbers.between(1e4, 8e4).all() and re.search("date|day|month|week", str(cells.name), re.I):
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").dt.round("s")
    return None


def parse_times(cells: pd.Series, dates: str | None, file: str) -> pd.DatetimeIndex:
    """Read a named column of text, indexed by its row numbers. Blank cells become NaT."""
    filled, where = cells[cells != ""], f"{file}, column {cells.name!r}"
    if filled.empty:
        raise InputError(f"{where} holds no dates")
    counted = "%" not in (dates or "") and all(re.fullmatch(r"\d+\.?\d*", cell) for cell in filled)
    if counted and (times := _from_numbers(filled)) is not None:
        return pd.DatetimeIndex(times.reindex(cells.index))
    if all(re.fullmatch(r"\d{4}[- ]?[Qq][1-4]", cell) for cell in filled):
        filled = filled.str[:4] + "-" + (3 * filled.str[-1].astype(int) - 2).astype(str).str.zfill(2)
    if dates and "%" in dates:
        forms = [dates]
    elif dates in (None, "day-first", "month-first"):
        unwanted = {None: "$", "day-first": "%m.%d", "month-first": "%d.%m"}[dates]
        forms = [form for form in _formats(filled.iloc[0]) if not re.match(unwanted, form)]
    else:
        raise InputError(f"--dates is day-first, month-first or a format such as %d.%m.%y, not {dates!r}")

    first = filled.iloc[:1]
    forms = [form for form in forms if _parse(first, form).notna().all()] or forms[:1]
    readings = {form: _parse(filled, form) for form in forms}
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
