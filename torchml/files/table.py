"""The one reader of tables, behind every command: bytes, then cells, then typed columns."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from torchml.errors import InputError
from torchml.files.columns import ESCAPED, Column
from torchml.files.delimited import read_delimited
from torchml.files.grid import Grid
from torchml.files.kinds import Kind, kind_of
from torchml.files.numbers import is_gap
from torchml.files.options import DEFAULT, NO_CODE, Reading
from torchml.files.suspects import find_fault, gap_codes, row_of_totals
from torchml.files.text import read_utf8
from torchml.files.times import parse_times, split_offsets
from torchml.files.typed import read_json_lines, read_parquet, read_workbook


def format_of(path: Path) -> str:
    """A file's extension in lower case, less `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(path: str | os.PathLike, reading: Reading = DEFAULT, keep_empty: bool = False) -> "Table":
    """Read delimited text, xlsx, Parquet or JSON Lines. What the file leaves open is an `InputError`.

    With `keep_empty`, a row of empty cells between other rows is a lost sample, and stays.
    """
    path = Path(path)
    try:
        grid = _read_cells(path, reading)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    return Table(path, grid, reading, keep_empty)


def _read_cells(path: Path, reading: Reading) -> Grid:
    form = format_of(path)
    if form in (".xlsx", ".xlsm"):
        return read_workbook(path, reading)
    if form in (".parquet", ".pq"):
        return read_parquet(path)
    if form in (".xls", ".ods", ".zip", ".npy", ".npz", ".wav", ".mat", ".pdf", ".docx"):
        raise InputError(f"a {form} file is not read as a table: save it as CSV or xlsx")
    data = read_utf8(path, reading.encoding, reading.earlier.encoding)
    if form in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(data.decode())
    return read_delimited(data, reading, may_be_prose=form not in (".csv", ".tsv"))


