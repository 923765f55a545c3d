"""Where a table starts in a file: past any title, at its column names if it has them."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from torchml.files.numbers import is_gap, is_number, parse, without_unit
from torchml.files.options import Reading
from torchml.files.times import is_time

HEAD = 200  # the rows from which a file's layout is judged


@dataclass
class Grid:
    """A file's cells below its header, each column text or typed, indexed by row number."""

    cells: pd.DataFrame
    names: list[str] | None
    delimiter: str | None = None
    decimal: str | None = None  # of the columns that are already numbers, if they were text with a mark
    title_rows: int = 0


def find_header(head: list[list[str]], reading: Reading) -> tuple[list[str] | None, int]:
    """The column names, if any, and the number of rows above the data."""
    if reading.header is not None:
        if not 0 <= reading.header <= len(head):
            raise ValueError(f"--header {reading.header} is not one of the first {len(head)} rows, or 0")
        return (head[reading.header - 1] if reading.header else None), reading.header
    rows = {
        index: {column: cell for column, cell in enumerate(row) if cell}
        for index, row in enumerate(head)
        if any(row) and index + 1 not in reading.skip
    }
    if not rows:
        return None, 0
    body = list(rows.values())[len(rows) // 2 :][-20:]
    typed = {column for column in set().union(*body) if _holds_values(body, column, reading)}
    usual = Counter(map(len, body)).most_common(1)[0][0]
    index, named = _above_values(rows, typed, usual, reading) if typed else _above_text(rows, usual)
    return (head[index], index + 1) if named else (None, index)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def _holds_values(body: list[dict[int, str]], column: int, reading: Reading) -> bool:
    cells = [row[column] for row in body if not is_gap(row.get(column, ""), reading.missing)]
    return bool(cells) and 2 * sum(map(_is_value, without_unit(cells))) >= len(cells)


def _above_values(rows: dict[int, dict[int, str]], typed: set[int], usual: int, reading: Reading) -> tuple[int, bool]:
    """The header is the fullest row with words in the columns where the rows below have numbers or dates."""
    widest = max(max(row) for row in list(rows.values())[len(rows) // 2 :])
    worded, first = [], None
    for index, row in rows.items():
        cells = [cell for column, cell in row.items() if column in typed]
        cells = [cell for cell in cells if not is_gap(cell, reading.missing)]
        values = sum(_is_value(without_unit([cell])[0]) for cell in cells)
        if values == len(cells) > 0 and len(row) >= min(usual, 3):
            first = index
            break
        if len(cells) > values and 2 * len(row) > usual - (0 not in row):
            worded.append((index, values))
    if first is None:
        first = next(iter(rows))
    if not worded:
        first = next(index for index, row in rows.items() if index == first or 2 * len(row) > max(usual, 4))
        return first, _are_numbered_names(first, rows, typed)

    def merit(index: int) -> tuple:
        row = rows[index]
        block = sum(above not in rows for above in range(index))  # a blank row ends a title
        is_title = len(row) == 1 and " " in next(iter(row.values()))
        fits = max(row) <= widest or max(row) < len(row)
        return fits, min(len(row), widest + 1), max(row) <= widest, block, not is_title, -index

    index = max((index for index, _ in worded), key=merit)
    if (values := dict(worded)[index]) and 2 * values >= len(typed):
        return index, _are_numbered_names(index, rows, typed)
    return index, True


def _are_numbered_names(index: int, rows: dict[int, dict[int, str]], typed: set[int]) -> bool:
    """Whether a first row of numbers names the columns, as 0, 1, 2 do. Years and wavelengths may."""
    columns = sorted(column for column in typed if is_number(rows[index].get(column, "")))
    first, *others = (
        parse([row.get(column, "").replace(",", ".") for column in columns], ".").tolist()
        for number, row in rows.items()
        if index <= number < index + 20
    )
    if len(columns) < 2 or not others:
        return False
    written = [rows[index][column] for column in columns]
    if written == [str(n) for n in range(len(columns))] and any(v % 1 for row in others for v in row):
        return True

    def like_names(row: list[float]) -> bool:
        steps = [b - a for a, b in pairwise(row)]
        years = all(1900 <= value <= 2100 and value % 1 == 0 for value in row)
        even = len(row) > 3 and len(set(steps)) == 1
        return (years or even or len(row) > 9) and (all(s > 0 for s in steps) or all(s < 0 for s in steps))

    if like_names(first) and not any(map(like_names, others)):
        raise ValueError(
            f"row {index + 1} ({', '.join(written[:3])}, ...) may be column names or data: "
            f"give --header {index + 1} for names, or --header 0"
        )
    return False


def _above_text(rows: dict[int, dict[int, str]], usual: int) -> tuple[int, bool]:
    """In a table of nothing but text, names are short and do not come again in their columns."""
    full = [index for index, row in rows.items() if len(row) >= usual - (0 not in row)]
    index = full[0]
    # A title or export details, as wide as the table, end with a blank row.
    after_blank = [later for later in full[1:6] if later - 1 not in rows]
    if after_blank and len(rows) > 3 and _are_names(after_blank[0], rows):
        index = after_blank[0]
    return index, _are_names(index, rows)


def _are_names(index: int, rows: dict[int, dict[int, str]]) -> bool:
    below = [row for number, row in rows.items() if number > index]
    for column, cell in rows[index].items():
        others = [row[column] for row in below if column in row]
        words = sorted(len(other.split()) for other in others)
        typical = words[len(words) // 2] if words else 0
        if cell in others or len(cell) > 60 or len(cell.split()) > max(2, typical // 3) or cell[-1] in ".。":
            return False
    return True
