"""Rows of numbers from a table, or from a .npy file that stays on disk."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading
from torchml.files.table import Table, read_table
from torchml.limits import require_memory


@dataclass
class Rows:
    path: Path
    values: np.ndarray
    names: list[str]
    table: Table | None = None

    def describe(self) -> str:
        if self.table is not None:
            return self.table.describe(self.names)
        return f"Read {len(self.values):,} rows from {self.path}\n  used: {len(self.names):,} columns"

    def beside(self, blocks: Iterable[Mapping[str, Any]]) -> Iterator[pd.DataFrame]:
        """Consecutive blocks of results, each after its rows of the table, or after row numbers for a .npy."""
        start = 0
        for block in blocks:
            results = {name: np.asarray(values) for name, values in block.items()}
            stop = start + len(next(iter(results.values())))
            if self.table is None:
                yield pd.DataFrame({"row": np.arange(start, stop), **results})
            else:
                yield self.table.beside(results, slice(start, stop))
            start = stop


def read_rows(
    path: str | os.PathLike,
    reading: Reading = DEFAULT,
    columns: Sequence[str] | None = None,
    gaps: bool = False,
) -> Rows:
    """Read the columns to learn from, or the `columns` that a model was trained on."""
    path = Path(path)
    if path.suffix.lower() != ".npy":
        table = read_table(path, reading)
        names = table.numeric if columns is None else table.match(columns)
        return Rows(path, table.numbers(names, gaps), names, table)
    values = _read_array(path)
    names = [f"column_{position}" for position in range(values.shape[1])]
    if reading.use or reading.ignore:
        raise InputError(f"{path}: --use and --ignore are for tables: save the array with only those columns")
    if columns is not None and len(columns) != len(names):
        raise InputError(f"{path} has {len(names)} columns, and the model was trained on {len(columns)}")
    if reading.missing:
        require_memory(3 * 8 * values.size, f"--missing on {path}", "write the gaps as NaN in the file")
        values = np.where(np.isin(values, np.array(reading.missing, float).astype(values.dtype)), np.nan, values)
    return Rows(path, values, list(columns or names))


def _read_array(path: Path) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers ({error}): save it again") from error
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{path} holds {values.dtype} of shape {values.shape}: save real numbers as (rows, columns)")
    return values.reshape(len(values), -1)