def listed(names: Iterable[str], most: int = 12) -> str:
    names = [name if len(name) <= 40 else name[:39] + "~" for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Table:
    """Named columns, each of a known kind. Empty rows, and empty columns without a name, are gone."""

    def __init__(self, path: Path, grid: Grid, reading: Reading, keep_empty: bool = False) -> None:
        self.path, self.reading = path, reading
        self.has_header, self.title_rows = grid.names is not None, grid.title_rows
        grid = grid.without(np.isin(grid.rows, reading.skip)).without_empty_rows(keep_empty)
        self._load(grid)
        # Where the model's training file had a row to skip, this one may have its units or totals too.
        is_note = np.isin(self.rows, reading.earlier.skip)
        if is_note.any():
            faults = [column.strays | np.isinf(column.floats.to_numpy()) for column in self._measurements]
            is_note &= np.any(faults, axis=0)
        end = row_of_totals(list(self.columns.values()), self._measurements)
        if end is not None and 0 not in [*reading.skip, *reading.earlier.skip]:
            if not reading.earlier.skip:
                remedy = f"leave it out with --skip {self.rows[end]}, or keep it with --skip 0"
                raise InputError(f"{path}: row {self.rows[end]} looks like a row of totals: {remedy}")
            is_note[end] = True
        if is_note.any():
            self._load(grid.without(is_note))

    @classmethod
    def of(cls, path: Path, frame: pd.DataFrame) -> "Table":
        """A table that no file holds, such as the list of a folder's files."""
        rows = dict(enumerate(frame.to_numpy(object).tolist(), 1))
        return cls(path, Grid.of(rows, frame.shape[1], list(frame)), Reading(skip=[0]))

    def _load(self, grid: Grid) -> None:
        self.rows, names = grid.rows, [" ".join(name.split()) for name in grid.names or []]
        sources: dict[str, pl.Series] = {}
        for name, cells in zip(chain(names, repeat("")), grid.cells, strict=False):
            if name or cells.null_count() < len(cells):
                sources[_unused(re.sub(ESCAPED, r"\1\2", name) or f"column_{len(sources)}", sources)] = cells
        if not sources or not len(self):
            raise InputError(f"{self.path} has no rows of data")
        written = [grid.written and partial(grid.written, cells.name, grid.rows) for cells in sources.values()]
        columns = list(map(Column, sources, sources.values(), repeat(self.reading), written))
        numbers = [column for column in columns if column.has_numbers]
        shown = {mark for mark in [grid.mark, *(column.mark for column in numbers)] if mark}
        if not shown and self.reading.earlier.decimal and grid.delimiter != ",":  # our own results have points
            shown = {self.reading.earlier.decimal}
        for column in columns:
            column.settle_mark(shown, grid.delimiter)
            column.mark = column.mark or self.reading.earlier.decimal
        kinds = [kind_of(column, column is columns[0], len(numbers) == 1) for column in columns]
        self.kinds: dict[str, Kind] = dict(zip(sources, kinds, strict=True))
        self.columns = dict(zip(sources, columns, strict=True))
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
        for candidates in (self.numeric, self.features) if unnamed else ():
            if len(candidates) == len(names):
                return candidates
        if absent := [repr(name) for name in names if not self._find(name)]:
            problem = f"{self.path} lacks {listed(absent)}, which the model was trained on"
            raise InputError(f"{problem}: its columns are {listed(self.columns)}")
        return list(map(self.column, names))

    def _find(self, name: str) -> str | None:
        return name if name in self.columns else self._by_key.get(_key(name))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {_key(name): name for name in reversed(self.columns)}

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
        worded, columns = {self._find(name) for name in categories}, {}
        for name in names:
            if name in worded:
                labels = pd.Series(self.classes(name))
                gaps = [label for label in labels.unique() if is_gap(label) and label.lower() != "none"]
                columns[name] = labels.mask(labels.isin(gaps))
            else:
                columns[name] = self._checked(name, gaps=True)
        return pd.DataFrame(columns)

    def texts(self, name: str | int) -> list[str]:
        return self.columns[self.column(name)].cells.fill_null("").to_list()

    def classes(self, name: str | int) -> list[str]:
        """A column's labels, with "Sport" and "sport" spelt alike. In short codes such as "Aa", case counts."""
        texts = self.texts(name)
        first: dict[str, str] = {}
        same = {text: first.setdefault(_key(text) if len(text) > 2 else text, text) for text in dict.fromkeys(texts)}
        return [same[text] for text in texts]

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
        return pd.DataFrame({name: column.for_output(name in learned) for name, column in self.columns.items()})

    def beside(
        self, results: Mapping[str, Any], rows: slice = slice(None), without: Sequence[str] = ()
    ) -> pd.DataFrame:
        """The table's `rows` with results after them. An input column with a result's name is renamed."""
        frame = self.frame.iloc[rows].drop(columns=list(without))
        clashes = {name: _unused(f"{name}_input", self.columns) for name in results if name in frame}
        added = pd.DataFrame({name: np.asarray(values) for name, values in results.items()}, frame.index)
        return pd.concat([frame.rename(columns=clashes), added], axis=1)

    def describe(self, used: Sequence[str] | None = None) -> str:
        """What was read: the rows, the columns `used`, and those carried along."""
        taken = dict.fromkeys(self.numeric if used is None else used)
        left_out = self.rows[-1] - self.rows[0] + 1 - len(self)
        remarks = [
            f"Read {len(self):,} rows from {self.path}",
            "" if self.has_header else "with no header",
            f"passing over {self.title_rows} above the table" if self.title_rows else "",
            f"leaving out {left_out:,} empty or skipped" if left_out else "",
        ]
        lines = [", ".join(filter(None, remarks)), f"  used ({len(taken):,}): {listed(taken, 20)}"]
        if carried := [f"{name[:25]} ({kind})" for name, kind in self.kinds.items() if name not in taken]:
            lines.append(f"  carried along ({len(carried):,}): {listed(carried, 30)}")
        return "\n".join(lines)


def _key(name: str) -> str:
    """What is left of a name or label whose case, spacing or last full stop differs."""
    return re.sub(r"[\s_]|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
