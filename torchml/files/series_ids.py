"""The columns that tell the series of a long table apart."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.table import Table
from torchml.files.timeline import TIME_NAME, read_times
from torchml.files.times import is_date

SERIES_NAME = re.compile(r"(unique|series|item|ts)[\W_]?(id|name)|series", re.I)
STEP_NAME = re.compile(r"ds|t|time|step|period|(time|step)[\W_]?(idx|index)", re.I)
NUMBERED_HEADER = re.compile(r"(1[89]|2[01])\d\d([0-5]\d)?")  # a year, and perhaps its month or week
PART_OF_TIME = re.compile(r"time|date|hour|day|dow\b|week|month|quarter|period|year", re.I)  # which names no series
LABELS = ("category", "identifier", "text")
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


def panel_column(table: Table, without: list[str]) -> list[str]:
    """A column with a name such as "week", each of whose values comes once for each of several series."""
    others = _others(table, without)
    labels = [name for name in others if table.kinds[name] in LABELS and not PART_OF_TIME.search(name)]
    for name in filter(TIME_NAME.fullmatch, others):
        if labels and (ids := _keys(table, _labels(table, name), labels, has_target=True)):
            if table.is_numeric(name):
                return [name]
            raise InputError(
                f"{table.path}: column {name!r} has times such as {table.texts(name)[0]!r}, which are no dates: "
                f"to take the rows in their order, give --time none, and --id {','.join(ids)} for several series"
            )
    return []


def time_headers(table: Table) -> list[str]:
    """The columns whose names are years or dates, if the table has a row for each series."""
    if table.kinds[table.names[0]] == "clock":  # then such names are of products or contracts
        return []
    dates = [name for name in table.names if is_date(name)]
    numbers = [name for name in table.names if NUMBERED_HEADER.fullmatch(name)]
    if len(dates) >= FEWEST_TIME_HEADERS:  # years among them are totals
        return dates
    return numbers if len(numbers) >= FEWEST_TIME_HEADERS else []


def times_of_headers(table: Table, names: list[str]) -> pd.Index:
    return read_times(Table.of(table.path, pd.DataFrame({"time": names})), ["time"])


def row_names(table: Table, headers: list[str]) -> list[str]:
    """The first label that names each row. Or else all the labels, with a number such as a store's if they need it."""
    others = _others(table, headers)
    labels = [name for name in others if not table.is_numeric(name)]
    before_times = table.names[: table.names.index(headers[0])]  # numbers after the times are totals
    numbers = [name for name in others if name not in labels and (name in before_times or not labels)]
    cells = pd.DataFrame({name: _labels(table, name) for name in [*labels, *numbers]})
    choices = [[name] for name in labels] + [labels + numbers[:n] for n in range(len(numbers) + 1)]
    return next((names for names in choices if names and not cells.duplicated(names).any()), labels or numbers)


def id_columns(table: Table, clock: list[str], without: list[str]) -> list[str]:
    """The fewest columns within whose values the times do not repeat, or one that is named as an id of series."""
    names = _others(table, [*clock, *without])
    if len(names) + len(without) < 2:
        return []
    by_name = [name for name in names if SERIES_NAME.fullmatch(name) and _labels(table, name).duplicated().any()]
    if by_name:
        return by_name[:1]
    return _keys(table, read_times(table, clock), names, has_target=bool(without))


def _others(table: Table, taken: list[str]) -> list[str]:
    left_out = {*taken, *table.choose(table.reading.ignore)}
    return [name for name in table.names if name not in left_out]


def _keys(table: Table, stamps: pd.Index | pd.Series, names: list[str], has_target: bool) -> list[str]:
    """The fewest of `names` within whose values the `stamps` do not repeat."""
    codes, distinct = pd.factorize(stamps)
    if len(distinct) > (1 - FEW_REPEATS) * (codes >= 0).sum():
        return []
    is_sampled = (codes >= 0) & (codes % (len(distinct) // SAMPLED_TIMES + 1) == 0)
    labels = {name: _labels(table, name) for name in _candidates(table, names, len(distinct), has_target)}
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
    labels = [name for name in names if table.kinds[name] in LABELS]
    numeric = [name for name in names if table.kinds[name] in ("measurement", "counter") and table.is_numeric(name)]
    codes = [name for name in numeric if _could_be_id(table.numbers([name], gaps=True)[:, 0], n_times)]
    if codes == numeric and not has_target:  # the last is left for the values
        codes = codes[:-1]
    return [*labels, *codes][:MOST_CANDIDATES]


def _could_be_id(values: np.ndarray, n_times: int) -> bool:
    return bool((values % 1 == 0).all()) and len(values) / len(np.unique(values)) >= LEAST_PRESENT * n_times


def _labels(table: Table, name: str) -> pd.Series:
    return pd.Series(table.texts(name))
