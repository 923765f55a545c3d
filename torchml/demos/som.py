"""Kinds of day in made-up weather with gaps."""

from pathlib import Path

import numpy as np
import pandas as pd

from torchml.cli.run import Run
from torchml.cli.som import command
from torchml.scores import Matching

N_DAYS, N_LATER_DAYS, GAP_SHARE = 1200, 300, 0.03
COLUMNS = ["temperature", "humidity", "pressure", "wind"]
CENTRES = np.array([[5, 80, 1030, 12], [28, 25, 1020, 16], [14, 88, 995, 45], [-8, 55, 1005, 30]])
SPREADS = [3, 4, 4, 3]
SKIES = np.array(["fog", "clear", "rain", "snow"])  # of most days of each kind
USUAL_SKY = 0.9


def write_days(path: Path, n_days: int, seed: int) -> np.ndarray:
    """Returns each day's kind."""
    random = np.random.default_rng(seed)
    kinds = random.integers(len(CENTRES), size=n_days)
    days = pd.DataFrame(random.normal(CENTRES[kinds], SPREADS), columns=COLUMNS).round(1)
    days["sky"] = np.where(random.random(n_days) < USUAL_SKY, SKIES[kinds], "cloud")
    days.mask(random.random(days.shape) < GAP_SHARE).to_csv(path, index=False)
    return kinds


def demo(folder: Path) -> str:
    kinds = write_days(folder / "weather.csv", N_DAYS, seed=0)
    write_days(folder / "weather_later.csv", N_LATER_DAYS, seed=1)
    found = command(folder / "weather.csv", Run(folder / "som"), validation=folder / "weather_later.csv")
    accuracy = Matching.of(kinds, pd.read_csv(folder / "som" / "assignments.csv")["cluster"]).accuracy
    return (
        f"A SOM found {found['clusters']} kinds of day in made-up weather, placed {accuracy:.0%} of the days in "
        f"the right one, and filled {found['gaps']} gaps."
    )
