"""Formats whose cells have types of their own: xlsx, Parquet and JSON Lines."""

import json
import re
import warnings
import zipfile
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from torchml.errors import InputError
from torchml.files.grid import Grid, as_text, series, trimmed
from torchml.files.header import HEAD, count_titles, find_header
from torchml.files.options import Reading
from torchml.files.text import require_table, require_unpacked

CELL_LIMIT = 50_000_000  # of a sheet, empty cells included
SHEET_ROWS = 2**20  # as in Excel


def read_workbook(path: Path, reading: Reading) -> Grid:
    try:
        with zipfile.ZipFile(path) as archive:
            require_unpacked(sum(entry.file_size for entry in archive.infolist()), path)
        rows, formulas = _read_sheet(path, reading, computed=False)
        if formulas:
            rows, valueless = _read_sheet(path, reading, computed=True)
            if lost := [cell for cell in formulas & valueless if cell[0] not in reading.skip]:
                problem = f"the formula in {min(lost)[1]} has no stored value"
                raise InputError(f"{problem}: open the workbook in a spreadsheet program and save it")
    except (zipfile.BadZipFile, KeyError, SyntaxError, EOFError, TypeError) as error:
        raise InputError(f"it is not a whole xlsx workbook ({error}): save it again, with no password") from error
    head = [list(map(as_text, row)) for row in rows[:HEAD]]
    names, start = find_header(head, reading)
    width = max(map(len, rows[max(start - 1, 0) :]), default=0)
    body = {number: row for number, row in enumerate(rows, 1) if number > start and (row or width > 1)}
    return replace(Grid.of(body, width, names), title_rows=count_titles(head[:start], names))


def _read_sheet(path: Path, reading: Reading, computed: bool) -> tuple[list[list], set[tuple[int, str]]]:
    """The rows less their last blanks, and the cells that hold a formula or, once `computed`, nothing at all."""
    import openpyxl  # slow to import, and most tables are no workbooks

    rows: list[list] = []
    marked, width, end = set(), 0, 0
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=computed, keep_links=False)
        for cells in _choose_sheet(book.worksheets, reading).rows:
            for cell in cells:
                if cell.data_type == "f" or (computed and (cell.value, cell.data_type) == (None, "n")):
                    marked.add((len(rows) + 1, getattr(cell, "coordinate", "")))
            rows.append([cell.value for cell in cells])
            while rows[-1] and not as_text(rows[-1][-1]):
                rows[-1].pop()
            if rows[-1]:
                width, end = max(width, len(rows[-1])), len(rows)
            if width * end > CELL_LIMIT or len(rows) > SHEET_ROWS:
                raise InputError(f"the sheet spans over {CELL_LIMIT:,} cells or {SHEET_ROWS:,} rows: save it as CSV")
    return rows[:end], marked


def _choose_sheet(sheets: list, reading: Reading) -> Any:
    def named(wanted: str) -> list:
        found = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
        return found or (sheets[int(wanted) :][:1] if wanted.isdecimal() else [])

    def has_data(sheet: Any) -> bool:
        return any(value is not None for row in islice(sheet.values, SHEET_ROWS) for value in row)

    for sheet in sheets:
        sheet.reset_dimensions()  # the size that a sheet states is often wrong
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and has_data(sheet)]
    found = named(reading.sheet) if reading.sheet else named(reading.earlier.sheet or "") or filled or sheets[:1]
    if len(found) != 1:
        problem = "several sheets hold data" if found else f"there is no sheet {reading.sheet!r}"
        raise InputError(f"{problem}: choose one of {', '.join(repr(s.title) for s in found or sheets)} with --sheet")
    return found[0]


def read_json_lines(text: str) -> Grid:
    """One object a line, or one array of objects. Nested keys are joined by dots."""
    is_array = re.match(r"\s*\[\s*\{", text)
    records: list[Any] = []
    for number, line in enumerate([text] if is_array else text.split("\n")):
        try:
            value = json.loads(line) if line.strip() else {}
            records += map(_flatten, value if is_array else [value])
        except (ValueError, RecursionError) as error:
            number += getattr(error, "lineno", 1)
            raise InputError(f"line {number} is not JSON: write one object on each line") from error
    names = list(dict.fromkeys(key for record in records for key in record))
    require_table(len(records), len(names))
    rows = {number: list(map(record.get, names)) for number, record in enumerate(records, 1) if record}
    return Grid.of(rows, len(names), names)


def _flatten(record: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(record, dict):
        values = record if isinstance(record, list) else [record]
        return {f"column_{position}": value for position, value in enumerate(values)}
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat.update(_flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def read_parquet(path: Path) -> Grid:
    pd.DataFrame().to_parquet()  # so that pandas teaches Arrow its periods, which would pass for counts
    try:
        with path.open("rb") as source, pyarrow.parquet.ParquetFile(source) as file:
            about = file.metadata
            require_table(about.num_rows, about.num_columns)
            require_unpacked(sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)), path)
            table = file.read()
    except pa.ArrowException as error:
        raise InputError(f"it is not a whole Parquet file ({error}): write it again") from error
    # pandas stores its index last, and under a name of its own if it had none.
    index = [name for name in (table.schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
    order = sorted(range(table.num_columns), key=lambda position: table.field(position).name not in index)
    names = [re.sub(r"^__index_level_\d+__$", "index", table.field(position).name) for position in order]
    cells = pl.DataFrame({str(position): _from_arrow(table[position]) for position in order})
    return Grid(trimmed(cells), np.arange(1, len(table) + 1), names)


def _from_arrow(column: pa.ChunkedArray) -> pl.Series:
    """Types that Polars lacks, or that hold other values, become text."""
    has_offset = pa.types.is_timestamp(column.type) and (column.type.tz or "").startswith(("+", "-"))
    if has_offset or isinstance(column.type, pa.ExtensionType):
        return series([None if pd.isna(value) else str(value) for value in column.to_pandas()])
    is_text = column.type in (pa.string(), pa.large_string())
    if is_text or pa.types.is_primitive(column.type) or pa.types.is_decimal128(column.type):
        return pl.Series(column)
    return series([as_text(value) for value in column.to_pylist()])
