"""A file's cells: what every format is read into."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchml.files.text import require_table


@dataclass(frozen=True)
class Grid:
    """The cells below the header. A column is text, or has the type that the file gave it. A blank is null."""

    columns: list[pa.Array]
    rows: np.ndarray  # their numbers in the file, from 1
    names: list[str] | None
    delimiter: str | None = None
    title_rows: int = 0

    @classmethod
    def of(cls, rows: Mapping[int, Sequence], width: int, names: list[str] | None) -> "Grid":
        """From rows of Python values, by number. Short ones are filled with blanks."""
        require_table(len(rows), width)
        columns = islice(zip_longest([None] * width, *rows.values()), width)
        return cls([_array(cells[1:]) for cells in columns], np.array(list(rows), int), names)

    def without(self, unwanted: np.ndarray) -> "Grid":
        if not unwanted.any():
            return self
        return replace(self, columns=[cells.filter(~unwanted) for cells in self.columns], rows=self.rows[~unwanted])

    def empty_rows(self) -> np.ndarray:
        if not all(cells.null_count for cells in self.columns):
            return np.zeros(len(self.rows), bool)
        return np.all([np.asarray(cells.is_null()) for cells in self.columns], axis=0)

    def tidy(self, keep_empty: bool) -> "Grid":
        """With trimmed text and no empty rows, except those between others if we `keep_empty`."""
        grid = replace(self, columns=list(map(_trimmed, self.columns)))
        if len(grid.columns) < 2:  # a lone column's blank cell is a gap
            return grid
        empty = grid.empty_rows()
        if keep_empty and not empty.all():
            filled = np.flatnonzero(~empty)
            empty[filled[0] : filled[-1]] = False
        return grid.without(empty)


def _trimmed(cells: pa.Array) -> pa.Array:
    if cells.type == pa.string() and holds(cells, " \t\n\xa0"):
        return without(pc.utf8_trim_whitespace(cells), [""])
    return cells


def _array(values: Sequence) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if (len(types) == 1 and not types & {list, dict}) or types == {int, float}:
        with suppress(OverflowError, ValueError):  # too long a whole number, or JSON's half of an emoji
            return pa.array([None if value == "" else value for value in values])
    return pa.array([as_text(value).encode(errors="replace") or None for value in values], pa.string())


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def has(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def holds(cells: pa.Array, characters: str) -> str:
    """Those of these bytes that are in the cells. Searching their buffers is fifty times as fast as `has`."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    text = b"".join([chunk.buffers()[2] or b"" for chunk in chunks])
    return "".join(character for character in characters if ord(character) in text)


def without(cells: pa.Array, gaps: Sequence[str]) -> pa.Array:
    """With null for these cells."""
    return pc.if_else(pc.is_in(cells, pa.array(gaps)), None, cells) if gaps else cells
