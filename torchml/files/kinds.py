"""What a column is, by its name and its values."""

import re
from typing import Literal

import numpy as np

from torchml.files.columns import Column, spread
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
_TIME_WORDS = "time|zeit|temps|tiempo|elapsed|clock|year|seconds?|secs?|ms|ts"
_CLOCK = re.compile(rf"({_TIME_WORDS}|epoch)([\W_]+(s|ms|us|sec|min|h|seconds)\W*)?", re.I)
_MAYBE_CLOCK = re.compile(rf"(.*[\W_])?({_TIME_WORDS}|t)([\W_].*)?", re.I)

LONG = 100  # rows, over which no measurement keeps to a pattern by chance
LONGEST_CATEGORY = 60  # characters
DAY = 86_400


def kind_of(column: Column, is_first: bool, is_alone: bool) -> Kind:
    """A column of numbers that `is_alone` in its table is a series, however straight."""
    if not column.has_numbers:
        return _kind_of_text(column) if column.sample else "empty"
    is_finite = np.isfinite(column.values)
    if not is_finite.any():
        return "measurement" if column.strays.any() else "empty"
    values = column.values if is_finite.all() else column.values[is_finite]
    name, steps = column.name, np.diff(values[: 10 * LONG])
    step = np.median(steps) if len(steps) else 0
    # The share of steps of the usual length. The others are lost samples, or where a count starts again.
    evenness = np.mean(np.abs(steps - step) <= 0.1 * step) if step > 0 else 0
    rises = len(steps) > 4 and steps.min() >= 0 and steps.max() > 0 and (np.diff(values) >= 0).all()
    is_whole = (steps == steps.round()).all() and (values == values.round()).all()
    if _DATE.fullmatch(name) and (rises or (values > 1000).all()):
        return "clock"
    if not is_alone:
        if (rises and _CLOCK.fullmatch(name)) or (evenness >= 0.8 and _MAYBE_CLOCK.fullmatch(name)):
            return "clock"
        counts = step == 1 and (evenness >= 0.97 if len(steps) >= LONG else is_first and evenness == 1)
        if is_whole and len(steps) > 4 and (counts or (evenness >= 0.8 and _COUNTER.fullmatch(name))):
            return "counter"
    if is_whole and (_IDENTIFIER.fullmatch(name) or _are_codes(column, values)):
        return "identifier"
    if is_alone:
        return "measurement"
    is_sampled = re.fullmatch(r"column_\d+", name) or (len(steps) >= LONG and step <= 1 / 20)  # at 20 Hz or more
    if rises and (_is_unix_time(values[0], step) or (is_first and evenness == 1 and is_sampled)):
        return "clock"
    if is_whole and _THING.fullmatch(name) and np.ptp(values) > 9:  # fewer may be grades, or yes and no
        return "identifier"
    is_key = is_whole and evenness < 1 and (is_first or not rises) and _never_repeat(values, is_first)
    return "identifier" if is_key else "measurement"


def _kind_of_text(column: Column) -> Kind:
    if 2 * sum(map(is_time, column.sample)) > len(column.sample):
        return "clock"
    if _IDENTIFIER.fullmatch(column.name):
        return "identifier"
    cells = spread(column.cells.drop_null(), 100 * LONG)
    n_distinct = len(cells.unique())
    if 2 * n_distinct <= len(cells) and np.median(list(map(len, column.sample))) <= LONGEST_CATEGORY:
        return "category"
    are_codes = all(cell.isascii() and " " not in cell for cell in column.sample)
    return "identifier" if are_codes and n_distinct == len(cells) else "text"


def _are_codes(column: Column, values: np.ndarray) -> bool:
    """Leading zeros, or more digits than a float holds, belong to no quantity."""
    is_written_whole = "int" in str(column.source.type) or (column.figures and "".join(column.figures).isdecimal())
    return bool(is_written_whole) and (values.max() >= 1e15 or any(re.match(r"0\d", c) for c in column.figures))


def _is_unix_time(start: float, step: float) -> bool:
    """From 2001 to 2036, in seconds or their thousandths, with at most a day between rows."""
    return any(1e9 < start / unit < 2.1e9 and step / unit <= DAY for unit in (1, 1e3, 1e6, 1e9))


def _never_repeat(values: np.ndarray, is_first: bool) -> bool:
    """Whether whole numbers all differ, and by design.

    Either chance would have made five pairs equal, or they open each row and fill the range of six or more digits.
    """
    low, high = values.min(), values.max()
    is_crowded = len(values) ** 2 / 2 >= 5 * (high - low) > 0
    is_drawn = is_first and len(values) >= 30 and 2e5 <= 2 * low < high and len(f"{low:.0f}") == len(f"{high:.0f}")
    if not is_crowded and not (is_drawn and (values % 10).any()):
        return False
    return all(len(np.unique(part)) == len(part) for part in (values[: 10 * LONG], values))
