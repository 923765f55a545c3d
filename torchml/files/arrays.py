"""`.npy` files, which stay on disk."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.atomic import atomic
from torchml.limits import require_memory

BYTES_PER_VALUE = 24  # with codes for gaps: the values before and after each, in float64, and room to spare


def read_array(path: Path, missing: Sequence[str] = ()) -> np.ndarray:
    """The (rows, columns) of a file, with NaN for the numbers among `missing`."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers ({error}): save it again") from error
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{path} holds {values.dtype} of shape {values.shape}: save real numbers as (rows, columns)")
    rows = values.reshape(len(values), -1)
    if missing:
        require_memory(BYTES_PER_VALUE * rows.size, f"--missing on {path}", "write the gaps as NaN in the file")
    for code in pd.to_numeric(list(missing), errors="coerce").tolist():
        rows = np.where(rows == code, np.nan, rows)  # a Python number takes an array's precision, but never wraps
    return rows


def write_array(path: str | os.PathLike, blocks: Iterable[np.ndarray], n_rows: int) -> None:
    """Write consecutive blocks as one .npy. A memory map would meet a full disk with a crash."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        for index, block in enumerate(blocks):
            if index == 0:
                about = {"descr": block.dtype.str, "fortran_order": False, "shape": (n_rows, *block.shape[1:])}
                np.lib.format.write_array_header_1_0(file, about)
            file.write(np.ascontiguousarray(block).data)
