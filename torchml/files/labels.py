"""A table's column of labels, as classes or as amounts."""

import pandas as pd

from torchml.files.table import Table
from torchml.tables.categories import is_amount


def read_labels(table: Table, column: str, target: str = "auto") -> pd.Series:
    """Floats for a `target` that is a "number", and otherwise the classes as they are written. Gaps are NaN."""
    name = table.column(column)
    if target == "number" or (target == "auto" and table.is_numeric(name)):
        numbers = table.numbers([name], gaps=True)[:, 0]
        if target == "number" or is_amount(numbers):
            return pd.Series(numbers, name=name)
    return table.typed([name], categories=[name])[name]
