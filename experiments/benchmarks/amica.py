"""AdaptiveICA against pyamica, which runs once: `python -m experiments.benchmarks.amica --data DIR`."""

import statistics
from unittest.mock import patch

import numpy as np
import torch
from scipy.stats import differential_entropy

import torchml
from experiments.benchmarks.harness import timed
from experiments.benchmarks.inputs import arguments
from experiments.benchmarks.recordings import RECORDINGS, recording

ITERATIONS = 1000
PILOT_ITERATIONS = 20


def information_removed(unmixing, x):
    """The mutual information that the unmixing removes beyond PCA, in bits a sample."""
    x = x - x.mean(0)

    def dependence(matrix):
        return differential_entropy(matrix @ x.T, axis=1).sum() - np.linalg.slogdet(matrix)[1]

    _, axes = np.linalg.eigh(x.T @ x)
    return (dependence(axes.T) - dependence(unmixing)) / np.log(2)


def by_pyamica(x, threads, iterations):
    """At its fastest settings here. Its own whitening, in float32, can lose a weak direction, so it gets white data."""
    from pyamica import AMICA

    values, axes = np.linalg.eigh(np.cov(x.T))
    whitening = axes / np.sqrt(values) @ axes.T
    torch.manual_seed(0)
    model = AMICA(max_iter=iterations, dtype=torch.float32, chunk_t=2048, verbose=False)
    with patch("pyamica._core._physical_core_count", return_value=threads):  # it has no argument for its threads
        model.fit(torch.tensor(x @ whitening))
    return (model.W_[0] @ model.sphere_.T).double().numpy() @ whitening


def reference(x):
    """pyamica's bits and seconds, on one thread or on all, whichever does a few iterations sooner."""
    n_threads = torch.get_num_threads()
    by_pyamica(x, n_threads, 1)  # its imports
    best = min([n_threads, 1], key=lambda threads: timed(by_pyamica, x, threads, PILOT_ITERATIONS)[0])
    seconds, unmixing = timed(by_pyamica, x, best, ITERATIONS)
    torch.set_num_threads(n_threads)
    return information_removed(unmixing, x), seconds


def main():
    options = arguments(__doc__, list(RECORDINGS))
    torchml.fit(torchml.Whitening(), torch.eye(3))  # so that imports count as nobody's time
    for name in options.only:
        x = recording(options.data, name)
        bits, seconds = reference(x)
        fixed = information_removed(torchml.fit(torchml.NaturalGradientICA(), x).unmixing.numpy(), x)
        print(f"{name}: pyamica {bits:.3f} bits in {seconds:.0f} s, NaturalGradientICA {fixed:.3f} bits")
        fits = [timed(torchml.fit, torchml.AdaptiveICA(), x, seed=seed) for seed in range(options.repeats)]
        ours = statistics.median(taken for taken, _ in fits)
        each = ", ".join(f"{information_removed(model.unmixing.numpy(), x):.4f}" for _, model in fits)
        print(f"  AdaptiveICA {each} bits in {ours:.2f} s, {seconds / ours:.0f}x", flush=True)


if __name__ == "__main__":
    main()
