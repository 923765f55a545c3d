"""A column of dates or times, read with one format."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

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
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(example)
    known = [guess] if guess else []
    known += [day + clock for day in _DAYS for clock in _CLOCKS] + ["%Y%m", "%b %Y", "%B %Y", "%d %b %Y"]
    known += ["%d %B %Y", "%b %d, %Y", "%B %d, %Y", *(clock[1:] for clock in _CLOCKS[1:])]
    swapped = [re.sub("%[dm]", lambda m: "%d" if m[0] == "%m" else "%m", form) for form in known]
    return list(dict.fromkeys(known + [form for form in swapped if re.match("%[dm].%[dm]", form)]))


def _parse(cells: pd.Series, form: str) -> pd.Series:
    """Times with several offsets from UTC, as across a change to summer time, come back in UTC."""
    offsets = cells.str.extract(r"\d:\d\d[\d:.]* ?(Z|[-+][\d:]+)$")[0] if form == "ISO8601" or "%z" in form else []
    parsed = pd.to_datetime(cells, format=form, errors="coerce", utc=len(set(offsets)) > 1)
    return parsed.dt.tz_localize(None)


def parse_times(cells: pd.Series, dates: str | None, where: str) -> pd.DatetimeIndex:
    """Read text `cells`, indexed by their row numbers. Blank cells become NaT."""
    filled = cells[cells != ""]
    if filled.empty:
        raise ValueError(f"{where} holds no dates")
    if filled.str.fullmatch(r"\d{4}[- ]?[Qq][1-4]").all():
        filled = filled.str[:4] + "-" + (3 * filled.str[-1].astype(int) - 2).astype(str).str.zfill(2)
    if dates and "%" in dates:
        forms = [dates]
    elif dates in (None, "day-first", "month-first"):
        unwanted = {None: "$", "day-first": "%m.%d", "month-first": "%d.%m"}[dates]
        forms = [form for form in _formats(filled.iloc[0]) if not re.match(unwanted, form)]
    else:
        raise ValueError(f"--dates is day-first, month-first or a format such as %d.%m.%y, not {dates!r}")

    first = filled.iloc[:1]
    forms = [form for form in forms if _parse(first, form).notna().all()] or forms[:1]
    readings = sorted((_parse(filled, form) for form in forms), key=lambda times: times.isna().sum())
    best = readings[0]
    if best.isna().any():
        row = best.isna().idxmax()
        like = "" if row == first.index[0] else f" like {first.iloc[0]!r}"
        raise ValueError(
            f"{where}, row {row}: {filled[row][:40]!r} is not a date{like}: "
            "correct it, or give the column's format, as in --dates '%d.%m.%Y %H:%M'"
        )
    for other in readings[1:]:
        if other.notna().all() and (other != best).any():
            raise ValueError(
                f"{where}: in {filled[other != best].iloc[0]!r} either the day or the month may come first: "
                "give --dates day-first or --dates month-first"
            )
    return pd.DatetimeIndex(best.reindex(cells.index))
