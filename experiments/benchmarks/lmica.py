"""LMICA's cost for a layer, and its race with dense ICA: `python -m experiments.benchmarks.lmica --data DIR`.

Every racer gets the same ZCA-whitened patches and starts from them. Its clock stops while it is measured.
"""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from unittest.mock import patch

import torch
from numpy.linalg import LinAlgError

import torchml
from experiments.benchmarks.inputs import arguments
from torchml.data import Data
from torchml.files.images import list_images, read_image
from torchml.ica import lmica
from torchml.ica.fastica import fixed_point_steps
from torchml.ica.rotation import rotate
from torchml.scenes.patches import sample_patches
from torchml.scenes.watching import mean_contrast

RACES = {"12": (30_000, 2), "32": (100_000, 15), "64": (100_000, 40)}  # side: patches, and LMICA's seconds
LAYERS = 1000  # those of `torchml scenes`. No race reaches them, but they decide whether compiling pays.
MEASURED = 10_000  # patches
Racer = Iterator[Callable[[torch.Tensor], torch.Tensor]]  # after each step, from white rows to sources


def layers(white: Data, **options: str) -> Racer:
    model, identity = torchml.LMICA(LAYERS, **options), torch.eye(white.n_features)
    model.whitening.keep(mean=0 * identity[0], matrix=identity, colouring=identity)
    model.whitening.forward = lambda z: z
    model.keep(order=torch.arange(len(identity)), signs=torch.ones(len(identity)))
    for _ in model.to(white.device).steps(white, {}):
        yield lambda z: rotate(z, model.layers)


def our_fastica(white: Data) -> Racer:
    state = {"weights": torch.eye(white.n_features, dtype=torch.float64, device=white.device), "solver": {}}
    for _ in fixed_point_steps(white, state):
        yield lambda z: z @ state["weights"].float().T


def scikit_learn(white: Data) -> Racer:
    from sklearn.decomposition import FastICA

    z, weights = white[:].cpu().numpy(), torch.eye(white.n_features)
    while True:
        with warnings.catch_warnings(action="ignore"):
            peer = FastICA(whiten=False, w_init=weights.numpy(), max_iter=2).fit(z)
        weights = torch.from_numpy(peer.components_)
        yield lambda z, weights=weights: z @ weights.to(z).T


def race(name: str, racer: Racer, marks: list[float], sets: list[torch.Tensor]) -> None:
    """Print the contrasts after the first step that ends past each mark."""
    seconds, steps = 0.0, 0
    for mark in marks:
        if seconds >= mark:
            continue
        while seconds < mark:
            started, separate = time.perf_counter(), next(racer)
            seconds, steps = seconds + time.perf_counter() - started, steps + 1
        training, left_out = (mean_contrast(separate, rows) for rows in sets)
        print(
            f"  {name:<22}{seconds:7.1f} s {steps:5} steps  training {training:.4f}  left out {left_out:.4f}",
            flush=True,
        )


def layer_cost(device: torch.device) -> None:
    x = torch.randn(100_000, 4096, device=device)

    def seconds(step: Callable[[], object], n: int) -> float:
        times = [time.perf_counter()]
        for _ in range(n):
            step()
            x[0, 0].item()  # waits for a GPU
            times.append(time.perf_counter())
        return statistics.median(torch.tensor(times, dtype=torch.float64).diff().tolist())

    multiply = seconds(lambda: x.mul_(1.0), 9)
    for title, threshold in {"compiled": 0, "without a compiler": torch.inf}.items():
        with patch.object(lmica, "WORTH_COMPILING", threshold):
            racer = layers(Data.of(x).to(device), pairs="mds")
            list(islice(racer, 2))
        layer = seconds(racer.__next__, 11)
        print(f"A layer of 100,000 x 4,096, {title}: {layer:.3f} s, {layer / multiply:.1f} x mul_ ({multiply:.3f} s)")


@torch.no_grad()
def main() -> None:
    options = arguments(__doc__, ["layer", *RACES])
    device = torch.device(options.accelerator)
    if "layer" in options.only:
        layer_cost(device)
    for side in (side for side in RACES if side in options.only):
        (n_patches, seconds), files = RACES[side], list_images(options.data / "scenes")
        pictures = [read_image(path, grey=True)[0] for path in files]
        training, left_out = (
            sample_patches(pictures, int(side), n, seed) for seed, n in enumerate([n_patches, MEASURED])
        )
        started, whitening = time.perf_counter(), torchml.fit(torchml.Whitening(method="zca"), training).to(device)
        white = training.to(device).map(whitening).hold()
        sets = [white[:MEASURED], whitening(left_out[:].to(device))]
        print(f"{side} x {side}, {n_patches:,} patches. ZCA takes {time.perf_counter() - started:.1f} s", end=", ")
        print("and gives {:.4f} and {:.4f}".format(*(mean_contrast(torch.nn.Identity(), rows) for rows in sets)))
        race("LMICA", layers(white), [seconds / 2, seconds], sets)
        race("random pairs", layers(white, pairs="random"), [seconds], sets)
        for name, dense in {"our FastICA": our_fastica, "scikit-learn's FastICA": scikit_learn}.items():
            try:
                race(name, dense(white), [seconds / 2, seconds, 2 * seconds], sets)
            except LinAlgError as error:  # scikit-learn decorrelates in float32, which can fail
                print(f"  {name:<22}failed: {error}")


if __name__ == "__main__":
    main()
