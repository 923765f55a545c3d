"""CSV, TSV and whitespace-separated text. Arrow splits an even table, and `csv` one with ragged rows or odd quotes."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv

from torchml.errors import InputError
from torchml.files.dialect import BLANKS, WHOLE_LINES, Rows, find_delimiter, is_well_quoted, quoting, split, usual_width
from torchml.files.grid import Grid
from torchml.files.header import HEAD, find_header
from torchml.files.numbers import is_amount, is_number
from torchml.files.options import Reading
from torchml.files.text import require_table
from torchml.files.times import is_time

BLOCK = 2**22  # the bytes that a thread splits at a time
TEXT_NAMES = ("text", "message", "document", "sentence", "comment", "review")


def read_delimited(data: bytes, reading: Reading, may_be_prose: bool) -> Grid:
    """If the file `may_be_prose`, lines that make no table are a document each, the first one too."""
    if declared := re.match(rb'"?sep=([^"\n])"?\n', data):  # Excel's way to name the delimiter
        reading = replace(reading, delimiter=reading.delimiter or declared[1].decode())
        data = data[declared.end() - 1 :]
    delimiter = reading.delimiter or find_delimiter(data, reading, may_be_prose)
    if may_be_prose and delimiter == WHOLE_LINES and not reading.header and _are_documents(data):
        lines = enumerate(data.decode().split("\n"), 1)
        return Grid.of({number: [line] for number, line in lines if line.strip()}, 1, None)
    if delimiter == BLANKS and b'"' not in data and any(blanks in data for blanks in (b"\t", b"  ", b"\n ", b" \n")):
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    is_regular = is_well_quoted(data, delimiter)
    quoted = is_regular or quoting(data, delimiter)

    head = list(islice(split(data, delimiter, quoted), HEAD))
    names, start = find_header(head, reading)
    body = [row for number, row in enumerate(head, 1) if number > start and number not in reading.skip and any(row)]
    if not body:
        return Grid.of({}, 0, names)
    n_cells = usual_width(body)
    names = _aligned(names, body, n_cells) if names else None
    width = len(names) if names else n_cells
    row_bytes = sum(len(",".join(row)) + 1 for row in head) // len(head)
    require_table(len(data) // row_bytes, max(width, n_cells))
    grid = _split_even(data, delimiter, start, n_cells) if is_regular and n_cells >= width else None
    if grid is None or any(cells.null_count < len(cells) for cells in grid.columns[width:]):
        grid = _split_ragged(data, delimiter, quoted, start, names or ["?"] * width, reading)
    return Grid(grid.columns[:width], grid.rows, names, delimiter, sum(map(any, head[: start - bool(names)])))


def _are_documents(data: bytes) -> bool:
    lines = [row[0] for row in islice(split(data, WHOLE_LINES), HEAD) if row]
    n_values = sum(is_amount(line) or is_time(line) for line in lines)
    return 2 * n_values < len(lines) and lines[0].lower() not in TEXT_NAMES


def _aligned(names: list[str], body: Rows, width: int) -> list[str]:
    """The names less the `#` that `numpy.savetxt` puts first, and with the blank that R leaves out."""
    if names[0] == "#" and len(names) > width:
        return names[1:]
    firsts = [row[0] for row in body]
    are_counts = firsts == [str(number + 1) for number in range(len(body))]
    are_labels = len(set(firsts)) == len(body) and not any(map(is_number, firsts))
    if len(names) == width - 1 and (are_counts or are_labels) and any(row[-1] for row in body if len(row) == width):
        return ["", *names]
    return [re.sub(r"^# (\S+)$", r"\1", names[0]), *names[1:]]


def _split_even(data: bytes, delimiter: str, start: int, n_cells: int) -> Grid | None:
    """The rows after `start`, if each has `n_cells` cells."""
    types = dict.fromkeys(map(str, range(n_cells)), pa.string())
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=list(types), skip_rows_after_names=start, block_size=BLOCK),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data, ignore_empty_lines=False),
            csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True),
        )
    except ValueError:  # a ragged row, or a delimiter beyond ASCII
        return None
    grid = Grid(table.columns, np.arange(len(table)) + start + 1, None)
    # Arrow gives a blank line as a row of empty cells, which may be a lost sample. Only `csv` can tell the two apart.
    if n_cells == 1 and (b" \n" in data or b'""' in data):
        return None
    empty = grid.empty_rows()
    if empty.any() and n_cells > 1 and re.search(rb"\n[^\w\n]+\n", data):
        return None if b"\n\n" in data else grid
    return grid.without(empty)


def _split_ragged(data: bytes, delimiter: str, quoted: bool, start: int, names: list[str], reading: Reading) -> Grid:
    numbered = islice(enumerate(split(data, delimiter, quoted), 1), start, None)
    rows = {number: row for number, row in numbered if row and number not in reading.skip}
    needed = max((position + 1 for position, name in enumerate(names) if name), default=len(names))
    long = [number for number, row in rows.items() if any(row[len(names) :])]
    short = [number for number, row in rows.items() if len(row) < needed and any(row)]
    # Some programs leave out every row's last blank cells. Otherwise any cell may be the lost one.
    spells_blanks = any(len(row) >= needed and any(row) and not row[needed - 1] for row in rows.values())
    if len(short) > 2 and not spells_blanks and delimiter != BLANKS:
        short = []
    for number in sorted(long + short):
        if number not in reading.earlier.skip:
            raise InputError(
                f"row {number} has {'more' if number in long else 'fewer'} cells than the table has columns: "
                f"correct it, leave it out with --skip {number}, or give the right --delimiter or --header"
            )
        del rows[number]
    return Grid.of(rows, len(names), None)
