"""Where a table starts in a file: past any title, at its column names if it has them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

import pandas as pd

from torchml.errors import InputError
from torchml.files.numbers import is_gap, is_number, parse, without_unit
from torchml.files.options import Reading
from torchml.files.times import is_time

HEAD = 200  # the rows from which a file's layout is judged
WIDEST = 100  # and the columns

Rows = dict[int, dict[int, str]]  # the filled cells, by row and column


@dataclass(frozen=True)
class Grid:
    """A file's cells below its header, each column text or typed, indexed by row number."""

    cells: pd.DataFrame
    names: list[str] | None
    delimiter: str | None = None
    decimal: str | None = None  # the mark that the text showed
    title_rows: int = 0
    empty_rows: int = 0

    def without(self, empty: Sequence[int]) -> "Grid":
        cells = self.cells.drop(index=empty, errors="ignore") if empty else self.cells
        between = sum(cells.index[0] < row < cells.index[-1] for row in empty) if len(cells) else 0
        return replace(self, cells=cells, empty_rows=between)


def find_header(head: list[list[str]], reading: Reading) -> tuple[list[str] | None, int]:
    """The column names, if any, and the number of rows above the data."""
    if reading.header is not None:
        if not 0 <= reading.header <= len(head):
            raise InputError(f"--header {reading.header} is not one of the first {len(head)} rows, or 0")
        return (head[reading.header - 1] if reading.header else None), reading.header
    rows = {
        index: {column: cell for column, cell in enumerate(row[:WIDEST]) if cell}
        for index, row in enumerate(head)
        if any(row[:WIDEST]) and index + 1 not in reading.skip
    }
    if not rows:
        return None, 0
    body = list(rows.values())[len(rows) // 2 :][-20:]
    usual = Counter(map(len, body)).most_common(1)[0][0]
    typed = {}  # the columns of numbers or dates, and whether their cells have a unit
    for column in set().union(*body):
        cells = list({row[column] for row in body if not is_gap(row.get(column, ""), reading.missing)})
        if cells and 2 * sum(map(is_value, without_unit(cells))) >= len(cells):
            typed[column] = not any(map(is_value, cells))
    index, named = _above_values(rows, typed, usual, reading) if typed else _above_text(rows, usual)
    return (head[index], index + 1) if named else (None, index)


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def _above_values(rows: Rows, typed: dict[int, bool], usual: int, reading: Reading) -> tuple[int, bool]:
    """The header is the fullest row with words in the columns where the rows below have numbers or dates."""
    first, worded = None, {}
    for index, row in rows.items():
        cells = [without_unit([cell])[0] if typed[column] else cell for column, cell in row.items() if column in typed]
        n_values = sum(map(is_value, cells))
        words = [cell for cell in cells if not (is_value(cell) or is_gap(cell, reading.missing))]
        if cells and not words:
            first = index if first is None else first
            if n_values and len(row) >= min(usual, 3):  # surely data, not "Rows:,500" above the header
                break
        elif words and 2 * len(row) > usual - (0 not in row):
            worded[index] = words, n_values
    if not worded:
        first = min(rows) if first is None else first
        above = list(rows.get(first - 1, {}).values())
        if len(above) > 1 and not above[0].startswith("#") and not any(map(is_value, above)):
            raise InputError(
                f"row {first} has {len(above)} names for {usual} columns: correct it, or give --skip {first}"
            )
        return first, _are_numbered_names(first, rows, typed)

    last_column = max(max(row) for row in list(rows.values())[len(rows) // 2 :])

    def merit(index: int) -> tuple:
        row = rows[index]
        block = sum(above not in rows for above in range(index))  # a blank row ends a title
        is_title = len(row) == 1 and " " in next(iter(row.values()))
        overhang = max(0, max(row) - last_column)
        return min(len(row), last_column + 1), -worded[index][1], block, -overhang, not is_title, -index

    index = max(worded, key=merit)
    words, n_values = worded[index]
    numbers = parse([cell.replace(",", ".") for cell in rows[index].values() if is_number(cell)], ".")
    if n_values < len(words) or (len(numbers) > 1 and all(b - a == 1 for a, b in pairwise(numbers))):
        return index, True
    raise _undecided(index, f"it has numbers or dates, but also {words[0][:40]!r}")


def _are_numbered_names(index: int, rows: Rows, typed: dict[int, bool]) -> bool:
    """Whether a first row of numbers names the columns, as 0, 1, 2 do. Years and wavelengths may."""
    columns = sorted(column for column in typed if is_number(rows[index].get(column, "")))
    first, *others = (
        parse([row.get(column, "").replace(",", ".") for column in columns], ".").tolist()
        for number, row in rows.items()
        if index <= number < index + 20
    )
    written = [rows[index][column] for column in columns]
    if not columns or not others:
        return False
    if written == list(map(str, range(len(columns)))) and len(columns) > 1:
        return any(value % 1 > 0 for row in others for value in row) or len(columns) > 3

    def like_names(row: list[float]) -> bool:
        steps = [b - a for a, b in pairwise(row)]
        years = len(row) > 1 and all(1900 <= value <= 2100 and value % 1 == 0 for value in row)
        even = len(row) > 3 and len(set(steps)) == 1
        return (years or even or len(row) > 9) and (all(s > 0 for s in steps) or all(s < 0 for s in steps))

    if like_names(first) and not any(map(like_names, others)):
        raise _undecided(index, f"it runs {', '.join(written[:3])}")
    return False


def _undecided(index: int, why: str) -> ValueError:
    return InputError(
        f"row {index + 1} may be column names or data ({why}): give --header {index + 1} for names, or --header 0"
    )


def _above_text(rows: Rows, usual: int) -> tuple[int, bool]:
    """In a table of nothing but text, the header is the first full row, unless it resembles those below."""
    full = [index for index, row in rows.items() if len(row) >= usual - (0 not in row and usual > 2)]
    # A title or export details that are as wide as the table end with a blank row.
    after_blank = [index for index in full[1:6] if index - 1 not in rows and full[-1] > index]
    for index in after_blank[:1]:
        above = [cell for number in full if number < index for cell in rows[number].values()]
        if max(map(len, above)) <= 120 and _are_names(index, rows, surely=True):
            return index, True
    return full[0], _are_names(full[0], rows)


def _are_names(index: int, rows: Rows, surely: bool = False) -> bool:
    """Names do not come again in their columns, and are much shorter than the sentences below them."""
    contrast = False
    for column, cell in rows[index].items():
        below = [row[column] for number, row in rows.items() if number > index and column in row]
        shorter = 3 * len(cell) < median(map(len, below or [""]))
        is_phrase = (
            len(cell) > 25 or len(cell.split()) > 2 or (len(cell) > 8 and not cell.isascii() and " " not in cell)
        )
        if cell in below or len(cell) > 120 or (is_phrase and (surely or not shorter)):
            return False
        contrast |= shorter
    return contrast or not surely
