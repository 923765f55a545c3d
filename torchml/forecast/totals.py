"""Signs that rows are transactions, whose mean would be a wrong answer, and the steps that their totals cover."""

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from torchml.errors import InputError

MOST_REPEATED = 0.25  # of the steps
FEWEST_REPEATED = 2  # steps. A change of the clocks or a slip repeats one or two.
UNEVEN = 0.15  # the spread of the rows in a step over their mean. A logger's is less.
PERSISTENT = 0.3  # the correlation of one row with the next. A sensor's is more.
VARIED = 0.5  # the spread of amounts over their mean
MOST_ABSENT, MOST_ABSENT_OF_COUNTS = 1 / 3, 0.05  # of the steps
FEWEST_ABSENCES = 8  # stretches. Fewer are outages.
SMALL_COUNT = 2  # counts that go this low would sometimes be 0
WHOLE_STEP = 0.8  # of the time that the rows of a step usually span

_REMEDY = 'give aggregate="sum" for totals, in which a step without a row is 0, or aggregate="mean" for averages'


def refuse_repeats(steps: SeriesGroupBy, values: pd.Series, times: pd.Index, every: str | None) -> None:
    """`steps` groups the `values`, which are in the file's order, and `times` are those of its groups."""
    counts, given = steps.count(), values.dropna()
    transactions = InputError(
        f"a step has {counts.min()} to {counts.max()} rows, as if they were transactions: {_REMEDY}"
    )
    differ = (steps.max() > steps.min()).to_numpy()
    if not _are_many(differ):
        are_single_sales = given.median() == 1 and not (given == 0).any()  # their mean would be 1 at every step
        if are_single_sales and _are_many(counts.to_numpy() > 1):
            raise transactions
        return
    if every is None:
        raise InputError(
            f"{differ.mean():.0%} of the times, such as {times[differ.argmax()]}, have several values: if these are "
            f'several series, name the column that tells them apart, as in ids="store"; if not, {_REMEDY}'
        )
    are_amounts = given.min() >= 0 and (_are_whole(given.to_numpy()) or given.std() > VARIED * given.mean())
    if are_amounts and counts.std() > UNEVEN * counts.mean() and given.reset_index(drop=True).autocorr() < PERSISTENT:
        raise transactions


def _are_many(steps: np.ndarray) -> bool:
    return steps.sum() > max(MOST_REPEATED * len(steps), FEWEST_REPEATED)


def refuse_absences(values: np.ndarray, is_absent: np.ndarray) -> None:
    """Where a series is never 0 and many steps have no row, its zeros may have been left out."""
    given = values[~np.isnan(values)]
    n_absences = (is_absent[1:] & ~is_absent[:-1]).sum()
    if n_absences < FEWEST_ABSENCES or (given == 0).any() or np.quantile(given, 0.05) < 0:  # a few may be refunds
        return
    are_small_counts = _are_whole(given) and given.min() <= SMALL_COUNT
    if is_absent.mean() > (MOST_ABSENT_OF_COUNTS if are_small_counts else MOST_ABSENT):
        raise InputError(f"{is_absent.mean():.0%} of the steps have no row, and no value is 0: {_REMEDY}")


def whole_steps(times: pd.Index, positions: np.ndarray, every: str | None) -> tuple[int, int]:
    """The first and last step, less one whose rows cover only a part of it, as a month that is not over."""
    first, last = int(positions.min()), int(positions.max())
    if every is None or last - first < 4:
        return first, last
    by_step = pd.Series(times).groupby(positions)
    spans = (by_step.max() - by_step.min()).dt.total_seconds()
    least = WHOLE_STEP * spans.iloc[1:-1].quantile(0.05)
    if spans.iloc[0] < least:
        first += 1
    if spans.iloc[-1] < least:
        last -= 1
    return first, last


def _are_whole(values: np.ndarray) -> bool:
    return bool((values % 1 == 0).all())
