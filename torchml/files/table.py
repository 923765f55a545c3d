"""The one reader of tables, behind every command: bytes, then cells, then typed columns."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from torchml.errors import InputError
from torchml.files.columns import ESCAPED, Column, settle_marks
from torchml.files.formats import read_cells
from torchml.files.grid import Grid
from torchml.files.kinds import Kind, gap_labels, kind_of
from torchml.files.names import comparable, listed, renamed_apart, unused
from torchml.files.options import DEFAULT, NO_CODE, Reading
from torchml.files.suspects import find_fault, gap_codes, row_of_totals
from torchml.files.times import parse_times, split_offsets
from torchml.tables.categories import CODE_LETTERS
from torchml.tables.wording import counted


def read_table(path: str | os.PathLike, reading: Reading = DEFAULT, keep_empty: bool = False) -> "Table":
    """Read delimited text, xlsx, Parquet or JSON Lines. What the file leaves open is an `InputError`.

    With `keep_empty`, a row of empty cells between other rows is a lost sample, and stays.
    """
    path = Path(path)
    try:
        grid = read_cells(path, reading)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    return Table(path, grid, reading, keep_empty)


class Table:
    """Named columns, each of a known kind. Empty rows, and empty columns without a name, are gone."""

    def __init__(self, path: Path, grid: Grid, reading: Reading, keep_empty: bool = False) -> None:
        self.path, self.reading = path, reading
        self.has_header, self.title_rows = grid.names is not None, grid.title_rows
        grid = grid.without(np.isin(grid.rows, reading.skip)).without_empty_rows(keep_empty)
        self._load(grid)
        is_note = self._find_notes()
        if is_note.any():
            self._load(grid.without(is_note))

    def _find_notes(self) -> np.ndarray:
        """Where the model's training file had a row to skip, this one may have its units or totals too."""
        skipped_earlier = self.reading.earlier.skip
        is_note = np.isin(self.rows, skipped_earlier)
        if is_note.any():
            faults = [column.strays | np.isinf(column.floats.to_numpy()) for column in self._measurements]
            is_note &= np.any(faults, axis=0)
        totals = row_of_totals(list(self.columns.values()), self._measurements)
        keeps_totals = 0 in [*self.reading.skip, *skipped_earlier]
        if totals is not None and not keeps_totals:
            if not skipped_earlier:
                remedy = f"leave it out with --skip {self.rows[totals]}, or keep it with --skip 0"
                raise InputError(f"{self.path}: row {self.rows[totals]} looks like a row of totals: {remedy}")
            is_note[totals] = True
        return is_note

    @classmethod
    def of(cls, path: Path, frame: pd.DataFrame) -> "Table":
        """A table that no file holds, such as the list of a folder's files."""
        rows = dict(enumerate(frame.to_numpy(object).tolist(), 1))
        return cls(path, Grid.of(rows, frame.shape[1], list(frame)), Reading(skip=[0]))

    def _load(self, grid: Grid) -> None:
        self.rows = grid.rows
        self.columns: dict[str, Column] = {}
        names = (re.sub(ESCAPED, r"\1\2", " ".join(name.split())) for name in grid.names or [])
        for name, cells in zip(chain(names, repeat("")), grid.cells, strict=False):
            if name or cells.null_count() < len(cells):
                name = unused(name or f"column_{len(self.columns)}", self.columns)
                written = partial(grid.written, cells.name, grid.rows) if grid.written else None
                self.columns[name] = Column(name, cells, self.reading, written)
        if not self.columns or not len(self):
            raise InputError(f"{self.path} has no rows of data")
        columns = list(self.columns.values())
        settle_marks(columns, grid, self.reading.earlier.decimal)
        is_alone = sum(column.has_numbers for column in columns) == 1
        self.kinds = {column.name: kind_of(column, column is columns[0], is_alone) for column in columns}
        self._measurements = [self.columns[name] for name in self.named("measurement")]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def named(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    @property
    def numeric(self) -> list[str]:
        """The columns for a learner of numbers."""
        return self._chosen("measurement")

    @property
    def features(self) -> list[str]:
        """The columns for a learner that takes categories too."""
        return self._chosen("measurement", "category")

    @property
    def carried(self) -> list[str]:
        numeric = set(self.numeric)
        return [name for name in self.columns if name not in numeric]

    def _chosen(self, *kinds: Kind) -> list[str]:
        ignored = self.choose(self.reading.ignore)
        return [name for name in self.choose(self.reading.use) or self.named(*kinds) if name not in ignored]

    def choose(self, wanted: Sequence[str]) -> list[str]:
        """Each entry is a column, or several with commas between."""
        parts = [part for entry in wanted for part in ([entry] if self._find(entry) else entry.split(","))]
        return list(dict.fromkeys(map(self.column, parts)))

    def column(self, wanted: str | int) -> str:
        """The name of a column given by name, in any case, or by position from 0."""
        if name := self._find(str(wanted)):
            return name
        if re.fullmatch(r"-?\d+", str(wanted).strip()) and -len(self.columns) <= int(wanted) < len(self.columns):
            return self.names[int(wanted)]
        raise InputError(
            f"{self.path} has no column {wanted!r}: give a position from 0 to {len(self.columns) - 1}, "
            f"or one of {listed(self.columns, 30)}" + ("" if self.has_header else ", or the row of names with --header")
        )

    def match(self, names: Sequence[str]) -> list[str]:
        """This table's columns for those that a model was trained on: by name, or in order if there are none."""
        unnamed = not self.has_header or all(re.fullmatch(r"column_\d+", name) for name in names)
        if unnamed:
            for candidates in (self.numeric, self.features):
                if len(candidates) == len(names):
                    return candidates
        if absent := [repr(name) for name in names if not self._find(name)]:
            problem = f"{self.path} lacks {listed(absent)}, which the model was trained on"
            raise InputError(f"{problem}: its columns are {listed(self.columns)}")
        return list(map(self.column, names))

    def _find(self, name: str) -> str | None:
        return name if name in self.columns else self._by_key.get(comparable(name))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {comparable(name): name for name in reversed(self.columns)}

    def is_numeric(self, name: str | int) -> bool:
        """Whether every cell is a number or a gap, whatever the column's kind."""
        name = self.column(name)
        return self.columns[name].has_numbers and self.kinds[name] != "empty" and not self.columns[name].strays.any()

    def numbers(self, names: Sequence[str] | None = None, gaps: bool = False) -> np.ndarray:
        """The columns as a (rows, columns) float64 array. Gaps are NaN if allowed, and an error if not."""
        names = self.numeric if names is None else [self.column(name) for name in names]
        if not names:
            problem = f"{self.path} has no column of numbers to learn from among {listed(self.columns)}"
            raise InputError(f"{problem}: name them with --use, or check --delimiter and --header")
        values = np.empty((len(names), len(self)))
        for name, row in zip(names, values, strict=True):
            self._checked(name, gaps, out=row)
        return values.T

    def _checked(self, name: str, gaps: bool, out: np.ndarray | None = None) -> np.ndarray:
        values = np.concatenate([chunk.to_numpy() for chunk in self.columns[name].floats.get_chunks()], out=out)
        codes = self._gap_codes if self.kinds[name] == "measurement" else []
        if fault := find_fault(self.columns[name], values, self.rows, codes, gaps):
            raise InputError(f"{self.path}, {fault}")
        return values

    @cached_property
    def _gap_codes(self) -> list[float]:
        return [] if NO_CODE in self.reading.missing else gap_codes(self._measurements)

    def typed(self, names: Sequence[str] | None = None, categories: Collection[str] | None = None) -> pd.DataFrame:
        """The `features`, or `names`: `categories` as strings and the others as floats, with NaN for gaps."""
        names = self.features if names is None else [self.column(name) for name in names]
        if not names:
            raise InputError(f"{self.path} has nothing to learn from among {listed(self.columns)}: give --use")
        if categories is None:
            categories = [name for name in names if not self.columns[name].has_numbers]
        worded = {self._find(name) for name in categories}
        columns = {name: self._words(name) if name in worded else self._checked(name, gaps=True) for name in names}
        return pd.DataFrame(columns)

    def _words(self, name: str) -> pd.Series:
        labels = self._classes(name)
        return labels.replace(gap_labels(name, labels.unique().to_list()), None).to_pandas()

    def texts(self, name: str | int) -> list[str]:
        return self.columns[self.column(name)].cells.fill_null("").to_list()

    def classes(self, name: str | int) -> list[str]:
        """A column's labels, with "Sport" and "sport" spelt alike. In short codes such as "Aa", case counts."""
        return self._classes(self.column(name)).to_list()

    def _classes(self, name: str) -> pl.Series:
        cells = self.columns[name].cells.fill_null("")
        first_spellings: dict[str, str] = {}
        respelt = {}
        for text in cells.unique(maintain_order=True):
            first = first_spellings.setdefault(comparable(text) if len(text) > CODE_LETTERS else text, text)
            if first != text:
                respelt[text] = first
        return cells.replace(respelt) if respelt else cells

    def times(self, name: str | int) -> pd.DatetimeIndex:
        """A column's local dates or times, read with one format, with NaT for blanks."""
        cells = pd.Series(self.texts(name), self.rows, name=self.column(name))
        return parse_times(split_offsets(cells)[0], self.reading, str(self.path))

    def offsets(self, name: str | int) -> pd.TimedeltaIndex | None:
        """How far each of a column's `times` is ahead of UTC, if the cells say so."""
        return split_offsets(pd.Series(self.texts(name)))[1]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All the columns, for output."""
        learned = set(self.numeric)
        cells = pl.DataFrame({name: column.for_output(name in learned) for name, column in self.columns.items()})
        frame = cells.to_pandas()
        for column in cells:
            if column.dtype.is_integer():  # with a gap they would become floats, and lose digits
                frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True)
        return frame

    def beside(
        self, results: Mapping[str, Any], rows: slice = slice(None), without: Sequence[str] = ()
    ) -> pd.DataFrame:
        """The table's `rows` with results after them. An input column with a result's name is renamed."""
        frame = self.frame.iloc[rows].drop(columns=list(without))
        added = pd.DataFrame({name: np.asarray(values) for name, values in results.items()}, frame.index)
        return pd.concat([renamed_apart(frame, results), added], axis=1)

    def describe(self, used: Sequence[str] | None = None) -> str:
        """What was read: the rows, the columns `used`, and those carried along."""
        taken = dict.fromkeys(self.numeric if used is None else used)
        left_out = self.rows[-1] - self.rows[0] + 1 - len(self)
        remarks = [
            f"Read {counted(len(self), 'row')} from {self.path}",
            "" if self.has_header else "with no header",
            f"passing over {self.title_rows} above the table" if self.title_rows else "",
            f"leaving out {left_out:,} empty or skipped" if left_out else "",
        ]
        lines = [", ".join(filter(None, remarks)), f"  used ({len(taken):,}): {listed(taken, 20)}"]
        if carried := [f"{name[:25]} ({kind})" for name, kind in self.kinds.items() if name not in taken]:
            lines.append(f"  carried along ({len(carried):,}): {listed(carried, 30)}")
        return "\n".join(lines)
