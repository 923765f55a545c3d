"""Rows of numbers from a table, or from a .npy file that stays on disk."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.arrays import read_array
from torchml.files.options import DEFAULT, Reading
from torchml.files.table import Table, read_table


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
    keep_empty: bool = False,
) -> Rows:
    """Read the columns to learn from, or the `columns` that a model was trained on."""
    path = Path(path)
    if path.suffix.lower() != ".npy":
        table = read_table(path, reading, keep_empty)
        names = table.numeric if columns is None else table.match(columns)
        return Rows(path, table.numbers(names, gaps), names, table)
    values = read_array(path, reading.codes)
    names = [f"column_{position}" for position in range(values.shape[1])]
    if reading.use or reading.ignore:
        raise InputError(f"{path}: --use and --ignore are for tables: save the array with only those columns")
    if columns is not None and len(columns) != len(names):
        raise InputError(f"{path} has {len(names)} columns, and the model was trained on {len(columns)}")
    return Rows(path, values, list(columns or names))
