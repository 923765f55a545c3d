"""Writing tables of results so that spreadsheets open them as they are meant."""

import codecs
import json
import math
import os
import re
import shutil
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from torchml.files.atomic import atomic
from torchml.files.numbers import is_number

Frames: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.

    >>> inert("=1+1"), inert("-12.5"), inert("plain")
    ("'=1+1", '-12.5', 'plain')
    """
    if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
        return "'" + cell
    return cell


def _blocks(frames: Frames) -> Iterable[pd.DataFrame]:
    for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
        step = max(1, 2**18 // max(1, frame.shape[1]))
        yield from (frame.iloc[start : start + step] for start in range(0, max(1, len(frame)), step))


def write_table(path: Path, frames: Frames, header: bool = True) -> None:
    """Write in the format that the extension names. Other text than .csv has tabs between its cells."""
    if path.suffix == ".xlsx":
        _write_workbook(path, frames, header)
    elif path.suffix in (".parquet", ".pq"):
        with atomic(path) as temporary:
            pd.concat(_blocks(frames)).to_parquet(temporary, index=False)
    elif path.suffix in (".jsonl", ".ndjson"):
        with atomic(path) as temporary, temporary.open("w") as file:
            for block in _blocks(frames):
                file.writelines(json.dumps(_for_json(row), default=str) + "\n" for row in block.to_dict("records"))
    else:
        write_csv(path, frames, "," if path.suffix == ".csv" else "\t", header)


def write_csv(path: str | os.PathLike, frames: Frames, delimiter: str = ",", header: bool = True) -> None:
    """Write a frame, or consecutive blocks of one, without its index."""
    with atomic(path) as temporary:
        is_ascii = True
        with temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
            for index, block in enumerate(_blocks(frames)):
                names = [_cells(block.columns.to_series(), delimiter)] if header and index == 0 else []
                rows = chain(names, zip(*(_cells(column, delimiter) for _, column in block.items()), strict=True))
                text = "".join([(delimiter.join(row) or '""') + "\n" for row in rows])
                is_ascii &= text.isascii()
                file.write(text)
        if not is_ascii:  # Excel reads UTF-8 only after a byte-order mark, which trips up some other readers
            with atomic(temporary) as marked, marked.open("wb") as target, temporary.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, target)


def _cells(column: pd.Series, delimiter: str) -> list[str]:
    """Numbers in their shortest exact form, by way of JSON: `to_csv` would take longer than most fits."""
    import orjson

    values = np.ascontiguousarray(column)
    if len(values) and column.dtype in (np.int64, np.float32, np.float64) and not np.isinf(values).any():
        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().replace("null", "").split(",")
    texts = column.astype(str).where(column.notna(), "").tolist()
    needs_quotes = re.compile(f'[{delimiter}"\r\n]').search
    return ['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in map(inert, texts)]


def _write_workbook(path: Path, frames: Frames, header: bool) -> None:
    from openpyxl import Workbook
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
    with atomic(path) as temporary:
        book.save(temporary)


def write_array(path: str | os.PathLike, blocks: Iterable[np.ndarray], n_rows: int) -> None:
    """Write consecutive blocks as one .npy. A memory map would meet a full disk with a crash."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        for index, block in enumerate(blocks):
            if index == 0:
                about = {
                    "descr": block.dtype.str,
                    "fortran_order": False,
                    "shape": (n_rows, *block.shape[1:]),
                }
                np.lib.format.write_array_header_1_0(file, about)
            file.write(np.ascontiguousarray(block).data)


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
