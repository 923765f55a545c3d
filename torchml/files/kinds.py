"""What a column is, by its name and its values."""

import re
from functools import cached_property
from typing import Literal

import numpy as np

from torchml.files.columns import SURVEY, Column, spread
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
_PERSON = re.compile(r"(.*[\W_])?(first|last|middle|given|sur).?name|(family|full).?name", re.I)
_PHONE = re.compile(r"((contact|customer|home|office|work)[\W_])?(mobile|cell|tel|telephone|fax)\.?", re.I)
_REMARKS = re.compile(r"(.*[\W_])?(note|comment|remark)s?", re.I)
_PLACE = re.compile(r".*(region|country|continent|territory).*|(.*[\W_])?(market|geo|geography)", re.I)
_ANSWERS = {"Y", "N", "YES", "TRUE", "FALSE"}  # NO is also Norway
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
FIRST_ROWS = 1000  # most columns are told by these alone
FEWEST_STEPS = 5  # from one row to the next, that show a pattern
MOSTLY, NEARLY_ALL = 0.8, 0.97  # of the steps
LONGEST_CATEGORY = 60  # characters
DAY = 86_400


def kind_of(column: Column, is_first: bool, is_alone: bool) -> Kind:
    """A column of numbers that `is_alone` in its table is a series, however straight."""
    if not column.has_numbers:
        return _kind_of_text(column) if column.sample else "empty"
    numbers = _Numbers(column, is_first)
    if not len(numbers.start):
        return "measurement" if column.strays.any() else "empty"
    if numbers.are_named_dates() or (not is_alone and numbers.are_named_times()):
        return "clock"
    if not is_alone and numbers.count_rows():
        return "counter"
    if numbers.are_whole and (_IDENTIFIER.fullmatch(column.name) or _are_codes(column)):
        return "identifier"
    if is_alone:
        return "measurement"
    if numbers.tick_like_a_clock():
        return "clock"
    return "identifier" if numbers.are_keys() else "measurement"


def gap_labels(name: str, labels: list[str]) -> list[str]:
    """Which of a category's labels are gaps. "None" is an answer, and NA among the codes of places is a place.

    >>> gap_labels("plan", ["None", "NA", ""]), gap_labels("Sales region", ["EMEA", "NA", ""])
    (['NA', ''], [''])
    """
    are_codes = all(label.isupper() or is_gap(label) for label in labels) and _ANSWERS.isdisjoint(labels)
    are_places = are_codes and _PLACE.fullmatch(name)
    gaps = [label for label in labels if is_gap(label) and label.lower() != "none"]
    return [label for label in gaps if label != "NA"] if are_places else gaps


class _Numbers:
    """How a column's numbers run from row to row, and what that says with its name."""

    def __init__(self, column: Column, is_first: bool) -> None:
        self.column, self.is_first = column, is_first
        self.name = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name)  # timeMs is two words
        self.start = column.floats.head(FIRST_ROWS).to_numpy()
        if not np.isfinite(self.start).all():
            self.start = column.finite[:FIRST_ROWS]
        self.steps = np.diff(self.start)

    @cached_property
    def step(self) -> float:
        """The usual one."""
        return np.sort(self.steps)[len(self.steps) // 2] if len(self.steps) else 0

    @cached_property
    def evenness(self) -> float:
        """The share of steps of the usual length. The others are lost samples, or where a count starts again."""
        is_usual = np.abs(self.steps - self.step) <= 0.1 * self.step
        return float(is_usual.mean()) if self.step > 0 else 0

    @cached_property
    def rise(self) -> bool:
        starts_rising = len(self.steps) >= FEWEST_STEPS and self.steps.min() >= 0 and self.steps.max() > 0
        return bool(starts_rising and (np.diff(self.column.finite) >= 0).all())

    @cached_property
    def are_whole(self) -> bool:
        return _are_whole(self.start) and _are_whole(self.column.finite)

    def are_named_dates(self) -> bool:
        """Years, Excel's days and Unix time are all above 1000."""
        return bool(_DATE.fullmatch(self.name) and (self.rise or (self.column.finite > 1000).all()))

    def are_named_times(self) -> bool:
        if _CLOCK.fullmatch(self.name) and self.rise:
            return True
        return bool(_MAYBE_CLOCK.fullmatch(self.name) and self.evenness >= MOSTLY)

    def count_rows(self) -> bool:
        if not self.are_whole or len(self.steps) < FEWEST_STEPS:
            return False
        if _COUNTER.fullmatch(self.name) and self.evenness >= MOSTLY:
            return True
        if self.step != 1:
            return False
        if len(self.steps) >= LONG:
            return self.evenness >= NEARLY_ALL
        is_scale = 2 <= self.start[0] < LONG and not self.name.startswith("column_")  # such as the ages from 18
        return self.is_first and self.evenness == 1 and not is_scale

    def tick_like_a_clock(self) -> bool:
        """Unix time, or a first column of even steps that has no name or counts seconds at 20 Hz or more."""
        if not self.rise:
            return False
        is_sampled = re.fullmatch(r"column_\d+", self.name) or (len(self.steps) >= LONG and self.step <= 1 / 20)
        return _is_unix_time(self.start[0], self.step) or bool(self.is_first and self.evenness == 1 and is_sampled)

    def are_keys(self) -> bool:
        if not self.are_whole:
            return False
        if _THING.fullmatch(self.name) and np.ptp(self.column.finite) > 9:  # fewer may be grades, or yes and no
            return True
        if _PHONE.fullmatch(self.name) and self.column.finite.min() >= 1e8:  # nine digits or more
            return True
        if _KEY.fullmatch(self.name) and len(np.unique(self.start)) > max(10, 0.9 * len(self.start)):
            return True
        is_running = (self.steps > 0).all() or (self.steps < 0).all()  # a total or a stock never repeats either
        if self.evenness == 1 or (is_running and not self.is_first):
            return False
        return _never_repeat(self.column.finite, self.is_first)


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def _kind_of_text(column: Column) -> Kind:
    if 2 * sum(map(is_time, column.sample)) > len(column.sample):
        return "clock"
    if _IDENTIFIER.fullmatch(column.name) or _PERSON.fullmatch(column.name):
        return "identifier"
    if _are_remarks(column):
        return "text"
    cells = spread(column.source.drop_nulls(), SURVEY)
    n_distinct = cells.n_unique()
    if 2 * n_distinct <= len(cells) and np.median(list(map(len, column.sample))) <= LONGEST_CATEGORY:
        return "category"
    are_codes = all(cell.isascii() and " " not in cell for cell in column.sample)
    return "identifier" if are_codes and n_distinct == len(cells) else "text"


def _are_remarks(column: Column) -> bool:
    """Phrases that only some rows have, even if they repeat. One that every row has is a grade or a status."""
    if not _REMARKS.fullmatch(column.name):
        return False
    return any(" " in cell for cell in column.sample) and (column.cells.fill_null("") == "").any()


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
    return all(len(np.unique(part)) == len(part) for part in (values[:FIRST_ROWS], values))
