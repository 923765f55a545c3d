"""Eight weeks of made-up demand, with a few hours missing."""

from pathlib import Path

import numpy as np
import pandas as pd

from torchml.cli.forecast import command
from torchml.cli.run import Run


def demo(folder: Path) -> str:
    times, random = pd.date_range("2025-01-06", periods=24 * 7 * 8, freq="h"), np.random.default_rng(0)
    daytime = np.exp(-(((times.hour - 13) / 4.5) ** 2)) * np.where(times.day_of_week < 5, 40, 15)
    weather = np.convolve(random.normal(size=len(times)), 0.97 ** np.arange(200))[: len(times)]
    demand = pd.DataFrame({"time": times, "demand": (60 + daytime + weather).round(1)})
    demand.drop([300, 301, 900]).to_csv(folder / "demand.csv", index=False)
    scores = command(folder / "demand.csv", Run(folder / "forecast"), horizon=24)["backtest"]
    ours, naive = scores["forecast"]["mae"], scores["seasonal_naive"]["mae"]
    return (
        f"The forecaster missed a day of made-up demand by {ours:.1f}, where repeating last week missed by {naive:.1f}."
    )
