"""How delimited text is cut into cells.

`csv.Sniffer` is misled by titles and decimal commas, so each delimiter is tried with `csv.reader` instead.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from statistics import multimode
from typing import Any

from torchml.errors import InputError
from torchml.files.layout import HEAD, is_value
from torchml.files.numbers import is_gap, is_number
from torchml.files.options import Reading

WHOLE_LINES = "\x1f"  # a delimiter that does not occur: one cell a line, commas and all
BLANKS = " "  # any run of spaces and tabs

Rows = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: Any = csv.QUOTE_MINIMAL

    @contextmanager
    def records(self, text: str, strict: bool = False) -> Iterator[Any]:
        """A `csv.reader` that takes cells of any length."""
        lines = (match[0] for match in re.finditer(r".*\n|.+", text))
        if self.delimiter == BLANKS:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        before = csv.field_size_limit(2**31 - 1)
        try:
            yield csv.reader(
                lines, delimiter=self.delimiter, quoting=self.quoting, skipinitialspace=True, strict=strict
            )
        finally:
            csv.field_size_limit(before)

    def head(self, text: str) -> Rows:
        with self.records(text) as records:
            return [[cell.strip() for cell in row] for row in islice(records, HEAD)]


def find_dialect(text: str, reading: Reading) -> Dialect:
    dialect = Dialect(reading.delimiter or _find_delimiter(text[: 2**21], reading))
    if '"' not in text:
        return dialect
    with dialect.records(text, strict=True) as records:
        while True:
            end = records.line_num
            try:
                if next(records, None) is None:
                    return dialect
            except csv.Error as error:
                if dialect.delimiter in ("\t", WHOLE_LINES):  # often written unquoted: a quote is just a quote
                    return replace(dialect, quoting=csv.QUOTE_NONE)
                if records.line_num > end + 1 or "end of data" in str(error):
                    raise InputError(f"a quote on line {end + 1} is not closed: close it or remove it") from error


def usual_width(rows: Rows) -> int:
    """The most common number of cells, well below any title."""
    return max(multimode(map(len, rows[len(rows) // 2 :])))


def _find_delimiter(sample: str, reading: Reading) -> str:
    """The delimiter that cuts the most rows into the same number of cells."""
    heads = {delimiter: [row for row in Dialect(delimiter).head(sample) if any(row)] for delimiter in "\t;| ,"}
    tables = {d: rows for d, rows in heads.items() if rows and _is_table(rows, d, sample)}

    def agreement(delimiter: str) -> float:
        rows, width = tables[delimiter], usual_width(tables[delimiter])
        return sum(len(row) == width for row in rows) / len(rows)

    delimiter = max(tables, key=agreement, default=WHOLE_LINES)
    return WHOLE_LINES if delimiter == "," and _is_one_column(tables[","], reading) else delimiter


def _is_table(rows: Rows, delimiter: str, sample: str) -> bool:
    """Whether the delimiter parts cells, rather than the words and clauses of one column."""
    width, lower = usual_width(rows), rows[len(rows) // 2 :]
    if width < 2:
        return False
    columns = list(islice(zip(*[row for row in lower if len(row) == width][:20], strict=True), 50))
    numeric = [n for n, cells in enumerate(columns) if 2 * sum(map(is_value, cells)) > len(cells)]
    is_even = sum(len(row) == width for row in lower) >= (0.5 if numeric else 0.7) * len(lower)
    if delimiter == BLANKS:
        words = (cell for cells in columns for cell in cells if " " not in cell and not is_number(cell))
        if all(cell.endswith((",", ";")) for cell in columns[0]) or any(re.search("[,;]", word) for word in words):
            return False  # the blanks only stand beside another delimiter
        named = any(len(row) == width and not any(is_value(row[n]) for n in numeric) for row in rows[:5])
        is_quoted = sample.count('"') >= 2 * len(lower)
        return is_even and (2 * len(numeric) >= len(columns) or (named and bool(numeric)) or is_quoted)

    def are_names(row: list[str]) -> bool:
        return len(row) > 1 and all(len(cell.split()) <= 2 for cell in row)

    is_prose = delimiter in ",;" and sample.count(delimiter + " ") > 0.9 * sample.count(delimiter) and not numeric
    return are_names(rows[0]) or (is_even and (not is_prose or any(map(are_names, rows[:5]))))


def _is_one_column(rows: Rows, reading: Reading) -> bool:
    """Whether rows such as `12,5` are one number each, not two."""
    lines = [",".join(row) for row in rows]
    values = [line for line in lines if is_number(line)]
    words = [row for row, line in zip(rows, lines, strict=True) if not is_number(line) and not is_gap(line)]
    if 2 * sum(map(is_number, lines[len(lines) // 2 :])) < len(lines) / 2 or (words and len(words[-1]) > 1):
        return False
    if words or any(re.search(r",0\d|^-0,", line) or "," not in line for line in values):
        return True
    if reading.decimal is None and not any("." in line for line in values):
        raise InputError(
            f"{values[0]!r} may be one number or two: give --decimal , for one column, or --delimiter , for two"
        )
    return reading.decimal == ","
