"""The forecaster on six competition sets, what its members add, and its speed beside statsforecast's AutoETS.

python -m experiments.competitions FOLDER [accuracy] [ablation] [alone] [speed] [scale]

FOLDER holds long tables of series, step, value and part (train or test). docs/benchmarks.md names their sources.
statsforecast needs an older pandas, so `alone` and `speed` run it with the Python that --peer names.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import torchml
from experiments.benchmarks.harness import peak_memory
from torchml import Forecaster

SAMPLE = 150  # series that are fitted one at a time


class Competition(NamedTuple):
    horizon: int
    period: int
    lag: int  # of the naive forecast that MASE divides by
    classical: float  # the best published MASE of AutoETS, AutoTheta and AutoARIMA (fev and GIFT-Eval)
    best: float  # the best published MASE of any model, pretrained ones too


SETS = {
    "m3_monthly": Competition(18, 12, 12, 0.855, 0.829),
    "m3_yearly": Competition(6, 1, 1, 2.610, 2.610),
    "m4_hourly": Competition(48, 24, 24, 1.030, 0.788),
    "m3_quarterly": Competition(8, 4, 4, 1.119, 1.119),
    "tourism_monthly": Competition(24, 12, 12, 1.483, 1.429),
    "nn5": Competition(56, 7, 1, 0.956, 0.548),
}


def read(folder: Path, name: str) -> tuple[list[np.ndarray], np.ndarray]:
    rows = pd.read_csv(folder / f"{name}.csv.gz")
    train, test = (rows[rows["part"] == part].groupby("series", sort=False)["value"] for part in ("train", "test"))
    return [values.to_numpy(float) for _, values in train], np.stack([values.to_numpy(float) for _, values in test])


def mase(name: str, histories: list[np.ndarray], truth: np.ndarray, forecast: object) -> float:
    lag = SETS[name].lag
    scales = [np.abs(history[lag:] - history[:-lag]).mean() for history in histories]
    return float(np.mean(np.abs(np.asarray(forecast) - truth).mean(1) / scales))


def fitted(name: str, histories: object, **settings: object) -> Forecaster:
    horizon, period, *_ = SETS[name]
    return torchml.fit(Forecaster(horizon, periods=[period] if period > 1 else [], **settings), histories)


def auto_ets(name: str, histories: list[np.ndarray], peer: str) -> dict:
    """Its `forecasts`, and the `seconds` that they took on all cores."""
    task = {"histories": [history.tolist() for history in histories], **SETS[name]._asdict()}
    script = Path(__file__).with_name("auto_ets.py")
    done = subprocess.run([peer, script], input=json.dumps(task), text=True, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def accuracy(folder: Path, _: str) -> None:
    ratios = []
    for name, competition in SETS.items():
        histories, truth = read(folder, name)
        forecast, lower, upper = (each.numpy() for each in fitted(name, histories).outlook(histories))
        error, held = mase(name, histories, truth, forecast), np.mean((lower <= truth) & (truth <= upper))
        ratios.append(error / competition.classical)
        print(f"{name}: MASE {error:.3f}, {ratios[-1]:.3f} of the classical peers', intervals hold {held:.1%}")
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.3f}")


def ablation(folder: Path, _: str) -> None:
    for name in SETS:
        histories, truth = read(folder, name)
        linear = fitted(name, histories, n_maps=0)
        errors = {"without maps": mase(name, histories, truth, linear.forecast(histories))}
        for member, shares in ("damped alone", [1.0, 0, 0, 0]), ("Theta alone", [0, 1.0, 0, 0]):
            linear.predictor.blend.shares[:, :, 0] = linear.predictor.blend.shares.new_tensor(shares)
            errors[member] = mase(name, histories, truth, linear.forecast(histories))
        print(name, {member: round(error, 3) for member, error in errors.items()}, flush=True)


def alone(folder: Path, peer: str) -> None:
    for name in ("m3_monthly", "m3_quarterly", "m3_yearly"):
        histories, truth = read(folder, name)
        chosen = np.random.default_rng(0).permutation(len(histories))[:SAMPLE]
        histories, truth = [histories[number] for number in chosen], truth[chosen]
        forecast, lower, upper = np.stack([np.stack(fitted(name, each).outlook(each)) for each in histories], 1)
        ours = mase(name, histories, truth, forecast)
        theirs = mase(name, histories, truth, auto_ets(name, histories, peer)["forecasts"])
        held = np.mean((lower <= truth) & (truth <= upper))
        print(f"{name}: MASE {ours:.3f} and AutoETS {theirs:.3f}, {ours / theirs:.3f}; intervals hold {held:.1%}")


def speed(folder: Path, peer: str) -> None:
    histories, truth = read(folder, "m3_monthly")
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        fitted("m3_monthly", histories).outlook(histories)
        seconds.append(time.perf_counter() - started)
    print(f"Forecaster: {np.round(seconds, 2)} s", flush=True)
    theirs = auto_ets("m3_monthly", histories, peer)
    error = mase("m3_monthly", histories, truth, theirs["forecasts"])
    ratio = theirs["seconds"] / statistics.median(seconds)
    print(f"AutoETS: {theirs['seconds']:.1f} s, {ratio:.1f} times as long, for a MASE of {error:.3f}")


def scale(*_: object) -> None:
    random, shape = np.random.default_rng(0), (100_000, 100)
    seasons = 1 + 0.2 * np.sin(np.arange(100) * np.pi / 6 + random.uniform(0, 7, (shape[0], 1)))
    walks = np.exp(random.normal(0, 0.02, shape).cumsum(1) + random.normal(0, 0.05, shape))
    histories = list(10 ** random.uniform(0, 5, (shape[0], 1)) * seasons * walks)
    with peak_memory() as peak:
        started = time.perf_counter()
        torchml.fit(Forecaster(12), histories).outlook(histories)
    print(f"100,000 series of 100 steps: {time.perf_counter() - started:.0f} s and {peak[0] / 1e6:.0f} MB")


PARTS = {"accuracy": accuracy, "ablation": ablation, "alone": alone, "speed": speed, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--peer", default=sys.executable, help="a Python that has statsforecast")
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part](given.folder, given.peer)
