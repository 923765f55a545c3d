"""A column's cells, as text and as numbers."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from torchml.files.grid import Grid, as_text
from torchml.files.numbers import GAP_SPELLINGS, bare, decimal_mark, is_gap, is_number, plain
from torchml.files.options import Reading

SAMPLE = 200  # the distinct cells from which a column is judged
SURVEY = 10_000  # and the rows among which they are sought
ESCAPED = r"(^|;)'([-=+@])"  # we write an apostrophe before what looks like a formula


class Column:
    """`source` is as the file has it, unless it is numbers whose text `written` gives.

    `mark` is the decimal mark, or `None` while cells like `1,234` leave it open.
    """

    def __init__(self, name: str, source: pl.Series, reading: Reading, written: Callable[[], pl.Series] | None) -> None:
        self.name, self.source, self.codes = name, source, reading.codes
        self.is_typed = source.dtype.is_integer() or source.dtype.is_float()
        self._written = written if self.is_typed else None
        # Each distinct cell has one vote, so a column of numbers stays one however often it says "?".
        self.sample = [] if self.is_typed else self._distinct(spread(source, SURVEY)) or self._distinct(source)
        self.figures = list(filter(is_number, bare(self.sample)))
        self.has_numbers = self.is_typed or 0 < len(self.sample) <= 2 * len(self.figures)
        self.mark = decimal_mark(self.figures) or reading.decimal
        if not self.mark and self.has_numbers and self.marked:
            self.mark = decimal_mark(self.marked)

    def _distinct(self, cells: pl.Series) -> list[str]:
        cells = self._text(cells.unique(maintain_order=True)).drop_nulls()
        return [cell for cell in spread(cells, SAMPLE) if not is_gap(cell)]

    def _text(self, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            cells = pl.Series([as_text(value) or None for value in cells.to_list()], dtype=pl.String)
        if cells.str.contains("'", literal=True).any():
            cells = cells.str.replace_all(ESCAPED, "$1$2")
        return cells.replace(list(set(self.codes)), None) if self.codes else cells

    @cached_property
    def cells(self) -> pl.Series:
        """Text, with null for blanks and for the user's codes for gaps."""
        return self._text(self._written() if self._written else self.source)

    @cached_property
    def marked(self) -> list[str]:
        """The numbers that are written with a point or a comma."""
        if self.is_typed:
            return []
        cells = self.cells.filter(self.cells.str.contains("[.,]")).unique(maintain_order=True)
        return list(filter(is_number, bare(cells)))

    def settle_mark(self, beside: set[str], delimiter: str | None) -> None:
        """A column that could have either mark has the one shown `beside` it, or else the usual point."""
        if self.mark:
            return
        own = {mark for mark in ".," if self.has_numbers and mark in "".join(self.marked)}
        point_is_usual = beside == {"."} or ("," not in beside and delimiter != ";")
        if not own or (own == {"."} and point_is_usual):
            self.mark = "."
        elif len(beside) == 1:
            has_thousands = beside <= own and self.cells.str.contains(r"^-?\d{3}$").any()  # as 1,046 beside 955
            self.mark = None if has_thousands else min(beside)

    @cached_property
    def _numbers(self) -> pl.Series:
        """The cells with a decimal point and no grouping or unit, and null for those that are no numbers."""
        cells = self.cells.replace(GAP_SPELLINGS, None)
        pointed = cells.str.replace(",", ".", literal=True) if self.mark == "," else cells
        has_grouping = self.mark == "," and cells.str.contains(".", literal=True).any()
        if not has_grouping and pointed.cast(pl.Float64, strict=False).null_count() == cells.null_count():
            return pointed
        distinct = cells.drop_nulls().unique(maintain_order=True)
        return cells.replace(distinct, plain(pl.Series(bare(distinct), dtype=pl.String), self.mark or "."))

    @cached_property
    def floats(self) -> pl.Series:
        """The numbers, with null or NaN for gaps and for stray words."""
        floats = (self.source if self.is_typed else self._numbers).cast(pl.Float64)
        if not self.codes:
            return floats
        codes = pl.Series([code.replace(",", ".") for code in self.codes], dtype=pl.String)
        return floats.replace(codes.cast(pl.Float64, strict=False).drop_nulls().unique(), None)

    @cached_property
    def finite(self) -> np.ndarray:
        values = self.floats.to_numpy()
        return values[np.isfinite(values)]

    @cached_property
    def strays(self) -> np.ndarray:
        """The cells that are neither numbers nor gaps."""
        if self.is_typed:
            return np.zeros(len(self.source), bool)
        return (self._numbers.is_null() & ~self.cells.fill_null("").str.to_lowercase().is_in(GAP_SPELLINGS)).to_numpy()

    def for_output(self, is_learned: bool) -> pl.Series:
        """As it came, except that numbers to learn from get a decimal point, no unit and blank gaps."""
        cells = self._written() if self._written else self.source
        if not is_learned or not self.mark or self.strays.any():
            return cells
        if not self.is_typed:
            cells = self._numbers
        elif self._written and cells.str.contains(",", literal=True).any():
            cells = cells.str.replace(",", ".", literal=True)
        is_gap = np.isnan(self.floats.to_numpy())
        return cells.set(pl.Series(is_gap), None) if is_gap.any() else cells


def settle_marks(columns: list[Column], grid: Grid, earlier: str | None) -> None:
    """Give the columns that could have either decimal mark that of the others, or of the model's training file."""
    own_marks = (column.mark for column in columns if column.has_numbers)
    shown = {mark for mark in [grid.mark, *own_marks] if mark}
    if not shown and earlier and grid.delimiter != ",":  # our own results have points
        shown = {earlier}
    for column in columns:
        column.settle_mark(shown, grid.delimiter)
        column.mark = column.mark or earlier


def spread(cells: pl.Series, most: int) -> pl.Series:
    return cells if len(cells) <= most else cells.gather_every(1 + len(cells) // most)
