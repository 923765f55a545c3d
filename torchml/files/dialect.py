"""Which delimiter and quotes a text has. `csv.Sniffer` is misled by titles and decimal commas."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from statistics import multimode
from typing import Any

import polars as pl

from torchml.errors import InputError
from torchml.files.header import HEAD, is_value
from torchml.files.numbers import is_gap, is_number
from torchml.files.options import Reading

WHOLE_LINES = "\x1f"  # a delimiter that does not occur: one cell a line, commas and all
BLANKS = " "  # any run of spaces and tabs
SAMPLE = 2**21  # the bytes from which the delimiter is judged

Rows = list[list[str]]


def _reader(data: bytes, delimiter: str, **options: Any) -> Any:
    lines = (line.decode(errors="ignore") if line.strip(b" \n") else "\n" for line in io.BytesIO(data))
    if delimiter == BLANKS:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(2**31 - 1)  # a cell may be a whole document
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **options)


def split(data: bytes, delimiter: str, quoted: bool = True) -> Iterator[list[str]]:
    """The stripped cells of each row. A blank line has none."""
    return (list(map(str.strip, row)) for row in _reader(data, delimiter, quotechar='"' if quoted else None))


def regular(data: bytes, delimiter: str) -> tuple[bytes, str]:
    """The text as Polars needs it, and its separator: one byte, with quotes only around whole cells."""
    runs = b"\t", b"  ", b"\n ", b" \n"
    is_padded = delimiter == BLANKS and (data != data.strip(b" ") or any(run in data for run in runs))
    if is_padded and b'"' not in data:
        return b"\n".join(b" ".join(line.split()) for line in data.split(b"\n")), delimiter
    ends = rf"\n\x{{{ord(delimiter):x}}}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    is_well_quoted = b'"' not in data or pl.Series([data.decode()]).str.contains(f"^{cell}(?:[{ends}]{cell})*$").item()
    if is_well_quoted and delimiter.isascii() and not is_padded:
        return data, delimiter
    mended = io.StringIO()
    csv.writer(mended, lineterminator="\n").writerows(split(data, delimiter, _is_quoted(data, delimiter)))
    return mended.getvalue().encode(), ","


def _is_quoted(data: bytes, delimiter: str) -> bool:
    """Whether quotes enclose cells. Lines and tabs are often written unquoted, and then a quote is just a quote."""
    rows = _reader(data, delimiter, strict=True)
    while True:
        line = rows.line_num + 1
        try:
            if next(rows, None) is None:
                return True
        except csv.Error as error:
            if delimiter in ("\t", WHOLE_LINES):
                return False
            if rows.line_num > line or "end of data" in str(error):
                raise InputError(f"a quote on line {line} is not closed: close it or remove it") from error


def usual_width(rows: Rows) -> int:
    """The most common number of cells, well below any title."""
    return max(multimode(map(len, rows[len(rows) // 2 :])))


def find_delimiter(data: bytes, reading: Reading, may_be_prose: bool) -> str:
    """The delimiter that cuts the most rows into the same number of cells."""
    sample, agreement, heads = data[:SAMPLE], {}, {}
    for delimiter in (reading.earlier.delimiter or "") + "\t;| ,":
        if delimiter != BLANKS and delimiter.encode() not in sample:
            continue
        rows = heads[delimiter] = list(filter(any, islice(split(sample, delimiter), HEAD)))
        if rows and (width := usual_width(rows)) > 1:
            if delimiter == reading.earlier.delimiter:
                return delimiter
            if _is_table(rows, width, delimiter, sample, may_be_prose):
                agreement[delimiter] = sum(len(row) == width for row in rows) / len(rows)
    delimiter = max(agreement, key=agreement.__getitem__, default=WHOLE_LINES)
    return WHOLE_LINES if delimiter == "," and _is_one_column(heads[","], reading) else delimiter


def _is_table(rows: Rows, width: int, delimiter: str, sample: bytes, may_be_prose: bool) -> bool:
    """Whether the delimiter parts cells, rather than the words and clauses of one column."""
    lower = rows[len(rows) // 2 :]
    even = [row for row in lower if len(row) == width]
    columns = list(islice(zip(*even[:20], strict=True), 50))
    numeric = [position for position, cells in enumerate(columns) if 2 * sum(map(is_value, cells)) > len(cells)]
    is_even = len(even) >= (0.5 if numeric else 0.7) * len(lower)  # even commas are weaker evidence among words
    if delimiter == BLANKS:
        words = (cell for cells in columns for cell in cells if " " not in cell and not is_number(cell))
        if all(cell.endswith((",", ";")) for cell in columns[0]) or any(re.search("[,;]", word) for word in words):
            return False  # the blanks only stand beside another delimiter
        is_named = any(len(row) == width and not any(is_value(row[n]) for n in numeric) for row in rows[:5])
        is_quoted = b'"' in sample and sample.count(b'"') >= 2 * len(lower)
        return is_even and (2 * len(numeric) >= len(columns) or (is_named and bool(numeric)) or is_quoted)
    are_names = [len(row) > 1 and all(len(cell.split()) <= 2 for cell in row) for row in rows[:5]]
    is_punctuation = delimiter in ",;" and not numeric
    if is_punctuation and _is_spaced_as_in_prose(delimiter.encode(), sample):
        return not may_be_prose and (are_names[0] or (is_even and any(are_names)))
    return is_even or (are_names[0] and not may_be_prose)


def _is_spaced_as_in_prose(mark: bytes, sample: bytes) -> bool:
    return sample.count(mark + b" ") > 0.9 * sample.count(mark)


def _is_one_column(rows: Rows, reading: Reading) -> bool:
    """Whether rows such as `12,5` are one number each, not two."""
    lines = [",".join(row) for row in rows]
    values = list(filter(is_number, lines))
    words = [line for line in lines if not is_number(line) and not is_gap(line)]
    if 4 * sum(map(is_number, lines[len(lines) // 2 :])) < len(lines) or (words and "," in words[-1]):
        return False
    if words or any(re.search(r",0\d|^-0,", line) or "," not in line for line in values):
        return True
    decimal = reading.decimal or reading.earlier.decimal
    if decimal is None and not any("." in line for line in values):
        raise InputError(
            f"{values[0]!r} may be one number or two: give --decimal , for one column, or --delimiter , for two"
        )
    return decimal == ","
