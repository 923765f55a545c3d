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

from torchml.files.atomic import atomic

Frames: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]

BLOCK_CELLS = 2**20
_NUMBER = r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*$"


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
                names = pd.DataFrame([list(map(str, block))] if header and index == 0 else [])
                text = _lines(names, delimiter) + _lines(block, delimiter)
                is_ascii &= text.isascii()
                file.write(text)
        if not is_ascii:  # Excel reads UTF-8 only after a byte-order mark, which trips up some other readers
            with atomic(temporary) as marked, marked.open("wb") as target, temporary.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, target)


def _lines(block: pd.DataFrame, delimiter: str) -> bytes:
    cells = pl.DataFrame([_cells(column).alias(str(n)) for n, (_, column) in enumerate(block.items())])
    # What a spreadsheet would run as a formula gets the apostrophe that marks it as text. Excel with semicolons
    # heeds only the quotes that open a line, so once a later cell has a semicolon, each one may start a formula.
    text = pl.col(pl.String)
    inert = pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(r"^\s*[-=+@]|^[\t\r]", "'$0"))
    cells = cells.with_columns(inert)
    if any(column.dtype == pl.String and column.str.contains(";").any() for column in cells[:, 1:]):
        cells = cells.with_columns(text.str.replace_all(";([-=+@])", ";'$1"))
    quoted = text.str.replace_all('"', '""', literal=True).str.replace(r"(?s).+", '"$0"')
    cells = cells.with_columns(pl.when(text.str.contains(r'[,;"\t\r\n]')).then(quoted).otherwise(text))
    blank = '""' if cells.width == 1 else ""  # or the row would be a blank line
    lines = cells.write_csv(include_header=False, separator=delimiter, quote_style="never", null_value=blank)
    return lines.encode()


def _cells(column: pd.Series) -> pl.Series:
    if column.dtype.kind in "iuf":
        return pl.Series(column)
    texts = column.astype(str)
    return pl.Series(texts.where(column.notna() & (texts != ""))).cast(pl.String)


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
