"""The forecaster against tuned peers, what each of its parts contributes, and 48 hours of electricity demand.

python -m experiments.forecast FOLDER [peers] [others] [ablation] [pjme]

FOLDER holds the series. docs/benchmarks.md names their sources.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from reservoirpy.nodes import Reservoir
from scipy.integrate import odeint
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

import torchml
from experiments.benchmarks.harness import peak_memory
from torchml import Forecaster
from torchml.forecast import repair
from torchml.forecast.backtest import backtest

Series = dict[str, tuple[np.ndarray, int]]  # the values, and how many of them train
Candidates = Iterator[tuple[np.ndarray, object]]  # features known at each step, and a regressor
RESERVOIR = 300  # units


def published(folder: Path) -> Series:
    laser = np.concatenate([np.loadtxt(folder / f"santafe_A.{part}") for part in ("dat", "cont")])
    return {
        "Laser": (laser[:3000], 2000),
        "Mackey-Glass": (np.loadtxt(folder / "mackey_glass.dat"), 3000),
        "Demand": (pd.read_csv(folder / "taylor_halfhourly_demand.csv").iloc[:, -1].to_numpy(float), 3024),
    }


def further(folder: Path) -> Series:
    def lorenz(p: np.ndarray, _: float) -> list[float]:
        return [10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1], p[0] * p[1] - 8 / 3 * p[2]]

    random, threshold = np.random.default_rng(0), [0.0]
    for shock in random.normal(size=3000):
        threshold.append((0.8 if threshold[-1] < 0.5 else -0.6) * threshold[-1] + shock)
    air = pd.read_csv(folder / "AirQualityUCI_semicolon.csv", sep=";", decimal=",", na_values=-200).iloc[:4000]
    return {
        "Sunspots": (pd.read_csv(folder / "SN_m_tot_V2.0.csv", sep=";", header=None)[3].to_numpy(), 2400),
        "Temperature": (air["T"].interpolate().to_numpy(), 3000),
        "Benzene": (air["C6H6(GT)"].interpolate().to_numpy(), 3000),
        "Noisy Lorenz": (odeint(lorenz, [1, 1, 20], np.arange(3000) / 10)[:, 0] + random.normal(0, 0.1, 3000), 2000),
        "Threshold AR": (np.array(threshold), 2000),
    }


def lags(z: np.ndarray, n: int) -> np.ndarray:
    return sliding_window_view(np.pad(z, (n - 1, 0)), n)


def autoregressions(z: np.ndarray) -> Candidates:
    for n, alpha in product((2, 4, 8, 16, 32, 64, 170, 340), (1e-6, 1e-2, 1)):
        yield lags(z, n), Ridge(alpha)


def perceptrons(z: np.ndarray) -> Candidates:
    for n, alpha in product((4, 8, 16, 50), (1e-4, 1e-1)):
        yield (
            lags(z, n),
            MLPRegressor(
                hidden_layer_sizes=32, activation="tanh", solver="lbfgs", alpha=alpha, max_iter=600, random_state=0
            ),
        )


def reservoirs(z: np.ndarray) -> Candidates:
    for radius, leak, gain in product((0.6, 1.0), (0.5, 1.0), (0.1, 0.5, 1.0)):
        states = np.column_stack(
            [Reservoir(RESERVOIR, sr=radius, lr=leak, input_scaling=gain, seed=0).run(z[:, None]), z]
        )
        yield from ((states, Ridge(alpha)) for alpha in (1e-8, 1e-5, 1e-2, 1))


def tuned(candidates: Callable[[np.ndarray], Candidates], values: np.ndarray, n: int) -> float:
    """The one-step NMSE after step `n` of the candidate that is best on the last fifth before it."""
    z = (values - values[:n].mean()) / values[:n].std()

    def error(candidate: tuple, cut: int, end: int) -> float:
        x, regressor = candidate
        start = x.shape[1] if x.shape[1] != RESERVOIR + 1 else 100  # until the lags or the states have filled
        regressor.fit(x[start : cut - 1], z[start + 1 : cut])
        return np.mean((regressor.predict(x[cut - 1 : end - 1]) - z[cut:end]) ** 2) / z[cut:end].var()

    with warnings.catch_warnings(action="ignore"):
        return error(min(candidates(z), key=lambda each: error(each, n * 4 // 5, n)), n, len(z))


def ours(make: Callable[[], Forecaster], values: np.ndarray, n: int) -> float:
    result = backtest(lambda past: torchml.fit(make(), past), values, start=n, stride=1)
    return result.scores()["forecast"]["rmse"] ** 2 / values[n:].var()


def table(methods: dict[str, Callable[[np.ndarray, int], float]], series: Series) -> pd.DataFrame:
    errors, seconds = pd.DataFrame(), pd.DataFrame()
    for (method, score), (name, (values, n)) in product(methods.items(), series.items()):
        started = time.perf_counter()
        errors.loc[method, name] = score(values, n)
        seconds.loc[method, name] = time.perf_counter() - started
    print(f"\nOne-step NMSE\n{errors.to_string(float_format='{:.2e}'.format)}\nSeconds\n{seconds.round(1)}", flush=True)
    return errors


def against_peers(series: Callable[[Path], Series], folder: Path) -> None:
    peers = {"Autoregression": autoregressions, "MLP": perceptrons, "reservoirpy": reservoirs}
    methods = {"Forecaster": partial(ours, Forecaster)} | {name: partial(tuned, each) for name, each in peers.items()}
    errors = table(methods, series(folder))
    ratios = errors.iloc[0] / errors.iloc[1:].min()
    print(f"Over the best peer: {ratios.round(4).to_dict()}, geometric mean {statistics.geometric_mean(ratios):.3f}")


def ablation(folder: Path) -> None:
    steps = {
        "One unit": partial(Forecaster.paper, units=1, leak=1, step=1),
        "A map": partial(Forecaster.paper, leak=1, step=1),
        "A map with a leak (the paper)": Forecaster.paper,
        "The default": Forecaster,
        "without the leak": partial(Forecaster, leak=1),
        "without blending": partial(Forecaster, blend=False),
        "without averaging maps": partial(Forecaster, n_maps=1),
        "without the autoregression": partial(Forecaster, autoregression=False),
        "without the smoothers and shared maps": partial(Forecaster, robust=False),
        "without maps": partial(Forecaster, n_maps=0),
    }
    table({name: partial(ours, make) for name, make in steps.items()}, published(folder))


def pjme(folder: Path) -> None:
    """The last 182 consecutive windows of 48 hours."""
    rows = pd.read_csv(folder / "PJME_hourly.csv", index_col=0)
    (series,) = repair(rows.set_axis(pd.to_datetime(rows.index, dayfirst=True))).histories()

    def train(past: np.ndarray) -> Forecaster:
        with peak_memory() as peak:
            started = time.perf_counter()
            model = torchml.fit(Forecaster(48), past)
        print(f"\nPJME: fitted in {time.perf_counter() - started:.0f} s and {peak[0] / 1e6:.0f} MB")
        return model

    print(backtest(train, series, start=-182 * 48, stride=48).scores())


PARTS = {
    "peers": partial(against_peers, published),
    "others": partial(against_peers, further),
    "ablation": ablation,
    "pjme": pjme,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part](given.folder)
