"""The one reader of tables, behind every command."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.columns import Column, Kind
from torchml.files.delimited import read_delimited
from torchml.files.layout import Grid
from torchml.files.options import DEFAULT, Reading
from torchml.files.text import read_text
from torchml.files.times import parse_times
from torchml.files.typed import read_json_lines, read_parquet, read_workbook

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(total[es]?|sum|summe|gesamt|mean|average)\W*", re.I)


def format_of(path: Path) -> str:
    """A file's extension in lower case, less `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(path: str | os.PathLike, reading: Reading = DEFAULT) -> "Table":
    """Read delimited text, xlsx, Parquet or JSON Lines. What the file leaves open is a `ValueError`."""
    path = Path(path)
    form = format_of(path)
    try:
        if form in (".xlsx", ".xlsm"):
            grid = read_workbook(path, reading)
        elif form in (".parquet", ".pq"):
            grid = read_parquet(path, reading)
        elif form in (".jsonl", ".ndjson", ".json"):
            grid = read_json_lines(read_text(path), reading)
        elif form in (".xls", ".ods", ".zip", ".npy", ".npz", ".wav", ".mat", ".pdf", ".docx"):
            raise InputError(f"a {form} file is not read as a table: save it as CSV or xlsx")
        else:
            grid = read_delimited(read_text(path), reading)
    except ValueError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    return Table(path, grid, reading)


