"""CSV, TSV and whitespace-separated text. The head tells the layout, and Polars splits the body."""

import re
from dataclasses import replace
from functools import cache, partial
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from torchml.errors import InputError
from torchml.files.dialect import BLANKS, WHOLE_LINES, Rows, find_delimiter, regular, split, usual_width
from torchml.files.grid import Grid, empty_rows, trimmed
from torchml.files.header import HEAD, count_titles, find_header
from torchml.files.numbers import GAP_SPELLINGS, decimal_mark, is_amount, is_number
from torchml.files.options import Reading
from torchml.files.text import require_table
from torchml.files.times import is_time

GLANCE = 1000  # the cells from which a file's decimal mark is judged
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
    data, separator = regular(data, delimiter)
    head = list(islice(split(data, separator), HEAD))
    names, start = find_header(head, reading)
    body = [row for number, row in enumerate(head, 1) if number > start and number not in reading.skip and any(row)]
    if not body:
        return Grid.of({}, 0, names)
    n_cells = usual_width(body)
    names = _aligned(names, body, n_cells) if names else None
    width = len(names) if names else n_cells
    row_bytes = sum(len(",".join(row)) + 1 for row in head) // len(head)
    require_table(len(data) // row_bytes, max(width, n_cells))

    mark = _only_mark(body, data, reading)
    cells = _parse(data, separator, start, body, n_cells, mark) if n_cells >= width else None
    count = cache(partial(_count_cells, data, separator))
    texts = cache(partial(_texts, data, separator, start))
    if cells is None:
        cells = texts(max(width, count()[start:].max()))
    grid = Grid(cells[:, :width], np.arange(start, start + len(cells)) + 1, names, delimiter, mark=mark)
    needed = max((position + 1 for position, name in enumerate(names or []) if name), default=width)
    if cells.width > width or cells.to_series(needed - 1).has_nulls():
        grid = grid.without(_broken_rows(cells, count()[start:], grid, needed, reading))

    def written(key: str, rows: np.ndarray) -> pl.Series:
        column = texts(width)[key]
        return column if len(rows) == len(column) else column.gather(rows - start - 1)

    return replace(grid, title_rows=count_titles(head[:start], names), written=written)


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


def _only_mark(body: Rows, data: bytes, reading: Reading) -> str | None:
    """The decimal mark, if the first cells agree on one. Polars told of a comma takes `1.500` for a fraction too."""
    marks = {decimal_mark([cell]) for cell in islice((cell for row in body for cell in row), GLANCE)} - {None}
    if len(marks) != 1 or reading.decimal not in (None, *marks) or ("," in marks and b"." in data):
        return None
    return marks.pop()


def _parse(data: bytes, separator: str, start: int, body: Rows, width: int, mark: str | None) -> pl.DataFrame | None:
    """The cells, with numbers in the columns that start as plain ones. `None` if a later row does not fit."""
    # Leading zeros and 16 digits are kept as text, since they belong to identifiers. So is 1,046, which may be whole.
    fraction = rf"([{mark}]\d*)?([eE][-+]?\d+)?" if mark else ""
    is_plain = re.compile(rf"-?(0|[1-9]\d{{0,14}}){fraction}", re.ASCII).fullmatch
    schema: dict[str, type[pl.DataType]] = {f"column_{position}": pl.String for position in range(width)}
    plain, gaps = [], set()
    for key, column in zip(schema, zip_longest(*body[: 1 + 5 * GLANCE // width], fillvalue=""), strict=False):
        filled = set(column).difference(GAP_SPELLINGS)
        is_open = mark == "," and mark in "".join(filled) and not any(decimal_mark([cell]) for cell in filled)
        if filled and all(map(is_plain, filled)) and not is_open:
            plain.append(key)
            gaps |= set(column) - filled - {""}
    schema |= dict.fromkeys(plain, pl.Float64 if mark else pl.Int64)
    nulls = dict.fromkeys(plain, max(gaps)) if gaps else None
    reader = partial(pl.read_csv, separator=separator, skip_rows=start, has_header=False, decimal_comma=mark == ",")
    try:
        cells = trimmed(reader(data, schema=schema, null_values=nulls))
    except (pl.exceptions.PolarsError, OSError):  # it takes a file that starts with `x^` for a packed one
        return None
    may_hide_gaps = gaps and empty_rows(cells).any()  # a row of NA is no empty row
    return None if may_hide_gaps or cells.is_empty() else cells


def _texts(data: bytes, separator: str, start: int, width: int) -> pl.DataFrame:
    """The first `width` cells of each row, as text. Polars goes by the width of the first row, so we add one."""
    require_table(data.count(b"\n"), width)
    names = separator.join(f"column_{position}" for position in range(width)) + "\n"
    reader = partial(pl.read_csv, separator=separator, skip_rows_after_header=start, truncate_ragged_lines=True)
    return trimmed(reader(names.encode() + data, infer_schema=False))


def _count_cells(data: bytes, separator: str) -> np.ndarray:
    """The cells in each row, with none in a blank line. Polars pads short rows without a word."""
    codes = np.frombuffer(data, np.uint8)
    is_outside = ~np.logical_xor.accumulate(codes == ord('"')) if b'"' in data else True
    starts = np.flatnonzero(np.append(True, (codes == ord("\n")) & is_outside)[:-1])
    separators = np.add.reduceat((codes == ord(separator)) & is_outside, starts, dtype=np.int32)
    is_blank = (separators == 0) & (np.maximum.reduceat(codes, starts) <= ord(" "))
    return np.where(is_blank, 0, separators + 1)


def _broken_rows(cells: pl.DataFrame, counts: np.ndarray, grid: Grid, needed: int, reading: Reading) -> np.ndarray:
    """Blank lines, and the rows with too many or too few cells that are to be skipped. Other such rows are an error."""
    is_filled = np.array([column.is_not_null().to_numpy() for column in cells]) & ~np.isin(grid.rows, reading.skip)
    is_long = is_filled[grid.cells.width :].any(axis=0)
    is_short = is_filled.any(axis=0) & (counts < needed)
    # Some programs leave out every row's last blank cells. Otherwise any cell may be the lost one.
    spells_blanks = (is_filled.any(axis=0) & (counts >= needed) & ~is_filled[needed - 1]).any()
    is_habit = is_short.sum() > 2 and not spells_blanks and grid.delimiter != BLANKS
    is_broken = is_long if is_habit else is_long | is_short
    if (is_news := is_broken & ~np.isin(grid.rows, reading.earlier.skip)).any():
        row, more = grid.rows[is_news.argmax()], "more" if is_long[is_news.argmax()] else "fewer"
        raise InputError(
            f"row {row} has {more} cells than the table has columns: "
            f"correct it, leave it out with --skip {row}, or give the right --delimiter or --header"
        )
    return is_broken | (counts == 0)
