"""The dense ICAs against Picard, MNE and scikit-learn: `python -m experiments.benchmarks.ica --data DIR`."""

import statistics
from collections import defaultdict

import numpy as np
from mne.preprocessing import infomax
from picard import picard
from scipy.integrate import quad
from scipy.optimize import brentq
from sklearn.decomposition import PCA, FastICA

import torchml
from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments, laplace_mixture, patches

INPUTS = {
    "eeg": lambda data: np.load(data / "signals/eeg.npy"),
    "patches": lambda data: patches(data / "scenes", 12, 30_000, "L") * 255,
    "laplace-32": lambda data: laplace_mixture(300_000, 32),
    "laplace-64": lambda data: laplace_mixture(100_000, 64),
}
METHODS = ["natural-gradient", "extended", "fastica", "infomax"]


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


def contenders(method, x, accelerator):
    def ours(make):
        return lambda seed: torchml.fit(make(), x, seed=seed, accelerator=accelerator).unmixing.numpy()

    def by_picard(seed):
        options = {"ortho": False, "extended": method == "extended", "tol": 1e-5, "max_iter": 1000}
        whitening, weights, _ = picard(x.T, random_state=seed, **options)
        return weights @ whitening

    def by_scikit_learn(seed):
        return FastICA(whiten_solver="eigh", tol=1e-4, max_iter=1000, random_state=seed).fit(x).components_

    def by_infomax(seed):
        pca = PCA(whiten=True).fit(x)
        weights = infomax(pca.transform(x).astype(np.float64), extended=False, rng=seed, verbose=False)
        return weights @ (pca.components_ / np.sqrt(pca.explained_variance_)[:, None])

    if method == "fastica":
        return {"torchml": ours(torchml.FastICA), "scikit-learn": by_scikit_learn}
    peer = {"MNE infomax": by_infomax} if method == "infomax" else {"Picard": by_picard}
    return {"torchml": ours(lambda: torchml.NaturalGradientICA(extended=method == "extended"))} | peer


if __name__ == "__main__":
    options, ratios = arguments(__doc__, [*METHODS, *INPUTS]), defaultdict(list)
    for name in [name for name in INPUTS if name in options.only] or INPUTS:
        x = INPUTS[name](options.data)
        for method in [method for method in METHODS if method in options.only] or METHODS:

            def quality(unmixing, x=x, method=method):
                if method == "fastica":
                    return {"contrast": log_cosh(standardised(unmixing, x)).mean()}
                return {"loss": loss(unmixing, x, method == "extended")}

            title = f"{method} on {name}, {x.shape[0]:,} x {x.shape[1]} ({x.nbytes / 1e6:.0f} MB)"
            mine, peer = compare(title, contenders(method, x, options.accelerator), quality, options.repeats).values()
            ratios[method].append(peer.seconds / mine.seconds)
    for method, each in ratios.items():
        print(f"{method}: geometric mean {statistics.geometric_mean(each):.1f}x, lowest {min(each):.1f}x")
