"""Series with one row for each step of a calendar."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchml.forecast.calendars import DAY, NO_DATE, Calendar
from torchml.forecast.cycles import MOST_SERIES, choose_periods
from torchml.forecast.history import aligned_at_end

SHOWN = 3  # times at which a repair was made


@dataclass(frozen=True)
class Series:
    """One series or many, laid end to end. `repair` makes them from rows as they were recorded."""

    values: pd.DataFrame  # the column to forecast, with NaN in its gaps, then the inputs, and the known ones last
    ids: pd.DataFrame  # a row for each series. A lone one needs no columns.
    starts: np.ndarray  # each series' first step of the calendar
    lengths: np.ndarray
    future: np.ndarray  # (series, steps ahead, known inputs)
    calendar: Calendar
    repairs: pd.DataFrame  # `series` (its number), `time` and `repair`, a row for each
    remarks: list[str]
    out_of_order: int  # rows that were earlier than the series' row above

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def name(self) -> str:
        return str(self.values.columns[0])

    @property
    def known(self) -> list[str]:
        """The inputs whose future is known."""
        return list(self.values.columns[self.values.shape[1] - self.future.shape[2] :])

    def histories(self, filled: bool = False) -> list[np.ndarray]:
        """What a forecaster takes. `filled` draws a straight line across each gap."""
        values = self.values.interpolate() if filled else self.values
        return np.split(values.to_numpy(float), self.lengths.cumsum()[:-1])

    def periods(self) -> list[float]:
        """The lengths of the cycles to model: those of the calendar, unless the values show another."""
        values, lengths = torch.tensor(self.values.iloc[:, :1].to_numpy(float)), torch.tensor(self.lengths)
        longest = lengths.argsort(descending=True, stable=True)[:MOST_SERIES]
        rows = aligned_at_end(values, lengths.cumsum(0)[longest], lengths[longest], int(lengths.max()))
        return choose_periods(rows[..., 0], list(self.calendar.cycles))

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's series."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def steps(self) -> np.ndarray:
        """Each row's step of the calendar."""
        first_rows = self.lengths.cumsum() - self.lengths
        return np.arange(len(self.values)) + (self.starts - first_rows)[self.numbers]

    def following(self, horizon: int) -> np.ndarray:
        """(series, horizon): the next steps of each."""
        return (self.starts + self.lengths)[:, None] + np.arange(horizon)

    def times(self, steps: np.ndarray) -> pd.Index:
        """The times of these steps of the calendar."""
        return self.calendar.first(int(steps.max(initial=1)) + 1)[steps.ravel()]

    def labels(self, times: Any) -> pd.Index:
        """`times` as they are written: without a date or a time of day where the series has none."""
        n_steps = max(int((self.starts + self.lengths).max()), 2)
        own = self.calendar.first(n_steps)
        if not isinstance(own, pd.DatetimeIndex):
            return pd.Index(times).astype(own.dtype)
        codes, distinct = pd.factorize(pd.DatetimeIndex(times))
        if own[0].normalize() == NO_DATE and own[-1] - own[0] < n_steps * DAY / 2:
            return distinct.strftime("%H:%M:%S")[codes]
        return own[:2].append(distinct).astype(str)[2:][codes]

    def beside_ids(self, numbers: np.ndarray, columns: dict[str, Any]) -> pd.DataFrame:
        """`columns` after the ids of the series with these `numbers`."""
        ids = self.ids.iloc[numbers].reset_index(drop=True)
        ids = ids.rename(columns={name: f"{name}_input" for name in columns})
        return ids.assign(**{name: np.asarray(values) for name, values in columns.items()})

    def title(self, number: int) -> str:
        """Its ids. A number says little alone, so it follows its column's name."""
        ids = self.ids.iloc[number].astype(str).items()
        return ", ".join(f"{name} {text}" if str(text).isdigit() else str(text) for name, text in ids) or self.name

    def describe(self) -> Iterator[str]:
        """Lines that tell how long the series are, and what was repaired."""
        first, last = self.labels(self.times(np.array([self.starts.min(), (self.starts + self.lengths).max() - 1])))
        shortest, longest = self.lengths.min(), self.lengths.max()
        length = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        count = f"{len(self):,} series of " if len(self) > 1 else ""
        yield f"{count}{length} steps of {self.calendar.step}, from {first} to {last}"
        if self.out_of_order:
            yield f"  sorted by time: {self.out_of_order:,} rows were earlier than the row above"
        yield from self._describe_early_ends()
        yield from (f"  {remark}" for remark in self.remarks)
        yield from self.describe_repairs(self.repairs)

    def _describe_early_ends(self) -> Iterator[str]:
        """Such as discontinued products, whose forecasts are for times that have passed."""
        lasts = self.starts + self.lengths - 1
        early = np.flatnonzero(lasts < lasts.max())
        if self.calendar.step == "1" and not self.starts.any():  # steps that are counted from each one's own start
            early = early[:0]
        what = "series that end early, and are forecast from there"
        return self.describe_repairs(pd.DataFrame({"series": early, "time": self.times(lasts[early]), "repair": what}))

    def describe_repairs(self, repairs: pd.DataFrame) -> Iterator[str]:
        """A line for each kind of repair, with its count and first times."""
        for repair, rows in repairs.groupby("repair", sort=False):
            examples = list(self.labels(rows["time"].iloc[:SHOWN]).astype(str))
            if len(self) > 1:
                examples = [f"{self.title(n)} at {time}" for n, time in zip(rows["series"], examples, strict=False)]
            if len(rows) > SHOWN:
                examples.append("...")
            between = "; " if self.ids.shape[1] > 1 else ", "  # a title has commas of its own
            yield f"  {repair} ({len(rows):,}): {between.join(examples)}"
