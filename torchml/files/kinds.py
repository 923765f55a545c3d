"""What a column is, by its name and its values."""

import re
from typing import Literal

import numpy as np

from torchml.files.columns import Column, spread
from torchml.files.numbers import is_gap
from torchml.files.times import is_time

Kind = Literal["measurement", "category", "identifier", "clock", "counter", "text", "empty"]

_THINGS = (
    "account|card|case|client|customer|employee|invoice|item|member|order|participant|passenger|patient|policy"
    "|product|respondent|sample|serial|sku|student|subject|ticket|transaction|user"
)
_IDENTIFIER = re.compile(
    rf"(?i:(.*[\W_])?(id|uid|zip|zip.?code|post(al)?.?code|phone)|id[\W_].*|({_THINGS}).?(id|no|nr|num|number|#)\.?"
    r"|index|idx|row|nr\.?|no\.|#|unnamed: 0)|.*[a-z]I[dD]"
)
_THING = re.compile(_THINGS, re.I)
_COUNTER = re.compile(r".*(counter|index|sample|packet|frame|step|seq|iteration|epoch|^day$|^week$).*", re.I)
_DATE = re.compile(r"(.*[\W_])?(date|datetime|time.?stamps?)([\W_].*)?|.*[\W_]at", re.I)
_CLOCK = re.compile(r"(t|ts|time|zeit|temps|tiempo|elapsed|clock|year|seconds?|secs?|ms)([\W_].*)?|.*[\W_]time", re.I)

LONG = 100  # rows, over which no measurement keeps to a pattern by chance
LONGEST_CATEGORY = 60  # characters
DAY = 86_400


def kind_of(column: Column, is_first: bool, is_alone: bool) -> Kind:
    """A column of numbers that `is_alone` in its table is a series, however straight."""
    if column.has_numbers and np.isnan(column.values).all() and not column.strays.any():
        return "empty"
    if column.has_numbers:
        values = column.values if np.isfinite(column.values).all() else column.values[np.isfinite(column.values)]
        return _kind_of_numbers(column, values, is_first and not is_alone, is_alone)
    if not column.sample:
        return "empty"
    if 2 * sum(map(is_time, column.sample)) > len(column.sample):
        return "clock"
    cells = spread(column.cells.drop_null(), 100 * LONG)
    if _IDENTIFIER.fullmatch(column.name):
        return "identifier"
    if 2 * len(cells.unique()) <= len(cells) and np.median(list(map(len, column.sample))) <= LONGEST_CATEGORY:
        return "category"
    are_codes = all(cell.isascii() and " " not in cell for cell in column.sample)
    return "identifier" if are_codes and len(cells.unique()) == len(cells) else "text"


def _kind_of_numbers(column: Column, values: np.ndarray, is_first: bool, is_alone: bool) -> Kind:
    name, head = column.name, values[: 10 * LONG]
    is_whole = bool((head == head.round()).all() and (values == values.round()).all())
    steps = np.diff(head)
    rises = len(steps) > 4 and steps.min() >= 0 and steps.max() > 0 and bool((np.diff(values) >= 0).all())
    is_even = len(steps) > 0 and steps.min() > 0 and np.ptp(steps) <= 0.1 * steps.mean()
    if _DATE.fullmatch(name) and (rises or (values > 1000).all()):
        return "clock"
    if _CLOCK.fullmatch(name) and (is_even or (rises and len(name) > 1)) and not (is_alone and len(name) > 7):
        return "clock"
    if is_whole and not is_alone and _counts(steps, is_first, bool(_COUNTER.fullmatch(name))):
        return "counter"
    if is_whole and (_IDENTIFIER.fullmatch(name) or _are_codes(column)):
        return "identifier"
    if is_alone:
        return "measurement"
    if rises and (_is_unix_time(head) or (is_first and is_even and _is_time_axis(name, head))):
        return "clock"
    is_key = is_whole and (_THING.fullmatch(name) or ((is_first or not rises) and _never_repeat(values)))
    return "identifier" if is_key else "measurement"


def _counts(steps: np.ndarray, is_first: bool, is_named: bool) -> bool:
    """Whether it goes up by the same step, except where it wraps around or samples were lost."""
    if len(steps) < 5:
        return False
    if is_named:
        return np.median(steps) > 0 and np.mean(steps == np.median(steps)) >= 0.8
    ticks = np.mean(steps == 1)
    return ticks >= 0.97 if len(steps) >= LONG else is_first and ticks == 1


def _are_codes(column: Column) -> bool:
    """Leading zeros, or more digits than a float holds, belong to no quantity."""
    is_long = len(column.values) and np.nanmax(np.abs(column.values), initial=0) >= 1e15
    if column.is_typed:
        return bool(is_long) and "int" in str(column.source.type)
    return all(c.isdecimal() or is_gap(c) for c in column.figures) and (
        is_long or any(re.match(r"0\d", c) for c in column.figures)
    )


def _is_unix_time(values: np.ndarray) -> bool:
    """From 2001 to 2036, in seconds or their thousandths, with at most a day between rows."""
    in_seconds = (values / scale for scale in (1, 1e3, 1e6, 1e9))
    return any(1e9 < times[0] < 2.1e9 and np.median(np.diff(times)) <= DAY for times in in_seconds)


def _is_time_axis(name: str, values: np.ndarray) -> bool:
    """Of even steps in a first column: those without a name, and those of a signal sampled at 20 Hz or more."""
    return bool(re.fullmatch(r"column_\d+", name)) or (len(values) >= LONG and values[1] - values[0] <= 1 / 20)


def _never_repeat(values: np.ndarray) -> bool:
    """Whether all differ although, spread over their range by chance, five pairs or more would be equal."""
    if len(values) < 2 or len(values) ** 2 / 2 < 5 * np.ptp(values):
        return False
    return all(len(np.unique(part)) == len(part) for part in (values[: 10 * LONG], values))
