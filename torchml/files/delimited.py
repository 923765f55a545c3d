"""CSV, TSV and whitespace-separated text."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pandas as pd

from torchml.files.layout import HEAD, Grid, find_header
from torchml.files.numbers import decimal_mark, is_gap, is_number
from torchml.files.options import Reading

WHOLE_LINES = "\x1f"  # a delimiter that does not occur: one cell a line, commas and all


def read_delimited(text: str, reading: Reading) -> Grid:
    delimiter = reading.delimiter
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to name the delimiter
        delimiter, text = delimiter or declared[1], text[declared.end() - 1 :]
    with _long_cells():
        delimiter = delimiter or _find_delimiter(text, reading)
        if delimiter == " ":
            text = text.replace("\t", " ")
        quoting = _quoting(text, delimiter)
        head = _head(text, delimiter, quoting)
    names, start = find_header(head, reading)
    body = [row for number, row in enumerate(head, 1) if number > start and number not in reading.skip]
    body = [row for row in body if any(row)]
    if not body:
        return Grid(pd.DataFrame(), names)
    usual = Counter(map(len, body)).most_common(1)[0][0]
    if names and names[0].startswith("# "):  # as numpy.savetxt writes them
        names = [names[0][2:], *names[1:]]
    elif names and names[0] == "#" and len(names) > usual:
        names = names[1:]
    if names and len(names) == usual - 1 and _has_row_names(body, usual):
        names = ["", *names]
    width = len(names) if names else usual

    # pandas' parser converts the columns that start as plain numbers; the others stay text for now.
    decimal = decimal_mark(cell for row in body[:: 1 + len(body) * width // 5000] for cell in row)
    mark = reading.decimal or decimal or ("." if delimiter != ";" else None)
    plain = _plain_columns(body, width, mark, reading) if mark and len(head) == HEAD else {}
    options = {"sep": r"\s+" if delimiter == " " else delimiter, "quoting": quoting, "decimal": mark or "."}
    spare = max(width, *map(len, head[start:])) + 1
    cells = _parse(text.encode(), start, spare, plain, reading, options)
    _check_widths(cells, width, delimiter)
    title_rows = sum(map(any, head[: start - bool(names)]))
    return Grid(cells.iloc[:, :width], names, delimiter, decimal if plain else None, title_rows)


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _records(text: str, delimiter: str, **options: Any) -> Any:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **options)


def _head(text: str, delimiter: str, quoting: int = csv.QUOTE_MINIMAL) -> list[list[str]]:
    rows = [[c.strip() for c in row] for row in islice(_records(text, delimiter, quoting=quoting), HEAD)]
    return [row[:-1] if delimiter == " " and row and not row[-1] else row for row in rows]


def _find_delimiter(text: str, reading: Reading) -> str:
    """The delimiter that cuts the most rows into the same number of cells."""
    sample = text[: 2**21]
    heads = {d: _head(sample.replace("\t", " ") if d == " " else sample, d) for d in "\t;| ,"}
    heads = {d: [row for row in rows if any(row)] for d, rows in heads.items()}
    if not heads[","]:
        return ","
    words = [cell for row in heads[" "][len(heads[" "]) // 2 :] for cell in row]
    if not ('"' in sample or any(map(is_number, words))) or any(
        re.search("[,;]", word) and " " not in word and not is_number(word) for word in words
    ):
        del heads[" "]  # these blanks lie between words, or pad another delimiter

    def agreement(delimiter: str) -> float:
        rows = heads[delimiter]
        width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0] if rows else 0
        return sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0

    def is_table(delimiter: str) -> bool:
        rows = heads[delimiter]
        if delimiter != " " and rows and len(rows[0]) > 1 and all(len(c.split()) <= 3 for c in rows[0]):
            return 2 * sum(len(row) > 1 for row in rows) > len(rows)
        lower = rows[len(rows) // 2 :]
        width, count = Counter(map(len, lower)).most_common(1)[0] if rows else (0, 0)
        numeric = 2 * sum(any(map(is_number, row)) for row in lower[:20]) > len(lower[:20])
        prose = delimiter in ", " and not numeric and len(rows[0]) != width and '"' not in sample
        return width > 1 and count >= 0.7 * len(lower) and not prose

    delimiter = max(filter(is_table, heads), key=agreement, default=WHOLE_LINES)
    return WHOLE_LINES if delimiter == "," and _is_one_column(heads[","], reading) else delimiter


def _is_one_column(rows: list[list[str]], reading: Reading) -> bool:
    """Whether rows such as `12,5` are one number each, not two."""
    lines = [",".join(row) for row in rows]
    values = [line for line in lines if is_number(line)]
    words = [row for row, line in zip(rows, lines, strict=True) if not is_number(line) and not is_gap(line)]
    if len(values) <= len(words) or (words and len(words[-1]) > 1):
        return False
    if words or any(re.search(r",0\d|^-0,", line) or "," not in line for line in values):
        return True
    if reading.decimal is None and not any("." in line for line in values):
        raise ValueError(
            f"{values[0]!r} may be one number or two: give --decimal , for one column, or --delimiter , for two"
        )
    return reading.decimal == ","


def _quoting(text: str, delimiter: str) -> int:
    """Tab-separated text and plain lines are often written without quoting, so a quote may be just a quote."""
    if '"' not in text:
        return csv.QUOTE_MINIMAL
    records, end = _records(text, delimiter, strict=True), 0
    while True:
        try:
            if next(records, None) is None:
                return csv.QUOTE_MINIMAL
        except csv.Error as error:
            if delimiter in ("\t", WHOLE_LINES):
                return csv.QUOTE_NONE
            if records.line_num > end + 1 or "end of data" in str(error):
                raise ValueError(f"a quote on line {end + 1} is not closed: close it or remove it") from error
        end = records.line_num


def _has_row_names(body: list[list[str]], width: int) -> bool:
    """R writes no name above its row names."""
    firsts = [row[0] for row in body]
    counts = firsts == [str(n + 1) for n in range(len(body))]
    labels = len(set(firsts)) == len(body) and not any(map(is_number, firsts))
    return (counts or labels) and any(row[-1] for row in body if len(row) == width)


def _plain_columns(body: list[list[str]], width: int, mark: str, reading: Reading) -> dict[int, set[str]]:
    """The columns that can only be read as numbers with this mark, and how each spells its gaps."""
    plain = re.compile(rf"[-+]?(?:0|[1-9]\d{{0,14}})?(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?")
    columns = {}
    for column in range(width):
        cells = {row[column] for row in body if column < len(row)}
        gaps = {cell for cell in cells if is_gap(cell, reading.missing)}
        values = cells - gaps
        if values and all(map(plain.fullmatch, values)):
            fractions = [cell for cell in values if mark in cell]
            if not fractions or reading.decimal or any(decimal_mark([cell]) for cell in fractions):
                columns[column] = gaps | {""}
    return columns


def _parse(
    data: bytes, start: int, width: int, plain: dict[int, set[str]], reading: Reading, options: dict
) -> pd.DataFrame:
    skipped = sorted({*range(start), *(number - 1 for number in reading.skip if number > 0)})
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                io.BytesIO(data),
                names=range(width),
                dtype={column: object for column in range(width) if column not in plain},
                na_values=plain,
                keep_default_na=False,
                skiprows=skipped,
                skip_blank_lines=False,
                skipinitialspace=True,
                **options,
            )
    except pd.errors.ParserError as error:
        if long := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _uneven(long[1], "more") from error
        raise ValueError(f"{error}: save it again as CSV") from error
    numbers = {column: gaps for column, gaps in plain.items() if cells[column].dtype.kind in "if"}
    if len(numbers) < len(plain):  # something other than a number came later
        return _parse(data, start, width, numbers, reading, options)
    cells.index = pd.RangeIndex(len(cells) + len(skipped)).difference(skipped)[: len(cells)] + 1
    return cells


def _check_widths(cells: pd.DataFrame, width: int, delimiter: str) -> None:
    def filled(column: int) -> pd.Series:
        return cells[column].notna() & (cells[column] != "")

    for column in cells.columns[width:]:
        if (beyond := filled(column)).any():
            raise _uneven(beyond.idxmax(), "more")
    # Blanks cannot mark an empty cell, so nobody can tell which of a short row's cells is missing.
    if delimiter == " " and cells[width - 1].dtype == object:
        if (short := filled(0) & ~filled(width - 1)).any():
            raise _uneven(short.idxmax(), "fewer")


def _uneven(row: object, more: str) -> ValueError:
    return ValueError(
        f"row {row} has {more} cells than the table has columns: correct it, "
        f"leave it out with --skip {row}, or give the right --delimiter or --header"
    )
