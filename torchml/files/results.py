"""Writing tables of results so that spreadsheets open them as they are meant."""

import codecs
import json
import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd
import polars as pl
import pyarrow as pa

from torchml.files.atomic import atomic

Frames: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]

BLOCK_CELLS = 2**20
_NUMBER = r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*$"
_HARMLESS = r'^(-?[0-9.]+|[^-=+@\s,;"][^,;"\t\r\n]*)$'  # text that needs neither quotes nor an apostrophe


def _blocks(frames: Frames) -> Iterable[pd.DataFrame]:
    for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
        step = max(1, BLOCK_CELLS // max(1, frame.shape[1]))
        yield from (frame.iloc[start : start + step] for start in range(0, max(1, len(frame)), step))


def write_table(path: Path, frames: Frames, header: bool = True) -> None:
    """Write in the format that the extension names. Other text than .csv has tabs between its cells."""
    if path.suffix not in (".xlsx", ".parquet", ".pq", ".jsonl", ".ndjson"):
        return write_csv(path, frames, "," if path.suffix == ".csv" else "\t", header)
    with atomic(path) as temporary, temporary.open("wb") as file:
        if path.suffix == ".xlsx":
            _write_workbook(file, frames, header)
        elif path.suffix in (".parquet", ".pq"):
            pd.concat(_blocks(frames)).to_parquet(file, index=False)
        else:
            rows = (row for block in _blocks(frames) for row in block.to_dict("records"))
            file.writelines(f"{json.dumps(_for_json(row), default=str)}\n".encode() for row in rows)


def write_csv(path: str | os.PathLike, frames: Frames, delimiter: str = ",", header: bool = True) -> None:
    """Write a frame, or consecutive blocks of one, without its index."""
    with atomic(path) as temporary:
        is_ascii = True
        with temporary.open("wb") as file:
            for index, block in enumerate(_blocks(frames)):
                text = _lines([_cells(column) for _, column in block.items()], delimiter)
                if header and index == 0:
                    text = _lines([pl.Series([str(name)]) for name in block], delimiter) + text
                is_ascii &= text.isascii()
                file.write(text)
        if not is_ascii:  # Excel reads UTF-8 only after a byte-order mark, which trips up some other readers
            with atomic(temporary) as marked, marked.open("wb") as target, temporary.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, target)


def _lines(columns: list[pl.Series], delimiter: str) -> bytes:
    cells = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    is_harmless = cells.select(pl.col(pl.String).str.contains(_HARMLESS).all())
    if awkward := [column.name for column in is_harmless if not column.item()]:
        cells = _quoted(_without_formulas(cells, awkward), awkward)
    blank = '""' if cells.width == 1 else ""  # or the row would be a blank line
    lines = cells.write_csv(include_header=False, separator=delimiter, quote_style="never", null_value=blank)
    return lines.encode()


def _without_formulas(cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """What a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    text = pl.col(names)
    marked = text.str.replace(r"^\s*[-=+@]|^[\t\r]", "'$0")
    cells = cells.with_columns(pl.when(text.str.contains(_NUMBER)).then(text).otherwise(marked))
    # Excel with semicolons heeds only the quotes that open a line, so once a later cell has a semicolon, each
    # semicolon may start a formula.
    first = cells.columns[0]
    if any(cells[name].str.contains(";").any() for name in names if name != first):
        cells = cells.with_columns(text.str.replace_all(";([-=+@])", ";'$1"))
    return cells


def _quoted(cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """With quotes where they are needed, and null for an empty text."""
    text = pl.col(names)
    quoted = text.str.replace_all('"', '""', literal=True).str.replace(r"(?s).+", '"$0"')
    needs_quotes = text.str.contains(r'[,;"\t\r\n]')
    return cells.with_columns(pl.when(needs_quotes).then(quoted).when(text != "").then(text))


def _cells(column: pd.Series) -> pl.Series:
    if column.dtype.kind in "iuf":
        return pl.Series(column)
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(str).where(column.notna())
    return pl.Series(pa.array(column, pa.large_string()))


def _write_workbook(file: IO[bytes], frames: Frames, header: bool) -> None:
    from openpyxl import Workbook  # slow to import, and most tables are no workbooks
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", value))
        text.data_type = "s"  # or "=1+1" becomes a formula
        return text

    for index, block in enumerate(_blocks(frames)):
        if header and index == 0:
            sheet.append(list(map(cell, block.columns)))
        for row in block.itertuples(index=False, name=None):
            sheet.append(list(map(cell, row)))
    book.save(file)


def write_json(path: str | os.PathLike, content: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(_for_json(content), indent=2, default=str) + "\n")


def _for_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
