"""Where a table starts in a file: past any title, at its column names if it has them."""

from collections.abc import Callable
from statistics import median, mode

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.numbers import is_amount, is_gap, is_number
from torchml.files.options import Reading
from torchml.files.times import is_time

HEAD = 200  # the rows from which a file's layout is judged
WIDEST = 100  # and the columns
LONGEST_NAME = 120
YEARS, RECENT_YEARS = np.arange(1750, 2101), np.arange(1990, 2041)

Row = dict[int, str]  # its filled cells, by column
Tests = dict[int, Callable[[str], bool]]  # for each column of numbers or dates, what its cells pass


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def find_header(head: list[list[str]], reading: Reading) -> tuple[list[str] | None, int]:
    """The column names, if any, and the number of rows above the data."""
    if reading.header is not None:
        if not 0 <= reading.header <= len(head):
            raise InputError(f"--header {reading.header} is not one of the first {len(head)} rows, or 0")
        return (head[reading.header - 1] if reading.header else None), reading.header
    filled = ({column: cell for column, cell in enumerate(row[:WIDEST]) if cell} for row in head)
    rows = {number: row for number, row in enumerate(filled, 1) if row and number not in reading.skip}
    if not rows:
        return None, 0
    body = list(rows.values())[len(rows) // 2 :][-20:]
    tests: Tests = {}
    for column in set().union(*body):
        cells = {row[column] for row in body if not is_gap(row.get(column, ""), reading.missing)}
        passed = (test for test in (is_number, is_time, is_amount) if 2 * sum(map(test, cells)) >= len(cells))
        if cells and (test := next(passed, None)):
            tests[column] = test
    number, is_header = _above_values(rows, body, tests, reading) if tests else _above_text(rows, mode(map(len, body)))
    if reading.earlier.header is not None and not (is_header and tests):
        return find_header(head, Reading(header=reading.earlier.header))
    if is_header is None:
        first_cells = ", ".join(map(repr, list(rows[number].values())[:4]))
        problem = f"row {number}, which starts {first_cells[:80]}, may be column names or data"
        raise InputError(f"{problem}: give --header {number} for names, or --header 0")
    return (head[number - 1], number) if is_header else (None, number - 1)


def _above_values(rows: dict[int, Row], body: list[Row], tests: Tests, reading: Reading) -> tuple[int, bool | None]:
    """The header is the fullest row with words where the rows below have numbers or dates. `None` is doubt."""
    usual, last_column = mode(map(len, body)), max(map(max, body))
    first = None
    surplus: dict[int, int] = {}  # of words over values, in each row that may be the header
    for number, row in rows.items():
        cells = {column: cell for column, cell in row.items() if column in tests}
        values = [cell for column, cell in cells.items() if tests[column](cell) or is_number(cell)]
        words = [cell for cell in cells.values() if cell not in values and not is_gap(cell, reading.missing)]
        if words and 2 * len(row) > _names_due(row, usual):
            surplus[number] = len(words) - len(values)
        elif cells and not words:
            first = first or number
            if values and len(row) >= min(usual, 3):  # surely data, not "Rows:,500" above the header
                break
    if not surplus:
        first = first or min(rows)
        are_names = _are_numbered_names(first, rows, tests)
        above = [] if first - 1 in reading.earlier.skip else list(rows.get(first - 1, {}).values())
        if not are_names and len(above) > 1 and above[0][0] not in "#%" and not any(map(is_value, above)):
            problem = f"row {first - 1} has {len(above)} names for {usual} columns"
            raise InputError(f"{problem}: correct it, or give --skip {first - 1}")
        return first, are_names

    def merit(number: int) -> tuple:
        row = rows[number]
        fullness = min(len(row), last_column + 1)
        n_values = sum(map(is_value, row.values()))
        block = sum(above not in rows for above in range(number))  # a blank row ends a title
        overhang = max(0, max(row) - last_column)
        is_title = len(row) == 1 and " " in row[min(row)]
        return fullness, -n_values, block, -overhang, not is_title, -number

    number = max(surplus, key=merit)
    numbers = _numbers(rows[number], [column for column, cell in rows[number].items() if is_number(cell)])
    counts = len(numbers) > 1 and (np.diff(numbers) == 1).all()
    is_header = surplus[number] > 0 or counts or _are_years(numbers)
    return number, True if is_header else None


def _names_due(row: Row, n_columns: int) -> int:
    """The first column may go without a name, as an index does."""
    return n_columns if 0 in row else n_columns - 1


def count_titles(above: list[list[str]], names: list[str] | None) -> int:
    """How many of the rows `above` the data are neither empty nor the header, which is the last of them."""
    titles = above[:-1] if names else above
    return sum(any(row) for row in titles)


def _numbers(row: Row, columns: list[int]) -> np.ndarray:
    cells = [row.get(column, "").replace(",", ".") for column in columns]
    return pd.to_numeric(cells, errors="coerce").astype(float)


def _is_monotonic(values: np.ndarray) -> bool:
    return len(values) > 1 and bool((np.diff(values) > 0).all() or (np.diff(values) < 0).all())


def _are_years(values: np.ndarray) -> bool:
    return _is_monotonic(values) and bool(np.isin(values, YEARS).all())


def _are_numbered_names(first: int, rows: dict[int, Row], tests: Tests) -> bool | None:
    """Whether a first row of numbers names the columns, as 0, 1, 2 and years do. Wavelengths may."""
    columns = sorted(column for column in tests if is_number(rows[first].get(column, "")))
    names, *others = (_numbers(row, columns) for number, row in rows.items() if first <= number < first + 20)
    if len(columns) == 1 and len(rows[first]) > 1 and others:  # as in "Country,2020"
        return None if names[0] in RECENT_YEARS and not np.isin(others, YEARS).any() else False
    if len(columns) < 2 or not others:
        return False
    if [rows[first][column] for column in columns] == list(map(str, range(len(columns)))):
        return len(columns) > 3 or any((row % 1 > 0).any() for row in others)
    if _are_years(names) and not any(map(_are_years, others)):
        return True

    def is_axis(row: np.ndarray) -> bool:
        is_even = len(row) > 3 and np.allclose(np.diff(row, 2), 0)
        return _is_monotonic(row) and (is_even or len(row) > 9)

    return None if is_axis(names) and not any(map(is_axis, others)) else False


def _above_text(rows: dict[int, Row], usual: int) -> tuple[int, bool]:
    """In a table of nothing but text, the header is the first full row, unless it resembles those below."""
    full = [number for number, row in rows.items() if len(row) >= (_names_due(row, usual) if usual > 2 else usual)]
    # A title or export details that are as wide as the table end with a blank row.
    after_blank = next((number for number in full[1:-1][:5] if number - 1 not in rows), None)
    if after_blank and _are_names(after_blank, rows, surely=True):
        above = [cell for number in full if number < after_blank for cell in rows[number].values()]
        if max(map(len, above)) <= LONGEST_NAME:
            return after_blank, True
    return full[0], _are_names(full[0], rows)


def _are_names(first: int, rows: dict[int, Row], surely: bool = False) -> bool:
    """Names do not come again in their columns, and are much shorter than the sentences below them."""
    contrast, others = False, [row for number, row in rows.items() if number > first]
    columns = {column: [row[column] for row in others if column in row] for column in rows[first]}
    if any(cell in columns[column] for column, cell in rows[first].items()):
        return False
    if sum(4 * len(set(below)) < len(below) for below in columns.values()) > 1:  # new in several lists of categories
        return True
    for column, cell in rows[first].items():
        is_shorter = 3 * len(cell) < median(map(len, columns[column] or [""]))
        is_unspaced_script = len(cell) > 8 and not cell.isascii() and " " not in cell
        is_phrase = len(cell) > 25 or len(cell.split()) > 2 or is_unspaced_script
        if len(cell) > LONGEST_NAME or (is_phrase and (surely or not is_shorter)):
            return False
        contrast |= is_shorter
    return contrast or not surely
