"""Which of a table's columns are series, ids and inputs, and the series that they hold."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.names import listed
from torchml.files.series_ids import id_columns, panel_column, row_names, step_column, time_headers, times_of_headers
from torchml.files.table import Table
from torchml.files.timeline import read_times, time_columns
from torchml.forecast.days_off import with_holidays
from torchml.forecast.repairs import repair
from torchml.forecast.series import Series

WIDE_ID, WIDE_VALUE = "series", "value"
MOST_FOUND_INPUTS = 10  # more columns that outlast the series are other series
MOST_LEVELS = 12  # of a flag or a category
FLAGS = {"every": "--every", "aggregate": "--aggregate", "ids": "--id", "time": "--time", "holidays": "--holidays"}

Rows = tuple[pd.DataFrame, list[str], list[str]]  # one for each value, then their id columns and their known inputs


@dataclass(frozen=True)
class SeriesLayout:
    """How a table's series are read. A model remembers it, for `apply`."""

    columns: list[str]  # the series and then its inputs, or several series if `wide`
    time: list[str]
    has_header: bool = True
    wide: bool = False
    across: bool = False  # each row is a series, and the `columns` are its times
    ids: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)  # the inputs that go on into the future
    levels: dict[str, list[str]] = field(default_factory=dict)  # of the inputs that are categories
    every: str | None = None
    aggregate: str | None = None
    holidays: str | None = None
    holiday_names: list[str] | None = None

    @classmethod
    def find(
        cls, table: Table, horizon: int, column: str | None, inputs: str | None, time: str | None, ids: str | None
    ) -> "SeriesLayout":
        """Each option names columns or says "none". One that is None is found in the table."""
        targets, helpers = _named(table, column) or [], _named(table, inputs)
        clock, keys = _named(table, time), _named(table, ids)
        if clock is None and not targets and (headers := time_headers(table)):
            return cls(headers, [], across=True, ids=keys or row_names(table, headers))
        if clock is None:
            clock = time_columns(table) or step_column(table, targets)
            if not clock and keys is None:
                clock = panel_column(table, targets)
        clock = [name for name in clock if name not in targets]
        if keys is None:
            keys = id_columns(table, clock, without=targets + (helpers or []))
        others = [name for name in table.features if name not in [*clock, *keys, *(helpers or [])]]
        targets = targets or _targets(table, others, clock, keys, horizon)
        if len(targets) > 1:
            if keys or helpers:
                reason = f"for each {' and '.join(keys)}" if keys else "with --inputs"
                raise InputError(
                    f"{table.path}: one column can be forecast {reason}: give --column one of {listed(targets, 30)}"
                )
            return cls(targets, clock, table.has_header, wide=True)

        candidates = [name for name in (others if helpers is None else helpers) if name != targets[0]]
        known = _known(table, targets[0], candidates, clock, horizon, is_named=helpers is not None)
        past = [name for name in helpers or [] if name not in [*known, *targets]]
        if past and keys:
            raise InputError(f"with several series, --inputs {past[0]} needs its future, in rows that have no value")
        levels = {name: _levels(table, name) for name in known if not table.columns[name].has_numbers}
        return cls([*targets, *past], clock, table.has_header, ids=keys, known=known, levels=levels)

    @classmethod
    def remembered(cls, notes: dict[str, Any], table: Table) -> "SeriesLayout":
        """The layout in a model's `notes`, with the names that `table` has for its columns."""
        layout = cls(**{each.name: notes[each.name] for each in fields(cls) if each.name in notes})
        if layout.is_of_many and (headers := time_headers(table)):
            ids = [name for name in layout.ids if name in table.names] or row_names(table, headers)
            return replace(layout, columns=headers, time=[], ids=ids, wide=False, across=True)
        lost_header = layout.has_header and not table.has_header
        clock = time_columns(table) if lost_header or layout.across else _matched(table, layout.time)
        ids = [name for name in layout.ids if name in table.names]
        ids = ids or id_columns(table, clock, without=[*layout.columns, *layout.known])
        numeric = [name for name in table.numeric if name not in [*clock, *ids, *layout.known]]
        is_another = len(layout.columns) == 1 and layout.columns[0] not in table.names
        is_plain = len(numeric) == 1 or (layout.is_of_many and not ids)
        if numeric and (layout.wide or layout.across or (is_another and is_plain)):
            return replace(layout, columns=numeric, time=clock, ids=ids, wide=len(numeric) > 1, across=False)
        matched = _matched(table, layout.columns) if table.has_header == layout.has_header else None
        return replace(layout, columns=matched or table.match(layout.columns), time=clock, ids=ids)

    @property
    def is_of_many(self) -> bool:
        """Whether its model suits any table of series, as it needs no inputs."""
        return (self.wide or self.across or bool(self.ids)) and not self.known

    @property
    def used(self) -> list[str]:
        return [*self.ids, *self.time, *self.columns, *self.known]


