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
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from torchml.files.atomic import atomic
from torchml.files.grid import has

Frames: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]

BLOCK_CELLS = 2**20
_NUMBER = r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*$"
_AWKWARD = r"""[,;"\t\r\n]|^\s*[=@]|^\s*[-+]($|[^\d.]|.*[^\d.])"""  # whatever may need quotes or an apostrophe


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
                columns = [_cells(column) for _, column in block.items()]
                names = [pa.array([str(name)]) for name in block] if header and index == 0 else []
                text = b"".join(_lines(part, delimiter) for part in (names, columns) if part)
                is_ascii &= text.isascii()
                file.write(text)
        if not is_ascii:  # Excel reads UTF-8 only after a byte-order mark, which trips up some other readers
            with atomic(temporary) as marked, marked.open("wb") as target, temporary.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, target)


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind not in "iuf" and not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(str).where(column.notna())
    return pa.array(column, None if column.dtype.kind in "iuf" else pa.string(), from_pandas=True)


def _lines(columns: list[pa.Array], delimiter: str) -> bytes:
    """Arrow quotes all text or none, so a block has quotes only if one of its cells needs them."""
    texts = {n: cells for n, cells in enumerate(columns) if cells.type == pa.string() and has(cells, _AWKWARD)}
    needs_quotes = any(has(cells, r'[,;"\t\r\n]') for cells in texts.values())
    # Excel with semicolons heeds only the quotes that open a line. After those, a semicolon starts a cell.
    is_split = any(has(cells, ";") for position, cells in texts.items() if position > 0)
    columns = [_inert(cells, is_split) if n in texts else cells for n, cells in enumerate(columns)]
    if len(columns) == 1 and (columns[0].null_count or has(columns[0].cast(pa.string()), "^$")):
        columns, needs_quotes = [columns[0].cast(pa.string()).fill_null("")], True  # or the row would be a blank line
    style = "needed" if needs_quotes else "none"
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style=style)
    lines = pa.BufferOutputStream()
    csv.write_csv(pa.table(columns, [""] * len(columns)), lines, options)
    return lines.getvalue().to_pybytes()


def _inert(cells: pa.Array, is_split: bool) -> pa.Array:
    """What a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    marked = pc.replace_substring_regex(cells, r"^(\s*[-=+@]|[\t\r])", r"'\1")
    if is_split:
        marked = pc.replace_substring_regex(marked, r";([-=+@])", r";'\1")
    return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, marked)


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
