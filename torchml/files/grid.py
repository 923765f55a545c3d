"""A file's cells: what every format is read into."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from torchml.files.text import require_table


@dataclass(frozen=True)
class Grid:
    """The cells below the header. A column is trimmed text, or has a type of its own. A blank is null."""

    cells: pl.DataFrame
    rows: np.ndarray  # their numbers in the file, from 1
    names: list[str] | None
    delimiter: str | None = None
    title_rows: int = 0
    # For a text file, some of whose columns were parsed straight to numbers: their mark, and the text of a column.
    mark: str | None = None
    written: Callable[[str, np.ndarray], pl.Series] | None = None

    @classmethod
    def of(cls, rows: Mapping[int, Sequence], width: int, names: list[str] | None) -> "Grid":
        """From rows of Python values, by number. Short ones are filled with blanks."""
        require_table(len(rows), width)
        columns = islice(zip_longest([None] * width, *rows.values()), width)
        return cls(trimmed(pl.DataFrame([series(cells[1:]) for cells in columns])), np.array(list(rows), int), names)

    def without(self, unwanted: np.ndarray) -> "Grid":
        return replace(self, cells=self.cells.filter(~unwanted), rows=self.rows[~unwanted]) if unwanted.any() else self

    def without_empty_rows(self, keep_inner: bool) -> "Grid":
        if self.cells.width < 2:  # a lone column's blank cell is a gap
            return self
        empty = empty_rows(self.cells)
        if keep_inner and not empty.all():
            filled = np.flatnonzero(~empty)
            empty[filled[0] : filled[-1]] = False
        return self.without(empty)


def empty_rows(cells: pl.DataFrame) -> np.ndarray:
    if not all(column.has_nulls() for column in cells):
        return np.zeros(len(cells), bool)
    return np.all([column.is_null().to_numpy() for column in cells], axis=0)


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String).str.strip_chars()
    return cells.with_columns(pl.when(text != "").then(text))


def series(values: Sequence) -> pl.Series:
    """Values of one plain type keep it. All others become text."""
    types = set(map(type, values)) - {type(None)}
    if (len(types) == 1 and not types & {list, dict}) or types == {int, float}:
        with suppress(OverflowError, ValueError):  # too long a whole number, or JSON's half of an emoji
            return pl.Series(pa.array(values))
    return pl.Series([as_text(value).encode(errors="replace").decode() for value in values], dtype=pl.String)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
