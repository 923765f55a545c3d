"""A country's public holidays as known inputs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import holidays
import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.forecast.calendars import DAY
from torchml.forecast.series import Series

ANY = "any public holiday"
MOST_NAMES = 20


def with_holidays(series: Series, country: str, names: Sequence[str] | None = None) -> tuple[Series, list[str]]:
    """Add a flag for all holidays, and one for each that recurs, so that a holiday may differ from the others.

    Args:
        series: In steps of a day or less.
        country: A code such as "US", or with a region, "DE-BY".
        names: The flags that a model was trained with. They are returned too.
    """
    ahead = series.following(series.future.shape[1])
    times = series.calendar.first(int((series.starts + series.lengths).max()) + ahead.shape[1] + 1)
    if not isinstance(times, pd.DatetimeIndex) or times.tz_localize(None).diff().min() > DAY:
        raise InputError(f'holidays="{country}" needs dates a day apart or less, not steps of {series.calendar.step}')
    days = _holidays(country, range(times[0].year, times[-1].year + 1))
    if names is None:
        counts = Counter(name for day in days if times[0].date() <= day <= times[-1].date() for name in days[day])
        names = [ANY, *(name for name, count in counts.most_common(MOST_NAMES) if count > 1)]
    codes, dates = pd.factorize(times.date)
    of_dates = [[ANY, *days[date]] if date in days else [] for date in dates]
    flags = np.array([[name in of_date for name in names] for of_date in of_dates], float)[codes]
    values = pd.concat([series.values, pd.DataFrame(flags[series.steps], columns=list(names))], axis=1)
    return replace(series, values=values, future=np.concatenate([series.future, flags[ahead]], 2)), list(names)


def _holidays(country: str, years: range) -> dict:
    code, _, region = country.upper().partition("-")
    try:
        # In one language, so that a model's flags are found again under any locale.
        days = holidays.country_holidays(code, subdiv=region or None, years=years, language="en_US")
    except NotImplementedError as error:
        raise InputError(f'holidays="{country}" is not known: give a code such as US, GB or DE-BY') from error
    return {day: days.get_list(day) for day in days}
