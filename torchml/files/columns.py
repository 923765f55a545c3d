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

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uid|zip|zipcode|postcode|phone)|id[\W_].*|.*[a-z]{4}id(?<=[rtm]id)|index|idx|row|"
    r"nr\.?|no\.|#|unnamed: 0|(customer|account|serial|order|invoice|patient|sample|case)[\W_]?(no|nr|number)\.?)"
    r"|.*[a-z]I[dD]"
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

    def __post_init__(self) -> None:
        self.cells = _tidy(self.cells, self.reading)
        filled = self.cells[~self.blank()]
        if filled.empty:
            self.kind = "empty"
        elif not self.is_text:
            self.kind = "number"
        else:
            sample = [c for c in filled.iloc[:: 1 + len(filled) // HEAD].tolist() if not is_gap(c)]
            numbers = [cell for cell in without_unit(sample) if is_number(cell)]
            if not sample:
                self.kind = "empty"
            elif 2 * len(numbers) >= len(sample):
                coded = any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in numbers)
                self.kind = "identifier" if coded and all(map(str.isdecimal, numbers)) else "number"
                self.mark = decimal_mark(numbers) or decimal_mark(without_unit(filled.unique().tolist()))
            elif 2 * sum(map(is_time, sample)) > len(sample):
                self.kind = "time"

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == object

    def blank(self) -> pd.Series:
        return self.cells == "" if self.is_text else self.cells.isna()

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

    def role(self, first: bool) -> Kind:
        """Whether a column of numbers is really an identifier or a time axis, by its name and its steps."""
        if _TIME.fullmatch(self.name):
            return "time"
        named, clock = _IDENTIFIER.fullmatch(self.name), _CLOCK.fullmatch(self.name)
        if not (named or clock or first):
            return "number"
        values = self.numbers()[0]
        values = values[np.isfinite(values)]
        steps = np.diff(values)
        if named and (values % 1 == 0).all():
            return "identifier"
        even = len(steps) > 0 and steps.min() > 0 and np.ptp(steps) <= 0.1 * steps.mean()
        if clock and (even or (len(self.name) > 2 and len(steps) > 4 and steps.min() >= 0)):
            return "time"
        return "identifier" if first and even and len(steps) > 4 else "number"


def _codes(reading: Reading) -> np.ndarray:
    return parse([value.replace(",", ".") for value in reading.missing], ".")


def _tidy(cells: pd.Series, reading: Reading) -> pd.Series:
    """Numbers with NaN for the missing-value codes, or else stripped text with "" for them."""
    if cells.dtype.kind not in "iuf":
        values = cells.tolist()
        types = set(map(type, values))
        words = (value.strip() for value in values if isinstance(value, str))
        if types & {int, float} and types <= {int, float, str, type(None)}:
            if all(is_gap(word, reading.missing) for word in words):
                cells = pd.to_numeric(cells.astype(object), errors="coerce")
    if cells.dtype.kind in "iuf" and not (cells.dtype.kind != "f" and (cells.abs() > 2**53).any()):
        if not isinstance(cells.dtype, np.dtype):
            cells = cells.astype(np.float64)
        return cells.mask(cells.isin(_codes(reading))) if reading.missing else cells
    values = cells.tolist()
    texts = [value.strip() if type(value) is str and "\r" not in value else as_text(value) for value in values]
    cells = pd.Series(texts, cells.index, dtype=object)
    return cells.mask(cells.isin(reading.missing), "") if reading.missing else cells