def listed(names: Iterable[str], most: int = 12) -> str:
    names = [name if len(name) <= 40 else name[:39] + "~" for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Table:
    """Named columns, each of a known kind. Empty rows, and empty columns without a name, are gone."""

    def __init__(self, path: Path, grid: Grid, reading: Reading) -> None:
        if grid.cells.empty:
            raise InputError(f"{path} has no rows of data")
        self.path, self.reading, self.rows = path, reading, grid.cells.index
        self.has_header, self.title_rows, self.empty_rows = grid.names is not None, grid.title_rows, grid.empty_rows
        self.columns: dict[str, Column] = {}
        for name, (_, cells) in zip(chain(grid.names or [], repeat("")), grid.cells.items(), strict=False):
            column = Column(" ".join(name.split()), cells, reading)
            if column.name or not column.blank().all():
                column.name = _unused(column.name or f"column_{len(self.columns)}", self.columns)
                self.columns[column.name] = column
        self._settle_marks(grid)
        self._settle_kinds()
        self._refuse_totals()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: column.kind for name, column in self.columns.items()}

    def named(self, kind: Kind) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind == kind]

    @property
    def numeric(self) -> list[str]:
        """The columns to learn from."""
        ignored = self.choose(self.reading.ignore)
        return [name for name in self.choose(self.reading.use) or self.named("number") if name not in ignored]

    @property
    def carried(self) -> list[str]:
        numeric = set(self.numeric)
        return [name for name in self.columns if name not in numeric]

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
        if unnamed and len(self.numeric) == len(names):
            return self.numeric
        found = [self._find(name) for name in names]
        if absent := [name for name, match in zip(names, found, strict=True) if match is None]:
            raise InputError(
                f"{self.path} lacks {listed(map(repr, absent))}, which the model was trained on: "
                f"its columns are {listed(self.columns)}"
            )
        return [name for name in found if name]

    def numbers(self, names: Sequence[str] | None = None, gaps: bool = False) -> np.ndarray:
        """The columns as a (rows, columns) float64 array. Gaps are NaN if allowed, and an error if not."""
        names = self.numeric if names is None else [self.column(name) for name in names]
        if not names:
            raise InputError(
                f"{self.path} has no column of numbers to learn from among {listed(self.columns)}: "
                "name them with --use, or check --delimiter and --header"
            )
        return np.stack([self._numbers(self.columns[name], gaps) for name in names]).T

    def texts(self, name: str | int) -> list[str]:
        return self.columns[self.column(name)].texts().tolist()

    def classes(self, name: str | int) -> list[str]:
        """A column's labels, with "Sport" and "sport" spelt alike. In short codes such as "Aa", case counts."""
        texts = self.texts(name)
        first: dict[str, str] = {}
        same = {text: first.setdefault(_key(text) if len(text) > 2 else text, text) for text in dict.fromkeys(texts)}
        return [same[text] for text in texts]

    def times(self, name: str | int) -> pd.DatetimeIndex:
        """A column's dates or times, read with one format, with NaT for blanks."""
        name = self.column(name)
        return parse_times(self.columns[name].texts().rename(name), self.reading.dates, str(self.path))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All the columns, for output: numbers as numbers, and the rest as they were written."""
        return pd.DataFrame({name: column.for_output() for name, column in self.columns.items()})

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
        remarks = [
            f"Read {len(self):,} rows from {self.path}",
            "" if self.has_header else "with no header",
            f"passing over {self.title_rows} above the table" if self.title_rows else "",
            f"leaving out {self.empty_rows:,} empty" if self.empty_rows else "",
        ]
        lines = [", ".join(filter(None, remarks)), f"  used ({len(taken):,}): {listed(taken, 20)}"]
        if carried := [f"{name[:25]} ({kind})" for name, kind in self.kinds.items() if name not in taken]:
            lines.append(f"  carried along ({len(carried):,}): {listed(carried, 30)}")
        return "\n".join(lines)

    def _find(self, name: str) -> str | None:
        return name if name in self.columns else self._by_key.get(_key(name))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {_key(name): name for name in reversed(self.columns)}

    def choose(self, wanted: Sequence[str]) -> list[str]:
        """Each entry is a column, or several with commas between."""
        parts = [part for entry in wanted for part in ([entry] if self._find(entry) else entry.split(","))]
        return list(dict.fromkeys(map(self.column, parts)))

    def _numbers(self, column: Column, gaps: bool) -> np.ndarray:
        if cell := column.ambiguous_cell():
            raise InputError(
                f"{self.path}, column {column.name!r}: the mark in {cell!r} may set off decimals or thousands: "
                "give the decimal mark, --decimal . or --decimal ,"
            )
        values, stray = column.numbers()
        bad = stray | (np.isinf(values) if gaps else ~np.isfinite(values))
        if not bad.any():
            return values
        index = (stray if stray.any() else bad).argmax()
        row, cell = self.rows[index], column.texts().iloc[index][:40]
        if stray[index]:
            problem = f"{cell!r} is not a number: correct it, give --missing {cell!r} if it marks a gap"
        elif np.isinf(values[index]):
            problem = "the value is infinite: correct it"
        else:
            problem = f"the value is missing ({bad.sum():,} in this column): fill it in"
        raise InputError(
            f"{self.path}, row {row}, column {column.name!r}: {problem}, "
            f"or leave out the row (--skip {row}) or the column (--ignore)"
        )

    def _settle_marks(self, grid: Grid) -> None:
        """A column that could have either decimal mark has the one that the others show."""
        texts = [column for column in self.columns.values() if column.is_text]
        marks = [grid.decimal, *(column.mark for column in texts if column.kind == "number")]
        shown = {mark for mark in marks if mark}
        for column in texts:
            column.mark = self.reading.decimal or column.mark or (min(shown) if len(shown) == 1 else None)
            if not column.mark and column.kind == "number" and "," not in shown and grid.delimiter != ";":
                column.mark = None if any("," in cell for cell in column.cells) else "."

    def _settle_kinds(self) -> None:
        numbers = [self.columns[name] for name in self.named("number")]
        # A lone straight line is a series, not a row counter.
        counter = next(iter(self.columns)) if len(numbers) > 1 else None
        for column in numbers:
            column.kind = column.role(may_count=column.name == counter)

    def _refuse_totals(self) -> None:
        """A first or last row that is labelled as a total, or a last row of sums, is no observation."""
        numbers = self.named("number")
        if len(self) < 3 or not numbers or 0 in self.reading.skip:
            return
        texts = [column.cells for column in self.columns.values() if column.is_text]
        for end in (-1, 0):
            labelled = any(_TOTAL.fullmatch(c.iloc[end]) and (c == c.iloc[end]).sum() == 1 for c in texts)
            if labelled or (end and _ends_with_sums([self.columns[name] for name in numbers[:5]])):
                raise InputError(
                    f"{self.path}: row {self.rows[end]} looks like a row of totals: "
                    f"leave it out with --skip {self.rows[end]}, or keep it with --skip 0"
                )


def _ends_with_sums(columns: list[Column]) -> bool:
    """In two columns, or in one where chance is ruled out because nothing cancels."""
    evidence = 0
    for column in columns:
        values = column.numbers()[0]
        if np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3, atol=0) and (values[:-1] > 0).sum() > 3:
            evidence += 1 if (values < 0).any() or len(columns) > 2 else 2
    return evidence > 1


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
