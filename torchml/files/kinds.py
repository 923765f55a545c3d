"""What a column is, by its name and its values."""

import re
from typing import Literal

import numpy as np

from torchml.files.columns import SURVEY, Column, spread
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
_KEY = re.compile(r"(.*[\W_])?((bar)?code|key|no|nr|num|number|ref|ssn|ean|isbn)\.?", re.I)
_COUNTER = re.compile(
    r".*(counter|cnt|pkt|row.?num|index|sample|packet|frame|step|seq|iteration|epoch|^day$|^week$).*", re.I
)
_DATE = re.compile(r"(.*[\W_])?(date|datetime|time.?stamps?)([\W_].*)?|.*[\W_]at", re.I)
_TIME_WORDS = "time|zeit|temps|tiempo|elapsed|clock|year|seconds?|secs?|ms|millis|micros|ts"
_CLOCK = re.compile(rf"({_TIME_WORDS}|epoch)([\W_]+(s|ms|us|sec|min|h|seconds)\W*)?", re.I)
_MAYBE_CLOCK = re.compile(rf"(.*[\W_])?({_TIME_WORDS}|t)([\W_].*)?", re.I)

LONG = 100  # rows, over which no measurement keeps to a pattern by chance
LONGEST_CATEGORY = 60  # characters
DAY = 86_400


def kind_of(column: Column, is_first: bool, is_alone: bool) -> Kind:
    """A column of numbers that `is_alone` in its table is a series, however straight."""
    if not column.has_numbers:
        return _kind_of_text(column) if column.sample else "empty"
    start = column.floats.head(10 * LONG).to_numpy()  # most columns are told by these rows alone
    if not np.isfinite(start).all():
        start = column.finite[: 10 * LONG]
    if not len(start):
        return "measurement" if column.strays.any() else "empty"
    name, steps = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name), np.diff(start)  # timeMs is two words
    step = np.sort(steps)[len(steps) // 2] if len(steps) else 0
    # The share of steps of the usual length. The others are lost samples, or where a count starts again.
    evenness = np.mean(np.abs(steps - step) <= 0.1 * step) if step > 0 else 0
    rises = len(steps) > 4 and steps.min() >= 0 and steps.max() > 0 and (np.diff(column.finite) >= 0).all()
    is_whole = (start == start.round()).all() and (column.finite == column.finite.round()).all()
    if _DATE.fullmatch(name) and (rises or (column.finite > 1000).all()):
        return "clock"
    if not is_alone:
        if (rises and _CLOCK.fullmatch(name)) or (evenness >= 0.8 and _MAYBE_CLOCK.fullmatch(name)):
            return "clock"
        is_scale = 2 <= start[0] < LONG and not name.startswith("column_")  # such as the ages from 18
        counts = step == 1 and (evenness >= 0.97 if len(steps) >= LONG else is_first and evenness == 1 and not is_scale)
        if is_whole and len(steps) > 4 and (counts or (evenness >= 0.8 and _COUNTER.fullmatch(name))):
            return "counter"
    if is_whole and (_IDENTIFIER.fullmatch(column.name) or _are_codes(column)):
        return "identifier"
    if is_alone:
        return "measurement"
    is_sampled = re.fullmatch(r"column_\d+", name) or (len(steps) >= LONG and step <= 1 / 20)  # at 20 Hz or more
    if rises and (_is_unix_time(start[0], step) or (is_first and evenness == 1 and is_sampled)):
        return "clock"
    if is_whole and _THING.fullmatch(name) and np.ptp(column.finite) > 9:  # fewer may be grades, or yes and no
        return "identifier"
    if is_whole and _KEY.fullmatch(name) and len(np.unique(start)) > max(10, 0.9 * len(start)):
        return "identifier"
    is_running = (steps > 0).all() or (steps < 0).all()  # as a total or a stock, which never repeats either
    is_key = is_whole and evenness < 1 and (is_first or not is_running) and _never_repeat(column.finite, is_first)
    return "identifier" if is_key else "measurement"


def _kind_of_text(column: Column) -> Kind:
    if 2 * sum(map(is_time, column.sample)) > len(column.sample):
        return "clock"
    if _IDENTIFIER.fullmatch(column.name):
        return "identifier"
    cells = spread(column.source.drop_nulls(), SURVEY)
    n_distinct = cells.n_unique()
    if 2 * n_distinct <= len(cells) and np.median(list(map(len, column.sample))) <= LONGEST_CATEGORY:
        return "category"
    are_codes = all(cell.isascii() and " " not in cell for cell in column.sample)
    return "identifier" if are_codes and n_distinct == len(cells) else "text"


def _are_codes(column: Column) -> bool:
    """Leading zeros, or more digits than a float holds, belong to no quantity."""
    is_written_whole = column.source.dtype.is_integer() or (column.figures and "".join(column.figures).isdecimal())
    has_zeros = any(re.match(r"0\d", cell) for cell in column.figures)
    return bool(is_written_whole) and (has_zeros or column.finite.max() >= 1e15)


def _is_unix_time(start: float, step: float) -> bool:
    """From 2001 to 2036, in seconds or their thousandths, with at most a day between rows."""
    return any(1e9 < start / unit < 2.1e9 and step / unit <= DAY for unit in (1, 1e3, 1e6, 1e9))


def _never_repeat(values: np.ndarray, is_first: bool) -> bool:
    """Whether whole numbers all differ, and by design.

    Either chance would have made five pairs equal, or they open each row and fill the range of six or more digits.
    """
    low, high = values.min(), values.max()
    is_crowded = len(values) ** 2 / 2 >= 5 * (high - low) > 0
    limit = 10.0 ** len(f"{high:.0f}")
    is_drawn = is_first and len(values) >= 30 and limit >= 1e6 and 0.1 <= low / limit < 0.2
    is_drawn = is_drawn and np.allclose(np.quantile(values / limit, [0.5, 1]), [0.55, 1], atol=0.1)  # prices are skewed
    if not is_crowded and not (is_drawn and (values % 10).any()):
        return False
    return all(len(np.unique(part)) == len(part) for part in (values[: 10 * LONG], values))
