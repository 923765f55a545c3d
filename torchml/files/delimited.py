"""CSV, TSV and whitespace-separated text."""

import io
import re
import warnings
from dataclasses import replace
from itertools import filterfalse, zip_longest

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.columns import IDENTIFIER
from torchml.files.dialect import BLANKS, Dialect, Rows, find_dialect, usual_width
from torchml.files.layout import Grid, find_header
from torchml.files.numbers import decimal_mark, is_gap, is_number
from torchml.files.options import Reading
from torchml.files.text import require_table

Gaps = dict[int, set[str]]  # for some columns, how each spells its gaps


def read_delimited(text: str, reading: Reading) -> Grid:
    if declared := re.match(r'"?sep=([^"\n])"?\n', text):  # Excel's way to name the delimiter
        reading, text = replace(reading, delimiter=reading.delimiter or declared[1]), text[declared.end() - 1 :]
    dialect = find_dialect(text, reading)
    head = dialect.head(text)
    require_table(text.count("\n"), max(map(len, head), default=0))
    names, start = find_header(head, reading)
    body = [row for number, row in enumerate(head, 1) if number > start and number not in reading.skip and any(row)]
    if not body:
        return Grid(pd.DataFrame(), names)
    names = _aligned(names, body) if names else None
    width = len(names) if names else usual_width(body)

    # pandas' parser converts the columns that start as plain numbers. The others stay text for now.
    shown = decimal_mark(cell for row in body[:: 1 + len(body) * width // 5000] for cell in row)
    mark = reading.decimal or shown or ("." if dialect.delimiter != ";" else None)
    plain = _plain_columns(body, width, mark, reading) if mark else {}
    identifiers = [column for column in plain if names and IDENTIFIER.fullmatch(names[column])]
    if identifiers and re.search(r"0(?<![\d.:/-]0)\d", text):  # leading zeros may come later
        plain = {column: gaps for column, gaps in plain.items() if column not in identifiers}
    skipped = sorted({*range(start), *(number - 1 for number in reading.skip if number > 0)})
    spare = max(width, *map(len, head[start:])) + 1
    cells = _parse(text.encode(), dialect, spare, skipped, plain, mark or ".")

    for column in cells.columns[width:]:
        if (beyond := ~_blank(cells[column])).any():
            raise _uneven(cells.index[beyond.argmax()], "more")
    needed = max(column for column, name in enumerate(names) if name) + 1 if names and any(names) else width
    empty = _empty_rows(text, dialect, cells.index[_blank(cells[needed - 1])], needed)
    grid = Grid(cells.iloc[:, :width], names, dialect.delimiter, shown, sum(map(any, head[: start - bool(names)])))
    return grid.without(empty)


def _aligned(names: list[str], body: Rows) -> list[str]:
    """The names less the `#` that `numpy.savetxt` puts first, and with the blank that R leaves out."""
    width = usual_width(body)
    if names[0] == "#" and len(names) > width:
        return names[1:]
    firsts = [row[0] for row in body]
    counts = firsts == [str(number + 1) for number in range(len(body))]
    labels = len(set(firsts)) == len(body) and not any(map(is_number, firsts))
    if len(names) == width - 1 and (counts or labels) and any(row[-1] for row in body if len(row) == width):
        return ["", *names]
    return [names[0].removeprefix("# ") if len(names[0].split()) == 2 else names[0], *names[1:]]


def _plain_columns(body: Rows, width: int, mark: str, reading: Reading) -> Gaps:
    """The columns that can only be read as numbers with this decimal mark."""
    plain = re.compile(rf"[-+]?(?=[{mark}\d])(?:0|[1-9]\d{{0,14}})?(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?", re.ASCII)
    columns = {}
    for column, cells in zip(range(width), zip_longest(*body, fillvalue=""), strict=False):
        gaps = {"", *filterfalse(plain.fullmatch, cells)}
        if not all(is_gap(cell, reading.missing) for cell in gaps) or gaps.issuperset(cells):
            continue
        if reading.decimal or mark not in "".join(cells) or any(decimal_mark([cell]) for cell in cells):
            columns[column] = gaps
    return columns


def _parse(data: bytes, dialect: Dialect, width: int, skipped: list[int], plain: Gaps, mark: str) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                io.BytesIO(data),
                sep=r"\s+" if dialect.delimiter == BLANKS else dialect.delimiter,
                quoting=dialect.quoting,
                decimal=mark,
                names=range(width),
                dtype={column: object for column in range(width) if column not in plain},
                na_values=plain,
                keep_default_na=False,
                skiprows=skipped,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        if long := re.search(r"in line (\d+), saw", str(error)):
            raise _uneven(long[1], "more") from error
        raise InputError(f"{error}: save it again as CSV") from error
    kinds = [dtype.kind for dtype in cells.dtypes]
    numbers = {column: gaps for column, gaps in plain.items() if kinds[column] in "if"}
    if len(numbers) < len(plain):  # something other than a number came later
        return _parse(data, dialect, width, skipped, numbers, mark)
    cells.index = pd.RangeIndex(len(cells) + len(skipped)).difference(skipped)[: len(cells)] + 1
    return cells


def _blank(cells: pd.Series) -> np.ndarray:
    values = cells.to_numpy()
    return values == "" if values.dtype == object else np.isnan(values)


def _empty_rows(text: str, dialect: Dialect, suspects: pd.Index, width: int) -> list[int]:
    """Of the rows whose last cell came out blank, those with nothing at all. Those cut short are an error.

    pandas fills both with gaps, and cannot tell them from rows that spell their gaps out.
    """
    if suspects.empty:
        return []
    numbers, wanted = range(1, suspects[-1] + 1), set(suspects)
    if '"' not in text:  # a row is a line, so only these need reading
        lines = text.split("\n")
        numbers, text = suspects, "".join(lines[number - 1] + "\n" for number in suspects)
    text = re.sub(r'(?m)^""$', "NaN", text) if width == 1 else text  # a lone column's blank cell
    empty, short, spelt = [], [], False
    with dialect.records(text) as records:
        for number, row in zip(numbers, records, strict=False):
            if number in wanted:
                if not "".join(row).strip():
                    empty.append(number)
                elif len(row) < width:
                    short.append(number)
                else:
                    spelt = True
    # Some programs leave out every row's trailing blank cells. Otherwise any cell may be the lost one.
    if short and (spelt or len(short) < 3 or dialect.delimiter == BLANKS):
        raise _uneven(short[0], "fewer")
    return empty


def _uneven(row: object, more: str) -> ValueError:
    return InputError(
        f"row {row} has {more} cells than the table has columns: correct it, "
        f"leave it out with --skip {row}, or give the right --delimiter or --header"
    )