def read_series(table: Table, layout: SeriesLayout, horizon: int) -> tuple[Series, SeriesLayout]:
    """The series with `horizon` steps of their known inputs, and the layout with the holidays that were found."""
    rows, keys, known = _rows_across(table, layout) if layout.across else _rows_down(table, layout)
    if layout.across or layout.wide:
        rows = _without_blanks(rows, keys)
    with _naming_flags():
        series = repair(rows, layout.every, layout.aggregate, keys, known, horizon)
        if layout.holidays is None:
            return series, layout
        series, holiday_names = with_holidays(series, layout.holidays, layout.holiday_names)
    return series, replace(layout, holiday_names=holiday_names)


def _rows_across(table: Table, layout: SeriesLayout) -> Rows:
    ids = {name: table.texts(name) for name in layout.ids} or {WIDE_ID: list(map(str, table.rows))}
    columns = {name: np.repeat(np.asarray(texts), len(layout.columns)) for name, texts in ids.items()}
    times = times_of_headers(table, layout.columns).take(np.tile(np.arange(len(layout.columns)), len(table)))
    values = table.numbers(layout.columns, gaps=True).ravel()
    return pd.DataFrame({WIDE_VALUE: values} | columns, times), list(ids), []


def _rows_down(table: Table, layout: SeriesLayout) -> Rows:
    ids = {name: table.texts(name) for name in layout.ids}
    rows = pd.DataFrame(table.numbers(layout.columns, gaps=True), columns=layout.columns)
    times = read_times(table, layout.time)
    if ids and not layout.time:
        times = pd.Index(pd.DataFrame(ids).groupby(layout.ids, sort=False).cumcount() + 1)
    targets = rows if layout.wide else rows.iloc[:, :1]
    if (is_timeless := times.isna() & targets.notna().any(axis=1).to_numpy()).any():
        row = table.rows[is_timeless.argmax()]
        raise InputError(f"{table.path}, row {row} has a value but no valid time: correct it, or give --skip {row}")
    known = _known_values(table, layout)
    rows = rows.assign(**known, **ids).set_axis(times)[times.notna()]
    if layout.wide:
        names = np.repeat(layout.columns, len(rows))
        rows = pd.DataFrame({WIDE_VALUE: rows.to_numpy().T.ravel(), WIDE_ID: names}, rows.index.take(_tiled(rows)))
    return rows, [WIDE_ID] if layout.wide else layout.ids, list(known)


