"""A column's cells, as text and as numbers."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchml.files.grid import as_text, has, holds, without
from torchml.files.numbers import GAPS, bare, decimal_mark, is_gap, is_number, plain
from torchml.files.options import Reading

SAMPLE = 200  # the distinct cells from which a column is judged
GLANCE = 10  # and the cells, where all are known to be numbers
ESCAPED = r"(^|;)'([-=+@])"  # we write an apostrophe before what looks like a formula
_GAP_SPELLINGS = [spell(gap) for gap in GAPS for spell in (str.lower, str.upper, str.title)]


class Column:
    """`source` is as the file has it. `mark` is the decimal mark, or `None` while cells like `1,234` leave it open."""

    def __init__(self, name: str, source: pa.Array, reading: Reading) -> None:
        self.name, self.source, self.codes = name, source, reading.codes
        self.is_typed = pa.types.is_integer(source.type) or pa.types.is_floating(source.type)
        self._marks = "" if self.is_typed else holds(self.cells, ".,")
        glance = [] if self.is_typed else self.cells[:GLANCE].to_pylist()
        self.sample = self.figures = [cell for cell in glance if cell and not is_gap(cell)]
        self._simple = (source, np.asarray(source.cast(pa.float64(), safe=False))) if self.is_typed else self._cast()
        if (
            not self._simple
        ):  # each distinct cell has one vote, so a column of numbers stays one however often it says "?"
            distinct = spread(self.cells.drop_null(), 50 * SAMPLE).unique()
            self.sample = [cell for cell in spread(distinct, SAMPLE).to_pylist() if not is_gap(cell)]
            self.figures = list(filter(is_number, bare(self.sample)))
        self.has_numbers = bool(self._simple) or 0 < len(self.sample) <= 2 * len(self.figures)
        self.mark = decimal_mark(self.figures) or reading.decimal
        if not self.mark and self.has_numbers and "," in self._marks:
            self.mark = decimal_mark(self.marked)

    @cached_property
    def cells(self) -> pa.Array:
        """Text, with null for blanks and for the user's codes for gaps."""
        cells = self.source
        if not pa.types.is_string(cells.type):
            cells = pa.array([as_text(value) or None for value in cells.to_pylist()], pa.string())
        if holds(cells, "'"):
            cells = pc.replace_substring_regex(cells, ESCAPED, r"\1\2")
        return without(cells, self.codes)

    def _cast(self) -> tuple[pa.Array, np.ndarray] | None:
        """The cells with a point, and their values, if each is a gap or a number with no grouping and no unit."""
        if len(self._marks) > 1 or not all(map(is_number, self.sample[:2])):
            return None
        cells = _with_points(self.cells) if self._marks == "," else self.cells
        if holds(cells, "nN"):  # as every word for a gap does
            cells = without(cells, _GAP_SPELLINGS)
        with suppress(pa.ArrowInvalid):
            return cells, np.asarray(cells.cast(pa.float64()))
        return None

    @cached_property
    def marked(self) -> list[str]:
        """The numbers that are written with a point or a comma."""
        cells = self.cells.filter(pc.match_substring_regex(self.cells, "[.,]")).unique()
        return list(filter(is_number, bare(cells.to_pylist())))

    def settle_mark(self, beside: set[str], delimiter: str | None) -> None:
        """A column that could have either mark has the one shown `beside` it, or else the usual point."""
        point_is_usual = beside == {"."} or ("," not in beside and delimiter != ";")
        if self.mark or not (self._marks and self.has_numbers) or (self._marks == "." and point_is_usual):
            self.mark = self.mark or "."
            return
        self.mark = decimal_mark(self.marked) if self.marked else "."
        if not self.mark and len(beside) == 1:
            [other] = beside
            has_thousands = other in self._marks and has(self.cells, r"^-?\d{3}$")  # as 1,046 beside 955
            self.mark = None if has_thousands else other

    @cached_property
    def _parsed(self) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        if self._simple and self._marks in ("", self.mark):
            return *self._simple, np.zeros(len(self.source), bool)
        distinct = self.cells.drop_null().unique()
        positions, written = pc.index_in(self.cells, distinct), distinct.to_pylist()
        numbers = plain(pa.array(bare(written), pa.string()), self.mark or ".").take(positions)
        is_filled = pa.array([not is_gap(cell) for cell in written], pa.bool_()).take(positions).fill_null(False)
        return numbers, np.asarray(numbers.cast(pa.float64())), np.asarray(pc.and_(numbers.is_null(), is_filled))

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers, with NaN for gaps and for stray words."""
        values = self._parsed[1]
        for code in filter(is_number, self.codes):
            values = np.where(values == pd.to_numeric(code.replace(",", "."), errors="coerce"), np.nan, values)
        return values

    @property
    def strays(self) -> np.ndarray:
        """The cells that are neither numbers nor gaps."""
        return self._parsed[2]

    def for_output(self, is_learned: bool) -> pd.Series:
        """As it came, except that numbers to learn from get a decimal point, no unit and blank gaps."""
        cells = self.source
        if is_learned and self.mark and not self.strays.any():
            cells = pc.if_else(np.isnan(self.values), None, self._parsed[0])
        return cells.to_pandas(types_mapper=lambda type: pd.ArrowDtype(type) if pa.types.is_integer(type) else None)


def spread(cells: pa.Array, most: int) -> pa.Array:
    return cells if len(cells) <= most else cells.take(np.arange(0, len(cells), 1 + len(cells) // most))


def _with_points(cells: pa.Array) -> pa.Array:
    """Ten times as fast as `pc.replace_substring`, since no cell changes its length."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    *layout, text = cells.buffers()
    pointed = pa.py_buffer(bytes(text).replace(b",", b"."))
    return pa.Array.from_buffers(cells.type, len(cells), [*layout, pointed], offset=cells.offset)
