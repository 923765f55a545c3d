"""What a column holds: numbers to learn from, or identifiers, times or text to carry along."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from torchml.files.layout import HEAD
from torchml.files.numbers import decimal_mark, is_gap, is_number, parse, without_unit
from torchml.files.options import Reading
from torchml.files.times import is_time
from torchml.files.typed import as_text

Kind = Literal["number", "identifier", "time", "text", "empty"]

_THINGS = "account|case|client|customer|employee|invoice|item|order|passenger|patient|product|sample|subject|user"
IDENTIFIER = re.compile(
    rf"(?i:(.*[\W_])?(id|uid|zip|zip.?code|post(al)?.?code|phone)|id[\W_].*|({_THINGS}|serial).?(id|no|nr|number)\.?"
    r"|index|idx|row|nr\.?|no\.|#|unnamed: 0)|.*[a-z]I[dD]"
)
_TIME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)([\W_].*)?", re.I)
_CLOCK = re.compile(r"(t|time|year|seconds?|secs?|ms|epoch)([\W_]+(s|ms|sec|min|h|seconds)\W*)?", re.I)


@dataclass
class Column:
    """`cells` are numbers if the file's parser could tell, and otherwise text with "" for a blank."""

    name: str
    cells: pd.Series
    reading: Reading
    kind: Kind = "text"
    mark: str | None = None
    dates: pd.Series | None = None  # where the file itself typed them

    def __post_init__(self) -> None:
        if self.cells.dtype.kind == "M":
            self.dates = self.cells
        self.cells = _tidy(self.cells, self.reading)
        if not self.is_text:
            self.kind = "empty" if self.blank().all() else "number"
            return
        # Each distinct cell has one vote, so a column of numbers stays one however often it says "?".
        distinct = self.cells.unique()
        sample = [cell for cell in distinct[:: 1 + len(distinct) // HEAD] if not is_gap(cell)]
        numbers = [cell for cell in without_unit(sample) if is_number(cell)]
        if not sample:
            self.kind = "empty" if self.blank().all() else "text"
        elif 2 * len(numbers) >= len(sample):
            coded = all(map(str.isdecimal, numbers)) and any(re.fullmatch(r"0\d+|\d{16,}", c) for c in numbers)
            self.kind = "identifier" if coded else "number"
            self.mark = decimal_mark(numbers) or decimal_mark(without_unit(distinct.tolist()))
        elif 2 * sum(map(is_time, sample)) > len(sample):
            self.kind = "time"

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == object

    def blank(self) -> np.ndarray:
        return self.cells.to_numpy() == "" if self.is_text else np.isnan(self.cells.to_numpy())

    def texts(self) -> pd.Series:
        return self.cells if self.is_text else self.cells.astype(object).map(as_text).astype(object)

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The values, with NaN for gaps and for stray words, and which of them are stray words."""
        if not self.is_text:
            return self.cells.to_numpy(np.float64), np.zeros(len(self.cells), bool)
        codes, distinct = pd.factorize(self.cells)
        values = parse(without_unit(distinct.tolist()), self.mark or ".")
        stray = np.isnan(values)
        stray[stray] = [not is_gap(cell) for cell in distinct[stray]]
        values[np.isin(values, _codes(self.reading))] = np.nan
        return values[codes], stray[codes]

    def ambiguous_cell(self) -> str | None:
        """A cell such as `1,234`, if nothing says which the decimal mark is."""
        if not self.is_text or self.mark:
            return None
        cells = without_unit(self.cells.unique().tolist())
        return next((cell for cell in cells if ("," in cell or "." in cell) and is_number(cell)), None)

    def role(self, may_count: bool) -> Kind:
        """Whether a column of numbers is really an identifier or a time axis, by its name and its steps."""
        named, date, clock = (pattern.fullmatch(self.name) for pattern in (IDENTIFIER, _TIME, _CLOCK))
        if not (named or date or clock or may_count):
            return "number"
        values = self.numbers()[0]
        values = values[np.isfinite(values)]
        steps = np.diff(values)
        rising = len(steps) > 4 and steps.min() >= 0 and steps.max() > 0
        even = len(steps) > 0 and steps.min() > 0 and np.ptp(steps) <= 0.1 * steps.mean()
        if named and (values % 1 == 0).all():
            return "identifier"
        if date and (rising or (values > 1000).all()):
            return "time"
        if clock and (even or (rising and len(self.name) > 1)):
            return "time"
        return "identifier" if may_count and even and rising else "number"

    def for_output(self) -> pd.Series:
        """Numbers as numbers, whole ones without a point, and the rest as it was written."""
        cells = self.cells if self.dates is None else self.dates
        if self.kind == "number" and self.is_text and not self.ambiguous_cell():
            values, stray = self.numbers()
            cells = cells if stray.any() else pd.Series(values)
        if cells.dtype.kind == "f":
            values = cells.to_numpy()
            if ((np.trunc(values) == values) & (np.abs(values) < 2**53) | np.isnan(values)).all():
                cells = cells.astype("Int64")
        return cells.reset_index(drop=True)


def _codes(reading: Reading) -> np.ndarray:
    return parse([value.replace(",", ".") for value in reading.missing], ".")


def _tidy(cells: pd.Series, reading: Reading) -> pd.Series:
    """Numbers with NaN for the missing-value codes, or else stripped text with "" for them."""
    kind = cells.dtype.kind if isinstance(cells.dtype, np.dtype) else "O"
    if kind == "f" or (kind in "iu" and np.abs(cells.to_numpy()).max() < 2**53):
        return cells.mask(cells.isin(_codes(reading))) if reading.missing else cells
    values = cells.tolist()
    types = set(map(type, values))
    if types & {int, float} and types <= {int, float, str, type(None), type(pd.NA)}:
        words = (value.strip() for value in values if isinstance(value, str))
        exact = all(abs(value) < 2**53 for value in values if isinstance(value, int))
        if exact and all(is_gap(word, reading.missing) for word in words):
            numbers = [value if isinstance(value, int | float) else np.nan for value in values]
            return _tidy(pd.Series(numbers, cells.index, np.float64), reading)
    cells = pd.Series(list(map(str.strip if types == {str} else as_text, values)), cells.index, dtype=object)
    return cells.mask(cells.isin(reading.missing), "") if reading.missing else cells