def _without_blanks(rows: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    """A pivot table has a blank where a long one has no row. An empty series stays, to be reported."""
    has_value = rows[WIDE_VALUE].notna().to_numpy()
    if has_value.all():
        return rows
    is_empty = rows.groupby(ids, sort=False)[WIDE_VALUE].transform("count").to_numpy() == 0
    return rows[has_value | is_empty]


@contextmanager
def _naming_flags() -> Iterator[None]:
    """The library's errors say every="1h", where the command line says --every 1h."""
    try:
        yield
    except InputError as error:
        pattern = rf'\b({"|".join(FLAGS)})="([^"]*)"'
        raise InputError(re.sub(pattern, lambda found: f"{FLAGS[found[1]]} {found[2]}", str(error))) from error


def _tiled(rows: pd.DataFrame) -> np.ndarray:
    return np.tile(np.arange(len(rows)), rows.shape[1])


def _named(table: Table, wanted: str | None) -> list[str] | None:
    if wanted is None:
        return None
    return [] if wanted.lower() == "none" and wanted not in table.names else table.choose([wanted])


def _matched(table: Table, names: list[str]) -> list[str]:
    if table.has_header and not all(name in table.names for name in names):
        return table.match(names)
    return [table.column(name) for name in names]


def _targets(table: Table, others: list[str], clock: list[str], ids: list[str], horizon: int) -> list[str]:
    """Every column of numbers is a series, unless one alone stops before the last rows and the rest are inputs."""
    numeric = [name for name in others if name in table.numeric]
    if not numeric:  # a series may look like a counter
        numeric = [name for name in table.names if table.is_numeric(name) and name not in [*clock, *ids]][-1:]
    if not numeric:
        raise InputError(f"{table.path} has no column of numbers: give --column one of {listed(table.names, 30)}")
    if len(numeric) == 1:
        return numeric
    stopped = [name for name in numeric if _future_rows(table, name, clock).any()]
    if len(stopped) != 1:
        return numeric
    rest = [name for name in numeric if name not in stopped]
    if ids or len(rest) > MOST_FOUND_INPUTS:
        return stopped if ids else numeric
    n_levels = table.typed(rest).nunique()
    are_flags = (n_levels == 2).sum() > (n_levels > MOST_LEVELS).sum() / 2
    fills_horizon = _future_rows(table, stopped[0], clock).sum() == horizon > 1
    return stopped if are_flags or fills_horizon else numeric


def _future_rows(table: Table, target: str, clock: list[str]) -> np.ndarray:
    """The rows after the last time at which `target` has a value."""
    has_value = ~np.isnan(table.numbers([target], gaps=True)[:, 0])
    if has_value.all() or not has_value.any():
        return np.zeros(len(table), bool)
    times = read_times(table, clock)
    return np.asarray(times > times[has_value].max())


def _known(
    table: Table, target: str, candidates: list[str], clock: list[str], horizon: int, is_named: bool
) -> list[str]:
    """The candidates that have values in the rows of the future."""
    if not candidates or not (is_future := _future_rows(table, target, clock)).any():
        return []
    if not is_named and len(candidates) > MOST_FOUND_INPUTS:
        return []
    times, values = read_times(table, clock)[is_future], table.typed(candidates)
    known = []
    for name in candidates:
        n_values = values[name].nunique()
        is_marked = n_values == 1 or not table.columns[name].has_numbers  # then a blank is a value too
        n_steps = times.nunique() if is_marked else times[values[name].notna()[is_future]].nunique()
        is_useful = (table.columns[name].has_numbers or n_values <= MOST_LEVELS) and values[name].nunique(False) > 1
        # A flag or a named input that stops short is an error later on, which is better than to ignore it.
        if is_useful and n_steps >= (1 if n_values <= 2 else horizon):
            known.append(name)
    return known


def _levels(table: Table, name: str) -> list[str]:
    """A category's values but the commonest, against which their effects are measured."""
    counts = table.typed([name])[name].value_counts(dropna=False)
    return list(counts.index[1:].dropna())


def _known_values(table: Table, layout: SeriesLayout) -> dict[str, np.ndarray]:
    if not layout.known:
        return {}
    typed = table.typed(table.match(layout.known), categories=layout.levels).set_axis(layout.known, axis=1)
    values: dict[str, np.ndarray] = {}
    for name, column in typed.items():
        if name in layout.levels:
            values |= {f"{name}={level}": (column == level).to_numpy(float) for level in layout.levels[name]}
        else:
            is_mark = column.nunique() <= 1  # a 1 on the days that have it, and blanks on the others
            values[name] = (column.fillna(0) if is_mark else column).to_numpy()
    return values
