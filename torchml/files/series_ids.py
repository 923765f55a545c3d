"""The columns that tell the series of a long table apart."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from torchml.files.table import Table
from torchml.files.timeline import read_times

SERIES_NAME = re.compile(r"(unique|series|item|ts)[\W_]?(id|name)|series", re.I)
STEP_NAME = re.compile(r"ds|t|time|step|period|(time|step)[\W_]?(idx|index)", re.I)
TIME_HEADER = re.compile(r"(1[89]|2[01])\d\d(-\d\d(-\d\d)?( 00:00:00)?)?|\d\d?[/.]\d\d?[/.]\d\d(\d\d)?")
FEWEST_TIME_HEADERS = 3
FEW_REPEATS = 0.03  # of the rows, as from a clock that goes back or a row that was saved twice
MOST_CANDIDATES, MOST_IDS = 6, 3
LEAST_PRESENT = 0.3  # of the times, for a number to be an id and not an amount
SAMPLED_TIMES = 50  # at which the candidates are tried


def step_column(table: Table, without: list[str]) -> list[str]:
    """A column that counts the steps, and starts again or stands still from one series to the next."""
    numeric = [name for name in table.names if table.is_numeric(name) and name not in without]
    for name in numeric if without else numeric[:-1]:  # the last is left for the values
        is_counter = STEP_NAME.fullmatch(name) or table.kinds[name] == "counter"
        if is_counter and len(table) > 2:
            values = table.numbers([name], gaps=True)[:, 0]
            distinct = np.unique(values)
            if 2 < len(distinct) < len(values) and len(np.unique(np.diff(distinct))) == 1:
                has_labels = bool(table.named("category", "identifier"))  # without those, a counter that wraps
                return [name] if has_labels or STEP_NAME.fullmatch(name) else []
    return []


def time_headers(table: Table) -> list[str]:
    """The columns whose names are years or dates, if the table has a row for each series."""
    names = [name for name in table.names if TIME_HEADER.fullmatch(name)]
    return names if len(names) >= FEWEST_TIME_HEADERS else []


def times_of_headers(table: Table, names: list[str]) -> pd.Index:
    return read_times(Table.of(table.path, pd.DataFrame({"time": names})), ["time"])


def row_names(table: Table, headers: list[str]) -> list[str]:
    """The first column that names each row, or else all the labels together."""
    others = [name for name in table.names if name not in [*headers, *table.choose(table.reading.ignore)]]
    labels = [name for name in others if not table.is_numeric(name)] or others
    return [name for name in labels if _labels(table, name).is_unique][:1] or labels


def id_columns(table: Table, clock: list[str], without: list[str]) -> list[str]:
    """The fewest columns within whose values the times do not repeat, or one that is named as an id of series."""
    names = [name for name in table.names if name not in [*clock, *without, *table.choose(table.reading.ignore)]]
    if len(names) + len(without) < 2:
        return []
    by_name = [name for name in names if SERIES_NAME.fullmatch(name) and _labels(table, name).duplicated().any()]
    if by_name:
        return by_name[:1]
    codes, distinct = pd.factorize(read_times(table, clock))
    if len(distinct) > (1 - FEW_REPEATS) * (codes >= 0).sum():
        return []
    is_sampled = (codes >= 0) & (codes % (len(distinct) // SAMPLED_TIMES + 1) == 0)
    labels = {name: _labels(table, name) for name in _candidates(table, names, len(distinct), has_target=bool(without))}
    sample = pd.DataFrame({name: each[is_sampled] for name, each in labels.items() if each.nunique() < len(table) / 2})
    times = codes[is_sampled]
    n_repeats = pd.Series(times).duplicated().sum()
    for size in range(1, MOST_IDS + 1):
        for chosen in combinations(sample, size):
            keyed = sample[list(chosen)].assign(**{"": times})
            if keyed.duplicated().sum() <= FEW_REPEATS * n_repeats:
                return list(chosen)
    return []


def _candidates(table: Table, names: list[str], n_times: int, has_target: bool) -> list[str]:
    """Labels first, and then whole numbers, such as a store's, each of which is there at many of the times."""
    labels = [name for name in names if table.kinds[name] in ("category", "identifier", "text")]
    numeric = [name for name in names if table.kinds[name] in ("measurement", "counter") and table.is_numeric(name)]
    codes = [name for name in numeric if _could_be_id(table.numbers([name], gaps=True)[:, 0], n_times)]
    if codes == numeric and not has_target:  # the last is left for the values
        codes = codes[:-1]
    return [*labels, *codes][:MOST_CANDIDATES]


def _could_be_id(values: np.ndarray, n_times: int) -> bool:
    return bool((values % 1 == 0).all()) and len(values) / len(np.unique(values)) >= LEAST_PRESENT * n_times


def _labels(table: Table, name: str) -> pd.Series:
    return pd.Series(table.texts(name))
