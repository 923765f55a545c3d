"""Rows as they were recorded, made into one row for each step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.forecast.calendars import DAY, NO_DATE, SPARSEST, Calendar, find_calendar

SHOWN = 3  # times at which a repair was made


@dataclass(frozen=True)
class Series:
    """Evenly spaced values. The first column is the one to forecast."""

    values: pd.DataFrame  # indexed by time
    observed: np.ndarray  # False where the first column was filled in
    calendar: Calendar
    repairs: pd.DataFrame  # `time` and `repair`, a row for each
    out_of_order: int  # rows that were earlier than the row above
    start: int  # the calendar's step that is the first of `values`

    def following(self, horizon: int) -> pd.Index:
        """The times of the next steps."""
        return self.calendar.first(self.start + len(self.values) + horizon)[-horizon:]

    def labels(self, times: Iterable[Any]) -> pd.Index:
        """`times` as they are written: without a date or a time of day where the series has none."""
        first, last = self.values.index[[0, -1]]
        if not isinstance(first, pd.Timestamp):
            return pd.Index(times)
        if first.normalize() == NO_DATE and last - first < len(self.values) * DAY / 2:
            return pd.DatetimeIndex(times).strftime("%H:%M:%S")
        return self.values.index[:2].append(pd.DatetimeIndex(times)).astype(str)[2:]

    def describe(self) -> Iterator[str]:
        first, last = self.labels(self.values.index[[0, -1]])
        yield f"{len(self.values):,} steps of {self.calendar.step}, from {first} to {last}"
        if self.out_of_order:
            yield f"  sorted by time: {self.out_of_order:,} rows were earlier than the row above"
        for repair, rows in self.repairs.groupby("repair", sort=False):
            examples = ", ".join(self.labels(rows["time"].iloc[:SHOWN]).astype(str)) + ", ..." * (len(rows) > SHOWN)
            yield f"  {repair} ({len(rows):,}): {examples}"


def repair(rows: pd.DataFrame, every: str | None = None) -> Series:
    """Sort `rows` by their index of times, average repeats and fill gaps, so that no value changes its time.

    `every`, such as "1h" or "MS", first averages the rows over steps of that length.

    >>> repair(pd.DataFrame({"y": [4.0, 1.0, 3.0, 5.0]}, index=[4, 1, 3, 5])).values["y"].tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """
    out_of_order = int((rows.index[1:] < rows.index[:-1]).sum())
    rows = rows.sort_index(kind="stable") if every is None else _averaged(rows, every)
    stamps = rows.index.unique()
    if len(stamps) < 2 or rows.iloc[:, 0].count() < 2:
        raise InputError(f"column {rows.columns[0]!r} has values at fewer than two times: a series needs more")
    calendar = find_calendar(stamps)
    positions = calendar.positions[stamps.get_indexer(rows.index)]
    times = calendar.first(positions[-1] + 1)
    steps = rows.groupby(positions)
    _refuse_several_series(steps.nunique().iloc[:, 0], times)
    values = steps.mean().reindex(range(len(times))).set_axis(times)

    observed = values.iloc[:, 0].notna().to_numpy()
    inside = np.maximum.accumulate(observed) & np.maximum.accumulate(observed[::-1])[::-1]
    moved = times[positions] != rows.index
    found = {
        "moved to the nearest step": times[positions[moved]] if isinstance(times, pd.DatetimeIndex) else times[:0],
        "repeated times averaged": times[steps.size().loc[lambda n: n > 1].index],
        "gaps filled": times[inside & ~observed],
        "gaps in the inputs filled": times[inside & observed & values.isna().any(axis=1).to_numpy()],
        "empty steps at the ends left out": times[~inside],
    }
    repairs = pd.concat([pd.DataFrame({"time": when, "repair": what}) for what, when in found.items()])
    values = values[inside]
    if empty := [name for name in values if values[name].isna().all()]:
        raise InputError(f"column {empty[0]!r} has no values beside those of {values.columns[0]!r}: leave it out")
    # A gap in an input may be open when a forecast is made, so it is not filled from later values.
    filled = values.ffill().bfill().assign(**{values.columns[0]: values.iloc[:, 0].interpolate()})
    return Series(filled, observed[inside], calendar, repairs, out_of_order, int(inside.argmax()))


def _averaged(rows: pd.DataFrame, every: str) -> pd.DataFrame:
    try:
        start, step = rows.index.min(), pd.tseries.frequencies.to_offset(every)
        n_steps = (rows.index.max() - start) / (start + 2 * step - (start + step))
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise InputError(f"--every takes dates and a step such as 15min, 1h, 1D, W or MS, not {every!r}") from error
    if not 0 <= n_steps <= SPARSEST * len(rows):
        raise InputError(f"--every {every} leaves most steps without a row: give a longer step")
    return rows.resample(step).mean()


def _refuse_several_series(distinct: pd.Series, times: pd.Index) -> None:
    if (distinct > 1).sum() > max(len(distinct) / 4, 2):
        raise InputError(
            f"{(distinct > 1).mean():.0%} of the times, such as {times[(distinct > 1).idxmax()]}, have several "
            "values, as if the file held several series: keep one, or average them with --every, as in --every 1D"
        )
