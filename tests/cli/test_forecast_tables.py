"""Tables of many series, of transactions, and with a future."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from torchml import files
from torchml.errors import InputError
from torchml.files.options import Reading

DAYS = pd.date_range("2023-01-01", periods=60)
LEVELS = {"007": 10, "B": 100, "C": 1000}


def forecast(shell, table, options=""):
    table.to_csv("in.csv", index=False)
    shell.succeeds(f"forecast in.csv --out run --overwrite {options}")
    return pd.read_csv("run/forecast.csv", dtype={"shop": str})


def long(times=DAYS, levels=LEVELS):
    random = np.random.default_rng(0)
    parts = [{"shop": name, "ds": times, "y": random.poisson(level, len(times))} for name, level in levels.items()]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


@pytest.mark.parametrize(
    ("table", "following"),
    [(long(), "2023-03-02"), (long().drop(range(45)), "2023-03-02"), (long(range(1, 61)), 61)],
    ids=["dates", "one starts late", "steps"],
)
def test_each_id_gets_its_forecast(shell, table, following):
    found = forecast(shell, table)
    assert list(found) == ["shop", "time", "forecast", "lower", "upper"] and set(found["time"]) == {following}
    assert found.set_index("shop")["forecast"].to_dict() == pytest.approx(LEVELS, rel=0.3)


def test_a_wide_table_is_forecast_whole_and_its_model_serves_other_series(shell):
    found = forecast(shell, long().pivot(index="ds", columns="shop", values="y").reset_index(), "--no-backtest")
    assert found["forecast"].tolist() == pytest.approx([10, 100, 1000], rel=0.3) and found["series"][2] == "C"
    long(levels={"new": 5e6, "newer": 50}).to_csv("other.csv", index=False)
    shell.succeeds("apply run other.csv --out again")
    assert pd.read_csv("again/forecast.csv")["forecast"].tolist() == pytest.approx([5e6, 50], rel=0.2)


@pytest.mark.parametrize(
    ("change", "ids"),
    [
        (lambda table: table.assign(shop=np.repeat([3, 17, 18], 60)), ["shop"]),
        (lambda table: table.assign(shop=np.repeat([3, 17, 18], 60)).sort_values("ds"), ["shop"]),
        (lambda table: table.assign(shop=np.repeat([3, 17, 18], 60))[["ds", "y", "shop"]], ["shop"]),
        (lambda table: pd.concat([table.assign(item="x"), table.assign(item="y")]), ["shop", "item"]),
        (lambda table: table[:60].assign(shop=np.resize(["sun", "rain"], 60)), []),
    ],
)
def test_the_ids_are_found(tmp_path, change, ids):
    change(long()).to_csv(tmp_path / "in.csv", index=False)
    layout = files.SeriesLayout.find(files.read_table(tmp_path / "in.csv"), 1, None, None, None, None)
    assert (layout.ids, layout.columns) == (ids, ["y"])


@pytest.mark.parametrize(("times", "following"), [(range(2001, 2021), 2021), (DAYS[:20].astype(str), "2023-01-21")])
def test_a_table_may_have_a_row_for_each_series(shell, times, following):
    found = forecast(shell, long(times).pivot(index="shop", columns="ds", values="y").reset_index(), "--no-backtest")
    assert found.set_index("shop")["forecast"].to_dict() == pytest.approx(LEVELS, rel=0.4)
    assert set(found["time"]) == {following}
    shell.succeeds("apply run in.csv --out again")
    pd.testing.assert_frame_equal(pd.read_csv("again/forecast.csv", dtype={"shop": str}), found)


def test_a_model_of_a_long_table_serves_a_wide_one(shell):
    forecast(shell, long(), "--no-backtest")
    long().pivot(index="ds", columns="shop", values="y").to_csv("wide.csv")
    shell.succeeds("apply run wide.csv --out again")
    assert pd.read_csv("again/forecast.csv")["forecast"].tolist() == pytest.approx([10, 100, 1000], rel=0.3)


@pytest.mark.parametrize(("others", "horizon", "known"), [(["B"], 5, ["B"]), (["B", "C", "rare"], 1, [])])
def test_inputs_are_told_from_series_that_outlast_another(tmp_path, others, horizon, known):
    table = long().pivot(index="ds", columns="shop", values="y").assign(rare=np.arange(60) % 7 // 6)
    table[others].assign(y=table["007"][:55]).to_csv(tmp_path / "in.csv")
    layout = files.SeriesLayout.find(files.read_table(tmp_path / "in.csv"), horizon, None, None, None, None)
    assert (layout.known, layout.wide) == (known, not known)


def test_days_keep_their_zone_across_summer_time(shell):
    days = pd.date_range("2024-03-01", "2024-10-24", tz="Europe/Berlin")
    table = pd.DataFrame({"time": days, "y": 100 + 50 * (days.day_of_week == 0)})
    found = forecast(shell, table, "--horizon 4 --no-backtest")
    assert found["time"][[0, 3]].tolist() == ["2024-10-25 00:00:00+02:00", "2024-10-28 00:00:00+01:00"]
    assert found["forecast"].tolist() == pytest.approx([100, 100, 100, 150], rel=0.01)


def test_the_calendar_tells_the_cycle_of_two_years(shell):
    sales = np.resize([80, 78, 90, 95, 98, 112, 120, 114, 102, 106, 138, 220], 24) + np.arange(24) % 5
    table = pd.DataFrame({"month": pd.period_range("2021-01", periods=24, freq="M"), "sales": sales})
    assert forecast(shell, table, "--horizon 12")["forecast"][[0, 11]].tolist() == pytest.approx([82, 222], rel=0.06)
    said = shell.capsys.readouterr().out
    assert "a year (12 steps)" in said and "lost to the seasonal naive forecast" in said


@pytest.mark.parametrize(("per_day", "unit", "every"), [(0.3, "D", ""), (10, "min", "--every 1D")])
def test_transactions_are_added_up_and_never_averaged_unasked(shell, per_day, unit, every):
    random = np.random.default_rng(0)
    offsets = pd.to_timedelta(np.sort(random.uniform(0, 140, int(140 * per_day))), "D").floor(unit).unique()
    table = pd.DataFrame({"sold_at": DAYS[0] + offsets, "units": random.integers(1, 4, len(offsets))})
    found = forecast(shell, table, f"{every} --aggregate sum --horizon 7 --no-backtest")
    assert found["forecast"].mean() == pytest.approx(table["units"].sum() / 140, rel=0.3)
    assert "--aggregate sum" in shell.fails(f"forecast in.csv {every}")


def shop():
    days = pd.date_range("2021-01-01", "2024-12-31")
    holiday = days.strftime("%m-%d").isin(["01-01", "05-01", "10-03", "12-25", "12-26"])
    rush = np.where((days.month == 12) & (days.day > 9) & (days.day < 25), 1.8, 1)
    rate = np.array([130, 120, 125, 135, 170, 240, 0])[days.day_of_week] * rush * ~holiday
    orders = np.where(days < "2024-12-04", np.random.default_rng(0).poisson(rate), np.nan)
    return pd.DataFrame({"date": days, "orders": orders, "holiday": holiday.astype(int)}), rate[-28:]


@pytest.mark.parametrize("options", ["", "--column orders --inputs none --holidays DE"])
def test_the_december_rush_and_the_closed_days_are_foreseen(shell, options):
    table, rate = shop()
    found = forecast(shell, table, f"--horizon 28 --no-backtest --set n_maps=0 {options}")["forecast"]
    assert (found[rate == 0] < 1).all() and found[10] == pytest.approx(rate[10], rel=0.15)
    assert np.abs(found - rate).mean() < 18
    assert json.loads(Path("run/metrics.json").read_text())["known_inputs"]
    shell.succeeds("apply run in.csv --horizon 23 --out again")
    np.testing.assert_allclose(pd.read_csv("again/forecast.csv")["forecast"], found[:23], rtol=0.01)


def test_a_future_that_stops_short_is_an_error(shell):
    shop()[0].to_csv("in.csv", index=False)
    assert "known for 28 of the 40 steps" in shell.fails("forecast in.csv --horizon 40")


def read(tmp_path, table, aggregate=None):
    table.to_csv(tmp_path / "in.csv", index=False)
    table = files.read_table(tmp_path / "in.csv", Reading(header=1))
    layout = files.SeriesLayout.find(table, 1, None, None, None, None)
    return files.read_series(table, replace(layout, aggregate=aggregate), 1)[0]


WEEKS = pd.date_range("2020-10-05", periods=20, freq="7D")  # 2020 has a week 53
MONTHS = pd.date_range("2022-01-01", periods=20, freq="MS")
QUARTERS = pd.period_range("2019Q1", periods=20, freq="Q")
SPELLINGS = [
    (WEEKS, WEEKS.strftime("%G-W%V")),
    (WEEKS, WEEKS.strftime("%G%V")),
    (MONTHS, MONTHS.strftime("%Y%m")),
    (MONTHS, MONTHS.strftime("%b %Y")),
    (MONTHS, MONTHS.strftime("%b-%y")),
    (QUARTERS.to_timestamp(), QUARTERS.strftime("Q%q %Y")),
]


@pytest.mark.parametrize(("times", "written"), SPELLINGS, ids=[written[0] for _, written in SPELLINGS])
def test_a_planners_periods_are_read_down_and_across(tmp_path, times, written):
    down = long(written).rename(columns={"ds": "Period"})
    across = down.pivot(index="shop", columns="Period", values="y")[written].reset_index()
    for series in read(tmp_path, down), read(tmp_path, across):
        assert list(series.times(series.steps)) == 3 * list(times)
        assert series.values.iloc[:, 0].tolist() == down["y"].tolist()


@pytest.mark.parametrize(
    ("times", "parts"),
    [
        (WEEKS, {"Year": WEEKS.strftime("%G"), "Week": WEEKS.strftime("%V").astype(int)}),
        (QUARTERS.to_timestamp(), {"Year": QUARTERS.year, "Quarter": QUARTERS.strftime("Q%q")}),
        (range(1, 21), {"Week": range(1, 21)}),
    ],
)
def test_weeks_and_quarters_may_have_a_column_of_their_own(tmp_path, times, parts):
    table = pd.DataFrame(parts).merge(pd.DataFrame({"shop": list(LEVELS)}), how="cross").assign(y=np.arange(60) % 7)
    series = read(tmp_path, table)
    assert list(series.ids) == ["shop"] and list(series.times(series.steps)) == 3 * list(times)


def test_series_under_unknown_periods_are_not_taken_for_one(tmp_path):
    with pytest.raises(InputError, match="--time none, and --id shop"):
        read(tmp_path, long([f"FY24 P{n}" for n in range(1, 13)]).rename(columns={"ds": "Period"}))


def test_a_week_that_its_year_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="'2023-W53' is no ISO week"):
        read(tmp_path, long([f"2023-W{n}" for n in range(40, 54)]))


def test_rows_are_named_by_a_number_too_where_their_labels_repeat(tmp_path):
    table = pd.DataFrame({"shop": ["A", "A", "B"], "article": [5, 8, 5]} | {str(day): [1, 2, 3] for day in DAYS.date})
    assert read(tmp_path, table.assign(total=[60, 120, 180])).ids.to_dict("list") == {
        "shop": ["A", "A", "B"],
        "article": ["5", "8", "5"],
    }


def test_a_series_that_ends_early_is_named(tmp_path):
    assert "forecast from there (1): C at 2023-02-19" in "".join(read(tmp_path, long()[:-10]).describe())


@pytest.mark.parametrize(("index", "columns"), [("ds", "shop"), ("shop", "ds")])
def test_a_pivot_tables_blanks_are_days_without_a_sale(tmp_path, index, columns):
    sales = long(DAYS.astype(str), {"A": 1, "B": 1, "C": 20})
    pivot = sales[sales["y"] > 0].pivot(index=index, columns=columns, values="y").reset_index()
    values = read(tmp_path, pivot, "sum").values.iloc[:, 0]
    assert values.notna().all() and values.sum() == sales["y"].sum()
    with pytest.raises(InputError, match="--aggregate sum"):
        read(tmp_path, pivot)


def test_weeks_and_their_days_are_one_series(tmp_path):
    table = pd.DataFrame({"week": np.arange(60) // 7, "day": DAYS.day_name(), "y": np.arange(60) % 5})
    table.to_csv(tmp_path / "in.csv", index=False)
    layout = files.SeriesLayout.find(files.read_table(tmp_path / "in.csv"), 1, "y", None, None, None)
    assert (layout.time, layout.ids) == ([], [])


@pytest.mark.parametrize(
    "parts",
    [
        {"week": DAYS.strftime("%U").astype(int), "day": DAYS.day_name()},
        {"day": np.arange(60) // 12 + 1, "hour": np.arange(60) % 12 * 2},
        {"visits_per_month": np.random.default_rng(0).integers(12_000_000, 18_000_000, 60)},
    ],
    ids=lambda parts: ",".join(parts),
)
def test_parts_of_a_time_and_large_amounts_leave_one_series_in_its_order(tmp_path, parts):
    pd.DataFrame(parts).assign(y=np.sin(np.arange(60))).to_csv(tmp_path / "in.csv", index=False)
    layout = files.SeriesLayout.find(files.read_table(tmp_path / "in.csv"), 1, "y", None, None, None)
    assert layout.time == layout.ids == []


def test_the_days_of_numbered_weeks_are_not_seven_series(tmp_path):
    parts = {"year": DAYS.year, "week": DAYS.strftime("%U").astype(int), "weekday": DAYS.day_name()}
    with pytest.raises(InputError, match="'weekday' do not tell the date"):
        read(tmp_path, pd.DataFrame(parts).assign(y=np.sin(np.arange(60))))


def test_financial_years_are_not_weeks(tmp_path):
    series = read(tmp_path, long([f"20{year}-{year + 1}" for year in range(12, 24)]))
    assert list(series.times(series.steps)) == 3 * list(pd.date_range("2012", "2023", freq="YS"))


def test_weeks_of_another_calendar_are_not_to_be_skipped(tmp_path):
    with pytest.raises(InputError, match=r"2023 has no ISO week 53.*--time none"):
        read(tmp_path, pd.DataFrame({"year": 2023, "week": range(1, 54), "y": np.arange(53) % 7}))
