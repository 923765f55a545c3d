import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchml.forecast.series import repair

CALENDARS = ["15min", "h", "D", "B", "bh", "W", "MS", "ME", "BME", "QS", "YS", "SMS"]


@given(st.sampled_from(CALENDARS), st.integers(0, 999))
def test_gaps_repeats_and_disorder_shift_nothing(calendar, seed):
    random = np.random.default_rng(seed)
    times = pd.date_range(pd.Timestamp("1950-01-01") + pd.Timedelta(days=seed), periods=130, freq=calendar)
    gaps = random.choice(range(1, 119), 3, replace=False)
    kept = np.setdiff1d(range(120), gaps)
    rows = random.permutation([*kept, *kept[:2]])
    series = repair(pd.DataFrame({"y": rows.astype(float)}, times[rows]))
    assert series.values["y"].tolist() == list(range(120)) and series.values.index.equals(times[:120])
    assert set(np.flatnonzero(~series.observed)) == set(gaps) and series.out_of_order > 0
    assert series.repairs["repair"].value_counts().to_dict() == {"gaps filled": 3, "repeated times averaged": 2}
    assert series.following(10).equals(times[120:])


@pytest.mark.parametrize("calendar", CALENDARS)
def test_the_forecast_continues_the_calendar(calendar):
    times = pd.date_range("1990-01-01", periods=100, freq=calendar)
    assert repair(pd.DataFrame({"y": np.arange(80.0)}, times[:80])).following(20).equals(times[80:])


def test_summer_time_leaves_no_gap():
    times = pd.date_range("2024-03-25", periods=24 * 10, freq="h", tz="Europe/Berlin")
    series = repair(pd.DataFrame({"y": np.arange(230.0)}, times[:230]))
    assert series.repairs.empty and series.following(10).equals(times[230:])


def test_uneven_times_need_a_step():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).uniform(0, 48, 500), "h")
    rows = pd.DataFrame({"y": 1.0}, times)
    with pytest.raises(ValueError, match="--every"):
        repair(rows)
    assert len(repair(rows, "1h").values) == 48


def test_several_series_in_one_column_are_noticed():
    with pytest.raises(ValueError, match="several series"):
        repair(pd.DataFrame({"y": np.arange(40.0)}, pd.date_range("2024-01-01", periods=20).repeat(2)))
