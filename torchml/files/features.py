"""A table's columns as the features and the labels of a map or a selection."""

from collections.abc import Sequence

import pandas as pd

from torchml.errors import InputError
from torchml.files.columns import Column
from torchml.files.table import Table
from torchml.tables.categories import FEW_VALUES, is_amount

ROWS_A_LEVEL = 5  # on average, at least: measurements seldom repeat so often


def read_features(table: Table, label: str | None = None, categorical: Sequence[str] = ()) -> pd.DataFrame:
    """The measurements and categories other than the `label`. `categorical` columns are categories even if numbers."""
    worded = table.choose(categorical)
    names = [name for name in dict.fromkeys([*table.features, *worded]) if not label or name != table.column(label)]
    categories = [name for name in names if name in worded or _holds_words(table.columns[name])]
    if dates := [name for name in categories if table.kinds[name] == "clock" and name not in worded]:
        raise InputError(
            f"--use: {dates[0]!r} holds dates or times: add a column of numbers in its place, such as the days since "
            "then, or give --categorical if each date is a category"
        )
    return table.typed(names, categories)


def _holds_words(column: Column) -> bool:
    """Levels such as 0, 1, 2 and 3+ are words too. A single stray word among numbers is a mistake."""
    if not column.has_numbers:
        return True
    has_few_values = len(column.sample) <= min(FEW_VALUES, len(column.source) / ROWS_A_LEVEL)
    return has_few_values and column.strays.sum() > 1


def read_features_like(table: Table, features: pd.DataFrame) -> pd.DataFrame:
    """The columns that another table's `features` have, with the same names and types."""
    names = table.match(list(features))
    categories = [name for name, dtype in zip(names, features.dtypes, strict=True) if dtype.kind != "f"]
    return table.typed(names, categories).set_axis(features.columns, axis="columns")


def read_labels(table: Table, column: str, target: str = "auto") -> pd.Series:
    """Floats for a `target` that is a "number", and otherwise the classes as they are written. Gaps are NaN."""
    name = table.column(column)
    if target == "number" or (target == "auto" and table.is_numeric(name)):
        numbers = table.numbers([name], gaps=True)[:, 0]
        if target == "number" or is_amount(numbers):
            return pd.Series(numbers, name=name)
    return table.typed([name], categories=[name])[name]
