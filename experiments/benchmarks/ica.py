"""The dense ICAs against Picard and scikit-learn: `python -m experiments.benchmarks.ica --data DIR`."""

import statistics
import timeit
import warnings
from collections import defaultdict
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import soundfile
import torch
from picard import picard
from scipy.integrate import quad
from scipy.optimize import brentq
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits

import torchml
from experiments.benchmarks.harness import compare, timed
from experiments.benchmarks.inputs import arguments, laplace_mixture, patches
from experiments.benchmarks.recordings import RECORDINGS, recording
from torchml.data import Data
from torchml.ica.fastica import fixed_point_steps


def mixed_sounds(data):
    sounds = np.column_stack([soundfile.read(path)[0] for path in sorted(data.glob("signals/source*.wav"))])
    return sounds @ np.random.default_rng(0).uniform(size=(3, 3))


INPUTS = {name: partial(recording, name=name) for name in RECORDINGS} | {
    "ecg": lambda data: pd.read_csv(data / "signals/foetal_ecg.csv").to_numpy(),
    "sounds": mixed_sounds,
    "patches": lambda data: patches(data / "scenes", 12, 30_000, "L") * 255,
    "laplace-32": lambda data: laplace_mixture(300_000, 32),
    "laplace-64": lambda data: laplace_mixture(100_000, 64),
}
METHODS = ["extended", "tanh", "fastica", "transform"]
PILOT_ITERATIONS = 4
WIDE_ITERATIONS = 3
TRANSFORMS = 10  # in a run, since one takes milliseconds
GAUSSIAN_LOG_COSH = 0.374567  # FastICA moves each source's E[log cosh y] away from this, up or down


def log_cosh(y):
    return np.logaddexp(y, -y) - np.log(2)


def loss(unmixing, x, extended):
    """The negative log-likelihood of the whitened data, with each source at its best scale and density."""
    sources, total = standardised(unmixing, x), 0.0
    for y in sources:
        sign = np.sign(np.mean(1 - np.tanh(y) ** 2) - np.mean(y * np.tanh(y))) if extended else 1

        def surprise(u, sign=sign):
            return extended * u**2 / 2 + sign * log_cosh(u)

        scale = brentq(
            lambda a, y=y, s=sign: extended * a**2 + s * a * np.mean(y * np.tanh(a * y)) - 1, 0.1, 50, xtol=1e-3
        )
        total += surprise(scale * y).mean() - np.log(scale) + np.log(quad(lambda u: np.exp(-surprise(u)), -40, 40)[0])
    return total - np.linalg.slogdet(sources @ sources.T / len(x))[1] / 2


def standardised(unmixing, x):
    sources = np.asarray(unmixing, np.float64) @ (x - x.mean(0, dtype=np.float64)).T
    return sources / sources.std(1, keepdims=True)


def by_picard(x, seed, max_iter=1000, **options):
    whitening, weights, _ = picard(x.T, ortho=False, tol=1e-5, max_iter=max_iter, random_state=seed, **options)
    return weights @ whitening


def by_scikit_learn(x, seed, max_iter=1000):
    return FastICA(whiten_solver="eigh", tol=1e-4, max_iter=max_iter, random_state=seed).fit(x).components_


def by_scikit_learn_in_float32(x, seed, max_iter=1000):
    """Whitened in float64 first. Its own whitening in float32 takes a recording in volts for singular."""
    centred = x - x.mean(0)
    values, axes = np.linalg.eigh(centred.T @ centred / len(x))
    whitening = axes / np.sqrt(values)
    peer = FastICA(whiten=False, tol=1e-4, max_iter=max_iter, random_state=seed)
    return peer.fit((centred @ whitening).astype(np.float32)).components_ @ whitening.T


