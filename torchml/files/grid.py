"""A file's cells: what every format is read into."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Grid:
    """The cells below the header. A column is text, or has the type that the file gave it. A blank is null."""

    columns: list[pa.Array]
    rows: np.ndarray  # their numbers in the file, from 1
    names: list[str] | None
    delimiter: str | None = None
    title_rows: int = 0

    @classmethod
    def of(cls, rows: dict[int, Sequence], width: int, names: list[str] | None) -> "Grid":
        """From rows of Python values, by number. Short ones are filled with blanks."""
        columns = islice(zip_longest([None] * width, *rows.values()), width)
        return cls([_array(cells[1:]) for cells in columns], np.array(list(rows), int), names)

    def without(self, unwanted: np.ndarray) -> "Grid":
        if not unwanted.any():
            return self
        return replace(self, columns=[cells.filter(~unwanted) for cells in self.columns], rows=self.rows[~unwanted])


def _array(values: Sequence) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if (len(types) == 1 and not types & {list, dict}) or types == {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):  # a whole number that the type cannot hold
            return pa.array(values)
    return pa.array([as_text(value) or None for value in values], pa.string())


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def has(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())
