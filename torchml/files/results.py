"""Writing tables of results so that spreadsheets open them as they are meant."""

import codecs
import json
import math
import os
import re
import shutil
from collections.abc import Iterable
from typing import Any

import pandas as pd

from torchml.files.atomic import atomic
from torchml.files.numbers import is_number

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.

    >>> inert("=1+1"), inert("-12.5"), inert("plain")
    ("'=1+1", '-12.5', 'plain')
    """
    if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
        return "'" + cell
    return cell


def _blocks(frames: pd.DataFrame | Iterable[pd.DataFrame]) -> Iterable[pd.DataFrame]:
    for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
        step = max(1, 2**18 // max(1, frame.shape[1]))
        yield from (frame.iloc[start : start + step] for start in range(0, max(1, len(frame)), step))


def write_csv(
    path: str | os.PathLike, frames: pd.DataFrame | Iterable[pd.DataFrame], delimiter: str = ","
) -> None:
    """Write a frame, or consecutive blocks of one, without its index."""
    with atomic(path) as temporary:
        is_ascii = True
        with temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
            for index, block in enumerate(_blocks(frames)):
                block = block.rename(columns=inert)
                for position, dtype in enumerate(block.dtypes):
                    if dtype.kind == "O":
                        block.isetitem(position, block.iloc[:, position].astype(object).map(inert))
                text = block.to_csv(sep=delimiter, index=False, header=index == 0, lineterminator="\n")
                is_ascii &= text.isascii()
                file.write(text)
        if not is_ascii:  # Excel reads UTF-8 only after a byte-order mark, which trips up some other readers
            with atomic(temporary) as marked, marked.open("wb") as target, temporary.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, target)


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
