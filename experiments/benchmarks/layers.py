"""The layers and `functional.ica` beside vector-quantize-pytorch and scikit-learn.

python -m experiments.benchmarks.layers [step] [autoencoder] [problems] [stream]
"""

import math
import statistics
import sys
from functools import partial

import numpy as np
import torch
from sklearn.datasets import load_digits, load_sample_image
from sklearn.decomposition import FastICA
from torch import nn
from torch.nn.functional import mse_loss
from vector_quantize_pytorch import VectorQuantize

import torchml
from experiments.benchmarks.harness import compare
from torchml.nn import ICALayer, SOMLayer

STEPS = 5  # in each timed run
# The peer's best settings here: a k-means start, dead codes revived, and our commitment.
TUNED = {"kmeans_init": True, "dead_code_threshold_ratio": 0.1, "commitment_weight": 0.25, "rotation_trick": False}


def step():
    x = torch.randn(8192, 16) @ torch.randn(16, 64)
    x.requires_grad_()

    def train(layer, _):
        for _ in range(STEPS):
            quantized, _, loss = layer(x)
            (quantized.mean() + loss.sum()).backward()

    layers = {
        "SOMLayer": SOMLayer(64, (32, 32)),
        "VectorQuantize": VectorQuantize(64, 1024),
        "  no rotation trick": VectorQuantize(64, 1024, rotation_trick=False),
    }
    for layer in layers.values():
        train(layer, 0)  # imports and the start are not part of a step
    contenders = {name: partial(train, layer) for name, layer in layers.items()}
    compare(f"{STEPS} training steps, 8,192 x 64 on 1,024 units", contenders, lambda _: {}, repeats=5)


def autoencoder():
    def patches(name):
        picture = torch.tensor(load_sample_image(name) / 255).float()
        return picture.unfold(0, 4, 4).unfold(1, 4, 4).reshape(-1, 48)

    sets = {
        "digits": (torch.tensor(load_digits().data / 16).float(), 16, 8),
        "china.jpg": (patches("china.jpg"), 8, 12),
        "flower.jpg": (patches("flower.jpg"), 8, 16),
    }
    for name, (x, width, side) in sets.items():
        print(f"{name}: codes of {width} on {side} x {side} units")
        quantisers = {
            "SOMLayer": partial(SOMLayer, width, (side, side)),
            "VectorQuantize": partial(VectorQuantize, width, side**2),
            "  tuned": partial(VectorQuantize, width, side**2, **TUNED),
        }
        for label, build in quantisers.items():
            runs = [_train_autoencoder(x, build, width, side**2, seed) for seed in range(3)]
            error, in_use, topographic = map(statistics.median, zip(*runs, strict=True))
            print(f"  {label:<18} error {error:.5f}  in use {in_use:.0%}  topographic error {topographic:.3f}")


def _train_autoencoder(x, build, width, n_units, seed):
    """The error on a left-out fifth of the rows, and the units in use and the topographic error on all."""
    torch.manual_seed(seed)
    x = x[torch.randperm(len(x))]
    left_out, training = x.tensor_split([len(x) // 5])
    encoder = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, width))
    decoder = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, x.shape[1]))
    quantiser = build()
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 3e-3, fused=True)
    for _ in range(600):
        batch = training[torch.randint(len(training), (256,))]
        quantized, _, loss = quantiser(encoder(batch))
        optimiser.zero_grad()
        (mse_loss(decoder(quantized), batch) + loss.sum()).backward()
        optimiser.step()
    with torch.no_grad():
        quantized, units, _ = quantiser.eval()(encoder(x))
        error = mse_loss(decoder(quantized[: len(left_out)]), left_out).item()
        topographic = quantiser.topographic_error(encoder(x)) if isinstance(quantiser, SOMLayer) else math.nan
    return error, len(units.unique()) / n_units, topographic


def problems():
    random = np.random.default_rng(0)
    mixing = random.normal(size=(100, 4, 4))
    mixed = random.laplace(size=(100, 2000, 4)) @ mixing.mT

    def quality(unmixing):
        return {"amari": float(np.mean(list(map(torchml.amari_distance, unmixing, mixing))))}

    def loop(x, seed, **settings):
        return [FastICA(random_state=seed, **settings).fit(one).components_ for one in x]

    for x in (mixed.astype(np.float32), mixed):
        contenders = {
            "functional.ica": lambda _, x=x: torchml.functional.ica(torch.from_numpy(x)),
            "scikit-learn": partial(loop, x),
            "  whitening by eigh": partial(loop, x, whiten_solver="eigh"),
        }
        compare(f"100 ICAs of 2,000 x 4, {x.dtype}", contenders, quality, repeats=5)


def stream():
    torch.manual_seed(0)
    start, plane = torch.randn(16, 16), torch.randn(16, 16)
    plane = (plane - plane.T) / torch.linalg.matrix_norm(plane - plane.T, 2)
    for degrees in (0, 0.1, 0.5):
        layer, distances = ICALayer(16, dim=1), []
        for number in range(400):
            mixing = start @ torch.matrix_exp(plane * math.radians(degrees) * number)
            maps = torch.distributions.Laplace(0, 1).sample((32, 16, 8, 8))
            layer(torch.einsum("ij,njhw->nihw", mixing, maps))
            distances.append(torchml.amari_distance(layer.unmixing, mixing).item())
        first = next((number + 1 for number, distance in enumerate(distances) if distance < 0.05), None)
        later = statistics.mean(distances[200:])
        print(f"ICALayer, {degrees} degrees a batch: Amari distance under 0.05 at batch {first}, later {later:.3f}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (step, autoencoder, problems, stream)}
    for chosen in sys.argv[1:] or cases:
        cases[chosen]()
