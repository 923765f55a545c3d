import json

import numpy as np
import pandas as pd
import pytest

from torchml.cli import main


def sales(n, pattern="%d-%m-%Y"):
    days = pd.bdate_range("2023-01-02", periods=n)
    return pd.DataFrame({"day": days.strftime(pattern), "sales": 100 + np.arange(n) + 10.0 * days.day_of_week})


def test_a_damaged_series_is_repaired_forecast_and_applied(tmp_path, capsys):
    truth, run = sales(130, "%Y-%m-%d"), tmp_path / "run"
    sales(100).drop(7).sample(frac=1, random_state=0).to_csv(tmp_path / "in.csv", index=False)
    assert main(["forecast", str(tmp_path / "in.csv"), "--horizon", "6", "--out", str(run)]) == 0
    assert "gaps filled (1): 2023-01-11" in capsys.readouterr().out
    scores = json.loads((run / "metrics.json").read_text())["backtest"]
    assert scores["forecast"]["mae"] < scores["seasonal_naive"]["mae"] and "autoregression" in scores

    sales(120)[["sales", "day"]].to_csv(tmp_path / "newer.csv", index=False)
    assert main(["apply", str(run), str(tmp_path / "newer.csv"), "--out", str(tmp_path / "again")]) == 0
    for folder, expected in (run, truth[100:106]), (tmp_path / "again", truth[120:126]):
        found = pd.read_csv(folder / "forecast.csv")
        assert list(found) == ["time", "forecast", "lower", "upper"] and found["time"].tolist() == list(expected["day"])
        np.testing.assert_allclose(found["forecast"], expected["sales"], atol=1)
        assert found["forecast"].between(found["lower"], found["upper"]).all()


def test_day_or_month_first_must_be_settled(tmp_path, capsys):
    days = [f"{day:02}-{month:02}-2002" for month in range(1, 13) for day in range(1, 13)]
    pd.DataFrame({"day": days, "y": np.arange(144.0) ** 0.5}).to_csv(tmp_path / "in.csv", index=False)
    assert main(["forecast", str(tmp_path / "in.csv"), "--out", str(tmp_path / "run")]) == 1
    assert "--dates" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--horizon 40 --paper", "at least 80 steps"),
        ("--holidays XX", "--holidays XX"),
        ("--periods x", "--periods"),
        ("--column profit", "profit"),
        ("--every soon", "1h"),
    ],
)
def test_bad_options_end_in_one_line(tmp_path, capsys, options, words):
    sales(50).to_csv(tmp_path / "in.csv", index=False)
    assert main(["forecast", str(tmp_path / "in.csv"), "--out", str(tmp_path / "run"), *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