def on_best_threads(peer):
    """`peer(seed)` on one thread or on all, whichever does a few iterations sooner."""

    def run(threads, *arguments, **options):
        with threadpool_limits(threads, "blas"):
            return peer(*arguments, **options)

    def pilot(threads):
        with warnings.catch_warnings(action="ignore"):
            seconds, _ = timed(run, threads, 0, max_iter=PILOT_ITERATIONS)
        return seconds

    return partial(run, min([torch.get_num_threads(), 1], key=pilot))


def contenders(method, x, accelerator):
    def ours(make):
        return lambda seed: torchml.fit(make(), x, seed=seed, accelerator=accelerator).unmixing.numpy()

    if method == "fastica":
        peers = {"scikit-learn": partial(by_scikit_learn, x)}
        if x.dtype == np.float64:  # our passes are in float32, so it may have that too
            peers["scikit-learn, float32"] = partial(by_scikit_learn_in_float32, x)
        make = torchml.FastICA
    else:
        peer = partial(by_picard, x, extended=method == "extended")
        peers = {"Picard": peer, "Picard, fastica_it=15": partial(peer, fastica_it=15)}
        make = partial(torchml.NaturalGradientICA, extended=method == "extended")
    return {"torchml": ours(make)} | {name: on_best_threads(peer) for name, peer in peers.items()}


def transformers(x):
    ours = torchml.fit(torchml.FastICA(max_iter=2), x)
    peer = FastICA(whiten_solver="eigh", max_iter=2).fit(x)
    runs = {"torchml": lambda: ours(torch.from_numpy(x)), "scikit-learn": lambda: peer.transform(x)}
    return {name: lambda _, run=run: timeit.timeit(run, number=TRANSFORMS) for name, run in runs.items()}


def wide_iterations():
    """A few iterations on white data, since a whole fit of so many signals takes many minutes."""
    z = torch.empty(100_000, 1024).exponential_(generator=torch.Generator().manual_seed(0)).sub_(1)
    start = np.linalg.qr(np.random.default_rng(0).normal(size=(1024, 1024))).Q

    def ours(_):
        state = {"weights": torch.tensor(start), "solver": {}}
        return list(islice(fixed_point_steps(Data.of(z), state), WIDE_ITERATIONS))

    def peer(_):
        return FastICA(whiten=False, w_init=start.astype(np.float32), max_iter=WIDE_ITERATIONS).fit(z.numpy())

    title = f"{WIDE_ITERATIONS} iterations of FastICA on 100,000 x 1,024, float32"
    compare(title, {"torchml": ours, "scikit-learn": peer}, lambda _: {}, repeats=1)


def quality(method, x, unmixing):
    if method == "transform":
        return {}
    if method == "fastica":
        return {"contrast": abs(log_cosh(standardised(unmixing, x)).mean(1) - GAUSSIAN_LOG_COSH).mean()}
    return {"loss": loss(unmixing, x, method == "extended")}


def main():
    options = arguments(__doc__, [*METHODS, *INPUTS, "wide"])
    if "wide" in options.only:
        wide_iterations()
    if options.only == ["wide"]:
        return
    ratios = defaultdict(list)
    for name in [name for name in INPUTS if name in options.only] or INPUTS:
        x = INPUTS[name](options.data)
        for method in [method for method in METHODS if method in options.only] or METHODS:
            with warnings.catch_warnings(action="ignore"):
                runs = transformers(x) if method == "transform" else contenders(method, x, options.accelerator)
            title = f"{method} on {name}, {x.shape[0]:,} x {x.shape[1]}, {x.dtype}"
            ours, *peers = compare(title, runs, partial(quality, method, x), options.repeats).values()
            group = "recordings" if name in RECORDINGS else "others"
            ratios[method, group].append(min(peer.seconds for peer in peers) / ours.seconds)
    for (method, group), each in ratios.items():
        print(f"{method} on {group}: geometric mean {statistics.geometric_mean(each):.1f}x, lowest {min(each):.1f}x")


if __name__ == "__main__":
    main()
