"""A column's cells, as text and as numbers."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchml.files.grid import as_text, has
from torchml.files.numbers import GAPS, bare, decimal_mark, is_gap, is_number, plain
from torchml.files.options import Reading

SAMPLE = 200  # the distinct cells from which a column is judged
GLANCE = 10  # and the cells, where all are known to be numbers

_GAP_SPELLINGS = pa.array(sorted({spell(gap) for gap in GAPS for spell in (str.lower, str.upper, str.title)}))


class Column:
    """`source` is as the file has it. The table says what it knows of the decimal mark before any number is read."""

    def __init__(self, name: str, source: pa.Array, reading: Reading) -> None:
        self.name, self.source, self.codes = name, source, reading.codes
        self.is_typed = pa.types.is_integer(source.type) or pa.types.is_floating(source.type)
        # Most columns of numbers need nothing but Arrow's cast.
        self._cast = _floats(source) if self.is_typed or pa.types.is_string(source.type) else None
        if self._cast is None:
            # Each distinct cell has one vote, so a column of numbers stays one however often it says "?".
            distinct = spread(self.cells.drop_null(), 50 * SAMPLE).unique()
            self.sample = [cell for cell in spread(distinct, SAMPLE).to_pylist() if not is_gap(cell)]
            self.figures = list(filter(is_number, bare(self.sample)))
        else:
            self.sample = self.figures = [] if self.is_typed else spread(source.drop_null(), GLANCE).to_pylist()
        self.has_numbers = self._cast is not None or 0 < len(self.sample) <= 2 * len(self.figures)
        self.shown = "." if self.is_typed else reading.decimal or decimal_mark(self.figures)
        self.beside: str | None = None  # the mark that the table's other columns show
        self.point_is_usual = True

    @cached_property
    def cells(self) -> pa.Array:
        """Trimmed text, with null for blanks and for the user's codes for gaps."""
        cells = self.source
        if pa.types.is_string(cells.type):
            cells = pc.utf8_trim_whitespace(cells)
        else:
            cells = pa.array(["" if pd.isna(v) is True else as_text(v) for v in cells.to_pylist()], pa.string())
        if has(cells, "'"):  # we write one before what looks like a formula
            cells = pc.replace_substring_regex(cells, r"(^|;)'([-=+@])", r"\1\2")
        return _without(cells, pa.array(["", *self.codes]))

    @cached_property
    def blank(self) -> np.ndarray:
        """The cells with nothing in them, not even a code for a gap."""
        is_text = self._cast is None and pa.types.is_string(self.source.type)
        cells = _without(pc.utf8_trim_whitespace(self.source), pa.array([""])) if is_text else self.source
        return np.asarray(cells.is_null(nan_is_null=True))

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, or `None` if cells such as `1,234` leave it open."""
        if self.shown or (self._cast is not None and (self.point_is_usual or self.beside == ".")):
            return self.shown or "."
        if mark := decimal_mark(self.marked):
            return mark
        if self.beside:  # unless 1,046 stands beside 955, when it would be a thousand
            return None if self.beside in "".join(self.marked) and has(self.cells, r"^-?\d{3}$") else self.beside
        return "." if not self.marked or (self.point_is_usual and "," not in "".join(self.marked)) else None

    @cached_property
    def marked(self) -> list[str]:
        """The numbers that are written with a point or a comma."""
        cells = self.cells.filter(pc.match_substring_regex(self.cells, "[.,]")).unique()
        return list(filter(is_number, bare(cells.to_pylist())))

    @cached_property
    def _parsed(self) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        mark = self.mark or "."
        no_strays = np.zeros(len(self.source), bool)
        if self._cast is not None and (mark == "." or not has(self.source, r"\.")):
            return self.source, self._cast, no_strays
        cells = _without(self.cells, _GAP_SPELLINGS)
        if mark == "." or not has(cells, r"\."):
            pointed = pc.replace_substring(cells, ",", ".") if mark == "," else cells
            if (values := _floats(pointed)) is not None:
                return pointed, values, no_strays
        distinct = cells.drop_null().unique()
        positions, written = pc.index_in(cells, distinct), distinct.to_pylist()
        numbers = plain(pa.array(bare(written), pa.string()), mark).take(positions)
        is_word = pa.array([not is_gap(cell) for cell in written], pa.bool_()).take(positions).fill_null(False)
        return numbers, np.asarray(numbers.cast(pa.float64())), np.asarray(pc.and_(numbers.is_null(), is_word))

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers, with NaN for gaps and for stray words."""
        values = self._parsed[1]
        codes = pd.to_numeric([code.replace(",", ".") for code in self.codes], errors="coerce") if self.codes else []
        return np.where(np.isin(values, codes), np.nan, values) if len(codes) else values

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


def _floats(cells: pa.Array) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        cells[:GLANCE].cast(pa.float64(), safe=False)  # a cast takes long to fail
        return np.asarray(cells.cast(pa.float64(), safe=False))
    return None


def _without(cells: pa.Array, gaps: pa.Array) -> pa.Array:
    is_unwanted = pc.is_in(cells, gaps)
    return pc.if_else(is_unwanted, None, cells) if pc.any(is_unwanted).as_py() else cells
