"""Rows as they were recorded, made into one row for each step of each series."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from torchml.checks import one_of
from torchml.errors import InputError
from torchml.forecast import totals
from torchml.forecast.calendars import SPARSEST, Calendar, find_calendar
from torchml.forecast.series import Series
from torchml.limits import require_memory

SPARSEST_TOTALS = 1000  # steps for each row, where a step without one is a 0
BYTES_PER_STEP = 100
EMPTY_ENDS = "empty steps at the ends left out"


def repair(
    rows: pd.DataFrame,
    every: str | None = None,
    aggregate: str | None = None,
    ids: Sequence[str] = (),
    known: Sequence[str] = (),
    horizon: int = 0,
) -> Series:
    """Sort `rows` by their index of times, join repeats and open gaps, so that no value changes its time.

    Args:
        rows: The first column that is not among the `ids` is the one to forecast. The others are inputs.
        every: A step such as "1h" or "MS", over which the rows are first joined.
        aggregate: "mean" averages the rows of a step, and a step without one is a gap. "sum" adds them up, and a
            step without one is 0. The default is "mean", and an error where the rows look like transactions.
        ids: The columns that tell several series apart.
        known: The inputs that go on into the future, in rows that have no value yet.
        horizon: How many steps of the `known` inputs are needed.

    >>> repair(pd.DataFrame({"y": [4.0, 1.0, 3.0, 5.0]}, index=[4, 1, 3, 5])).values["y"].tolist()
    [1.0, nan, 3.0, 4.0, 5.0]
    """
    one_of("aggregate", aggregate, (None, "mean", "sum"))
    names = [name for name in rows if name not in ids and name not in known] + list(known)
    numbers, id_values, remarks = _numbered(rows, names[0], list(ids))
    rows, numbers = rows.loc[numbers >= 0, names].astype(float), numbers[numbers >= 0]
    grid = _Grid(rows, numbers, every, aggregate, horizon)
    starts, lasts = grid.ends()
    lengths = lasts - starts + 1
    values = grid.values(starts, lengths, remarks)
    future = grid.future(values[list(known)], lasts, lengths)
    out_of_order = int((pd.Series(grid.positions).groupby(numbers).diff() < 0).sum())
    return Series(values, id_values, starts, lengths, future, grid.calendar, grid.repairs(), remarks, out_of_order)


class _Grid:
    """The rows joined by their key, which is series x `len(times)` + step. It notes each repair that it makes."""

    def __init__(
        self, rows: pd.DataFrame, numbers: np.ndarray, every: str | None, aggregate: str | None, horizon: int
    ) -> None:
        self.every, self.aggregate, self.horizon = every, aggregate, horizon
        self.name, self.recorded = str(rows.columns[0]), rows.iloc[:, 0]
        sparsest = SPARSEST_TOTALS if aggregate == "sum" else SPARSEST
        self.calendar, self.positions, is_moved = _placed(rows.index, every, sparsest, self.name)
        self.times = self.calendar.first(int(self.positions.max()) + 1 + horizon)
        keys = numbers * len(self.times) + self.positions
        self.found = {"moved to the nearest step": keys[is_moved]}

        by_step = rows.reset_index(drop=True).groupby(keys)
        self.steps, counts = by_step.mean(), by_step[self.name].count()
        repeated = counts.index[counts > 1]
        if aggregate == "sum":
            self.steps[self.name] = by_step[self.name].sum(min_count=1)
        elif every is None:
            self.found["repeated times averaged"] = repeated.to_numpy()
        if aggregate is None and len(repeated):
            totals.refuse_repeats(by_step[self.name], self.recorded, self.times[counts.index % len(self.times)], every)

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each series' first and last step. Totals all go on to the last step of any."""
        keys = self.steps[self.name].dropna().index.to_numpy()
        numbers, positions = np.divmod(keys, len(self.times))
        by_series = pd.Series(positions).groupby(numbers)
        starts, lasts = by_series.min().to_numpy(), by_series.max().to_numpy()
        if self.aggregate != "sum":
            return starts, lasts
        has_value = self.recorded.notna().to_numpy()
        first, last = totals.whole_steps(self.recorded.index[has_value], self.positions[has_value], self.every)
        self.found["incomplete steps at the ends left out"] = keys[(positions < first) | (positions > last)]
        return starts.clip(first, last), np.full_like(lasts, last)

    def values(self, starts: np.ndarray, lengths: np.ndarray, remarks: list[str]) -> pd.DataFrame:
        """A row for each step of each series."""
        n_steps = int(lengths.sum())
        require_memory(BYTES_PER_STEP * n_steps, f"{n_steps:,} steps", 'give a longer step, as with every="W"')
        numbers = np.repeat(np.arange(len(lengths)), lengths)
        first_rows = lengths.cumsum() - lengths
        keys = numbers * len(self.times) + np.arange(n_steps) + (starts - first_rows)[numbers]
        values = self.steps.reindex(keys).reset_index(drop=True)
        is_absent = self.steps.index.get_indexer(keys) < 0
        if self.aggregate == "sum" and is_absent.any():
            values.loc[is_absent, self.name] = 0
            remarks.append(f"steps without a row counted as 0 ({is_absent.sum():,})")
        elif self.aggregate is None:
            totals.refuse_absences(values[self.name].to_numpy(), is_absent)

        is_gap, inputs = values[self.name].isna().to_numpy(), values.iloc[:, 1:]
        self.found["gaps filled"] = keys[is_gap]
        self.found["gaps in the inputs filled"] = keys[inputs.isna().any(axis=1).to_numpy() & ~is_gap & ~is_absent]
        if len(lengths) == 1:  # among many, a series that starts late needs no remark
            empty = self.steps.index[self.steps[self.name].isna()]
            self.found[EMPTY_ENDS] = empty.difference(keys).to_numpy()
        return values.assign(**_held(inputs, numbers, self.name))

    def future(self, known: pd.DataFrame, lasts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The `known` inputs after the `lasts` steps, as (series, horizon, inputs)."""
        if known.columns.empty:
            return np.empty((len(lasts), self.horizon, 0))
        numbers = np.arange(len(lasts))
        keys = (numbers * len(self.times) + lasts + 1)[:, None] + np.arange(self.horizon)
        future = self.steps[known.columns].reindex(keys.ravel()).to_numpy().reshape(*keys.shape, known.shape[1])
        is_missing = np.isnan(future)
        for name, is_given in zip(known, ~is_missing.all(0).T, strict=True):
            if not is_given[-1:].all():
                raise InputError(
                    f"column {name!r} is known for {is_given.sum()} of the {self.horizon} steps to forecast: "
                    "add rows with its future and no value, or forecast fewer steps"
                )
        if EMPTY_ENDS in self.found:  # those at the far end are the future
            self.found[EMPTY_ENDS] = self.found[EMPTY_ENDS][self.found[EMPTY_ENDS] < lasts[0]]
        self.found["future inputs missing, so the usual ones taken"] = keys[is_missing.any(2)]
        usual = known.groupby(np.repeat(numbers, lengths)).median().to_numpy()
        return np.where(is_missing, usual[:, None], future)

    def repairs(self) -> pd.DataFrame:
        numbers, positions = np.divmod(np.concatenate(list(self.found.values())), len(self.times))
        what = np.repeat(list(self.found), [len(keys) for keys in self.found.values()])
        return pd.DataFrame({"series": numbers, "time": self.times[positions], "repair": what})


def _numbered(rows: pd.DataFrame, name: str, ids: list[str]) -> tuple[np.ndarray, pd.DataFrame, list[str]]:
    """Each row's series, or -1 if that has no value at all. Then each series' ids, and a remark on those left out."""
    numbers = rows.groupby(ids, sort=False, dropna=False).ngroup().to_numpy() if ids else np.zeros(len(rows), int)
    has_values = np.bincount(numbers[rows[name].notna()], minlength=numbers.max(initial=0) + 1) > 0
    if not has_values.any():
        raise InputError(f"column {name!r} has no values: a series needs some")
    id_values = rows[ids].iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True)
    remarks = [] if has_values.all() else [f"series without a value left out ({(~has_values).sum():,})"]
    renumbered = np.where(has_values, has_values.cumsum() - 1, -1)
    return renumbered[numbers], id_values[has_values].reset_index(drop=True), remarks


def _placed(times: pd.Index, every: str | None, sparsest: int, name: str) -> tuple[Calendar, np.ndarray, np.ndarray]:
    """The calendar, each row's step of it, and whether the row's own time lies beside that step."""
    codes, stamps = pd.factorize(times, sort=True)
    if every is not None:
        sizes = _rows_in_steps(stamps, every, sparsest)
        codes, stamps = np.repeat(np.arange(len(sizes)), sizes)[codes], sizes.index
    if len(stamps) < 2:
        raise InputError(f"column {name!r} has values at fewer than two times: a series needs more")
    calendar = find_calendar(stamps, sparsest)
    is_moved = np.zeros(len(stamps), bool)
    if isinstance(stamps, pd.DatetimeIndex):
        is_moved = calendar.first(calendar.positions[-1] + 1)[calendar.positions] != stamps
    return calendar, calendar.positions[codes], is_moved[codes]


def _rows_in_steps(stamps: pd.Index, every: str, sparsest: int) -> pd.Series:
    try:
        start, step = stamps[0], pd.tseries.frequencies.to_offset(every)
        n_steps = (stamps[-1] - start) / (start + 2 * step - (start + step))
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise InputError(f'every="{every}" needs dates, and a step such as 15min, 1h, 1D, W or MS') from error
    if not 0 <= n_steps <= sparsest * len(stamps):
        raise InputError(f'every="{every}" leaves most steps without a row: give a longer step')
    return pd.Series(0, stamps).resample(step).size()


def _held(inputs: pd.DataFrame, numbers: np.ndarray, name: str) -> pd.DataFrame:
    """A gap in an input may be open when a forecast is made, so it is not filled from later values."""
    if empty := [each for each in inputs if inputs[each].isna().all()]:
        raise InputError(f"column {empty[0]!r} has no values beside those of {name!r}: leave it out")
    return inputs.groupby(numbers).ffill().groupby(numbers).bfill().fillna(0)
