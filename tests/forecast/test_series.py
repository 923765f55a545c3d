import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchml.forecast import repair

CALENDARS = ["15min", "h", "D", "B", "bh", "W", "MS", "ME", "BME", "QS", "YS", "SMS"]


def following(series, horizon):
    return series.times(series.following(horizon))


@given(st.sampled_from(CALENDARS), st.integers(0, 999))
def test_gaps_repeats_and_disorder_shift_nothing(calendar, seed):
    random = np.random.default_rng(seed)
    times = pd.date_range(pd.Timestamp("1950-01-01") + pd.Timedelta(days=seed), periods=130, freq=calendar)
    gaps = random.choice(range(1, 119), 3, replace=False)
    kept = np.setdiff1d(range(120), gaps)
    rows = random.permutation([*kept, *kept[:2]])
    series = repair(pd.DataFrame({"y": rows.astype(float)}, times[rows]))
    assert series.histories(filled=True)[0][:, 0].tolist() == list(range(120))
    assert series.times(series.steps).equals(times[:120])
    assert set(np.flatnonzero(series.values["y"].isna())) == set(gaps) and series.out_of_order > 0
    assert series.repairs["repair"].value_counts().to_dict() == {"gaps filled": 3, "repeated times averaged": 2}
    assert following(series, 10).equals(times[120:])


@pytest.mark.parametrize("calendar", CALENDARS)
def test_the_forecast_continues_the_calendar(calendar):
    times = pd.date_range("1990-01-01", periods=100, freq=calendar)
    assert following(repair(pd.DataFrame({"y": np.arange(80.0)}, times[:80])), 20).equals(times[80:])


def test_summer_time_leaves_no_gap():
    times = pd.date_range("2024-03-25", periods=24 * 10, freq="h", tz="Europe/Berlin")
    series = repair(pd.DataFrame({"y": np.arange(230.0)}, times[:230]))
    assert series.repairs.empty and following(series, 10).equals(times[230:])


def test_uneven_times_need_a_step():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).uniform(0, 48, 500), "h")
    rows = pd.DataFrame({"y": 20.5}, times)
    with pytest.raises(ValueError, match="every="):
        repair(rows)
    assert len(repair(rows, "1h").values) == 48


def test_several_series_in_one_column_are_noticed():
    with pytest.raises(ValueError, match="several series"):
        repair(pd.DataFrame({"y": np.arange(40.0)}, pd.date_range("2024-01-01", periods=20).repeat(2)))


@pytest.mark.parametrize("seed", range(3))
def test_many_series_are_repaired_as_each_would_be_alone(seed):
    random, days = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=60)
    parts = {}
    for name in "abc":
        start, stop = random.integers(20), random.integers(40, 60)
        parts[name] = pd.DataFrame({"y": random.normal(size=60), "id": name}, days)[start:stop].drop(days[25])
    together = repair(pd.concat(parts.values()).sample(frac=1, random_state=seed), ids=["id"])
    for number, name in enumerate(together.ids["id"]):
        alone = repair(parts[name][["y"]])
        np.testing.assert_array_equal(together.histories()[number], alone.histories()[0])
        assert together.times(together.following(2)[number]).equals(following(alone, 2))


def test_totals_keep_every_sale_and_leave_out_a_month_that_is_not_over():
    days = pd.date_range("2023-01-01", "2023-09-10")
    series = repair(pd.DataFrame({"y": 1.0}, days), "MS", "sum")
    assert series.values["y"].tolist() == [31, 28, 31, 30, 31, 30, 31, 31]
    assert series.repairs["repair"].tolist() == ["incomplete steps at the ends left out"]


def test_a_product_that_has_stopped_selling_has_totals_of_zero():
    days = pd.date_range("2024-01-01", periods=10)
    rows = pd.DataFrame({"y": 2.0, "id": ["a"] * 10 + ["b"] * 3}, days.append(days[[2, 2, 4]]))
    assert repair(rows, aggregate="sum", ids=["id"]).histories()[1][:, 0].tolist() == [4, 0, 2, 0, 0, 0, 0, 0]


def test_a_sensor_at_uneven_times_is_averaged_without_being_asked():
    random = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(random.uniform(0, 48, 500)), "h")
    readings = pd.DataFrame({"ppm": (600 + random.normal(size=500).cumsum() * 5).round()}, times)
    np.testing.assert_allclose(repair(readings, "1h").values["ppm"], readings["ppm"].resample("1h").mean())


@pytest.mark.parametrize("every", [None, "1D"])
def test_sales_of_one_item_each_are_not_averaged(every):
    sold = np.random.default_rng(0).poisson(5, 60) + 1
    rows = pd.DataFrame({"quantity": 1}, pd.date_range("2024-01-01", periods=60).repeat(sold))
    with pytest.raises(ValueError, match="transactions"):
        repair(rows, every)
    assert repair(rows, every, "sum").values["quantity"].tolist() == sold.tolist()
