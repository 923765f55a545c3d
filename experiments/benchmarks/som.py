"""The SOM against fastersom and MiniSom: `python -m experiments.benchmarks.som --data DIR`."""

import fastersom
import minisom
import numpy as np
import torch

import torchml
from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments, patches

CASES = {
    "patches": (3, 200_000, 30),
    "pixels": (1, 200_000, 30),
    "large-map": (3, 50_000, 64),
    "wide": (16, 50_000, 20),
}


def errors(weights, shape, x):
    """Both libraries' maps are judged by fastersom's own measures."""
    judge = fastersom.SOM.from_weights(weights, *shape)
    return {"quantisation": judge.quantization_error(x), "topographic": judge.topographic_error(x)}


def ours(x, shape, accelerator, **options):
    def run(seed):
        som = torchml.fit(torchml.SOM(shape, **options), x, seed=seed, accelerator=accelerator)
        som.predict(x)
        return som.weights

    return run


def theirs(x, shape, device, **options):
    return lambda seed: fastersom.SOM(*shape, random_state=seed, device=device, **options).fit(x).weights_


def against_fastersom(title, x, shape, options):
    device = options.accelerator
    contenders = {
        "torchml": ours(x, shape, device),
        "fastersom": theirs(x, shape, device),
        "fastersom, tuned": theirs(x, shape, device, init="sample", batch_size=2048 if device == "cpu" else None),
    }
    title = f"{title}: {x.shape[0]:,} x {x.shape[1]}, map {shape[0]} x {shape[1]}"
    compare(title, contenders, lambda weights: errors(weights, shape, x[:20_000]), options.repeats)


def variants(options):
    x, shape, device = patches(options.data / "leaves", 3, 200_000, "RGB"), (30, 30), options.accelerator
    gappy = np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)
    contenders = {"plain": ours(x, shape, device), "10% gaps": ours(gappy, shape, device)}
    for name, value in [
        *(("topology", topology) for topology in ("hexagonal", "triangular", "random")),
        ("wrap", True),
        ("lattice_distance", "hops"),
        ("neighbourhood", "bubble"),
        ("metric", "cosine"),
        ("standardize", True),
        ("subsample", False),
    ]:
        contenders[f"{name}={value}"[:23]] = ours(x, shape, device, **{name: value})
    compare("Options, 200,000 x 27, map 30 x 30", contenders, lambda weights: {}, options.repeats)


def stack(options):
    x, shape = patches(options.data / "scenes", 5, 1000, "L"), (15, 6)

    def together(seed):
        maps = torchml.SOMStack([torchml.SOM(shape, init="sample", seed=i, final_radius=0.19) for i in range(100)])
        torchml.fit(maps, x, seed=seed, accelerator=options.accelerator).predict(x)
        return maps.weights

    def loop(seed):
        return [theirs(x, shape, options.accelerator, init="sample")(100 * seed + i) for i in range(100)]

    def quality(maps):
        each = [errors(weights, shape, x) for weights in maps]
        return {name: np.mean([one[name] for one in each]) for name in each[0]}

    compare("100 maps of 15 x 6 on 1,000 x 25", {"torchml": together, "fastersom": loop}, quality, options.repeats)


def small(options):
    x, shape = patches(options.data / "scenes", 2, 150, "L"), (8, 8)

    def mini(seed):
        som = minisom.MiniSom(*shape, x.shape[1], sigma=2, random_seed=seed)
        som.pca_weights_init(x)
        som.train(x, 10, use_epochs=True)
        return som.get_weights()

    contenders = {"torchml": ours(x, shape, "cpu"), "fastersom": theirs(x, shape, "cpu"), "MiniSom": mini}
    compare("150 x 4, map 8 x 8", contenders, lambda weights: errors(weights, shape, x), options.repeats)


def huge(options):
    x = torch.rand(1_000_000, 16, generator=torch.Generator().manual_seed(0))
    compare("1,000,000 x 16, map 300 x 300", {"torchml": ours(x, (300, 300), options.accelerator)}, lambda _: {}, 1)


if __name__ == "__main__":
    others = {function.__name__: function for function in (variants, stack, small, huge)}
    options = arguments(__doc__, [*CASES, *others])
    for case in options.only:
        if case in others:
            others[case](options)
        else:
            side, n_rows, map_side = CASES[case]
            against_fastersom(case, patches(options.data / "leaves", side, n_rows, "RGB"), (map_side,) * 2, options)
