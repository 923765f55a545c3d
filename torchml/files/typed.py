"""Formats whose cells have types of their own: xlsx, Parquet and JSON Lines."""

import json
import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from torchml.errors import InputError
from torchml.files.layout import HEAD, Grid, find_header
from torchml.files.options import Reading
from torchml.files.text import require_table, require_unpacked

CELL_LIMIT = 50_000_000  # of a sheet, empty cells included
SHEET_ROWS = 2**20  # as in Excel


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value is pd.NaT or value is pd.NA else str(value).removesuffix(" 00:00:00")


def _grid(rows: Sequence[Sequence], first: int, names: list[str] | None, reading: Reading) -> Grid:
    """Empty rows have no cells."""
    numbers = range(first, first + len(rows))
    columns = dict(enumerate(zip_longest(*rows)))
    cells = pd.DataFrame(columns, dtype=object, index=numbers).drop(index=list(reading.skip), errors="ignore")
    for column, values in cells.items():
        if pd.api.types.infer_dtype(values) == "datetime":
            cells[column] = pd.to_datetime(values)
    return Grid(cells, names).without([number for number, row in zip(numbers, rows, strict=True) if not row])


def read_workbook(path: Path, reading: Reading) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_unpacked(sum(entry.file_size for entry in archive.infolist()), path)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            rows = _rows(_choose_sheet(book.worksheets, reading.sheet))
    except (zipfile.BadZipFile, KeyError, SyntaxError, EOFError, TypeError) as error:
        raise InputError(f"it is not a whole xlsx workbook ({error}): save it again, with no password") from error
    names, start = find_header([list(map(as_text, row)) for row in rows[:HEAD]], reading)
    title_rows = sum(map(bool, rows[: start - bool(names)]))
    return replace(_grid(rows[start:], start + 1, names, reading), title_rows=title_rows)


def _choose_sheet(sheets: list, wanted: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # the size that a sheet states is often wrong
    if wanted is None:
        found = [s for s in sheets if s.sheet_state == "visible" and _has_data(s)] or sheets[:1]
    else:
        found = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
        found = found or (sheets[int(wanted) :][:1] if wanted.isdecimal() else [])
    if len(found) != 1:
        problem = "several sheets hold data" if found else f"there is no sheet {wanted!r}"
        titles = ", ".join(repr(sheet.title) for sheet in found or sheets)
        raise InputError(f"{problem}: choose one of {titles} with --sheet")
    return found[0]


def _has_data(sheet: Any) -> bool:
    return any(value is not None for row in islice(sheet.values, SHEET_ROWS) for value in row)


def _rows(sheet: Any) -> list[tuple]:
    rows, width, end = [], 0, 0
    for row in sheet.values:
        filled = len(row)
        while filled and not as_text(row[filled - 1]):
            filled -= 1
        rows.append(row[:filled])
        if filled:
            width, end = max(width, filled), len(rows)
        if width * end > CELL_LIMIT or len(rows) > SHEET_ROWS:
            raise InputError(f"the sheet spans more than {CELL_LIMIT:,} cells or {SHEET_ROWS:,} rows: save it as CSV")
    return rows[:end]


def read_json_lines(text: str, reading: Reading) -> Grid:
    """One object a line, or one array of objects. Nested keys are joined by dots."""
    is_array = re.match(r"\s*\[\s*\{", text)
    records: list[Any] = []
    for number, line in enumerate([text] if is_array else text.split("\n")):
        try:
            value = json.loads(line) if line.strip() else {}
        except (json.JSONDecodeError, RecursionError) as error:
            number += getattr(error, "lineno", 1)
            raise InputError(f"line {number} is not JSON: write one object on each line") from error
        records += value if is_array else [value]
    records = [_flatten(record) for record in records]
    names = list(dict.fromkeys(key for record in records for key in record))
    require_table(len(records), len(names))
    return _grid([[record.get(name) for name in names if record] for record in records], 1, names, reading)


def _flatten(record: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(record, dict):
        values = record if isinstance(record, list) else [record]
        return {f"column_{position}": value for position, value in enumerate(values)}
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat.update(_flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def read_parquet(path: Path, reading: Reading) -> Grid:
    try:
        import pyarrow.parquet
    except ModuleNotFoundError as error:
        raise InputError("reading Parquet needs pyarrow: pip install pyarrow") from error
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            about = file.metadata
            require_table(about.num_rows, about.num_columns)
            require_unpacked(sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)), path)
            frame = file.read().to_pandas()
    except pyarrow.ArrowException as error:
        raise InputError(f"it is not a whole Parquet file ({error}): write it again") from error
    frame = frame.reset_index(drop=frame.index.names == [None] and frame.index.dtype.kind == "i")
    names = [str(name) for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    return Grid(frame.drop(index=list(reading.skip), errors="ignore"), names)
