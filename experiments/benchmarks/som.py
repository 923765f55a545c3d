"""The SOM against fastersom and MiniSom: `python -m experiments.benchmarks.som --data DIR`."""

import statistics
import timeit

import fastersom
import minisom
import numpy as np
import pandas as pd
import torch
from sklearn import datasets

import torchml
from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments, patches

JUDGED_ROWS = 20_000
PEER_SETTINGS = {  # its time is the best of these, and its errors are those of its defaults
    "fastersom": {},
    "fastersom, batch 2048": {"init": "sample", "batch_size": 2048},
    "fastersom, batch 512": {"init": "sample", "batch_size": 512},
}


def standardized(table):
    x = np.asarray(table, dtype=np.float64)
    return np.ascontiguousarray((x - x.mean(0)) / x.std(0))


def air_quality(data):
    table = pd.read_csv(data / "series/AirQualityUCI_semicolon.csv", sep=";", decimal=",", na_values=[-200])
    return standardized(table.drop(columns="NMHC(GT)").select_dtypes("number").dropna())


def adult(data):
    table = pd.read_csv(data / "tables/adult.csv.gz").drop(columns="income")
    categories = pd.get_dummies(table.select_dtypes(exclude="number"), dtype=float)
    return np.hstack([standardized(table.select_dtypes("number")), categories])


def cycles(data, name, length):
    """A row for each week, day or year of each series, in that series' standard deviations."""
    table = pd.read_csv(data / f"series/competitions/{name}.csv.gz")
    series = (standardized(values) for _, values in table.groupby("series")["value"])
    return np.concatenate([values[: len(values) // length * length].reshape(-1, length) for values in series])


def windows(series, length):
    return np.lib.stride_tricks.sliding_window_view(standardized(series), length).copy()


def hourly_load(data):
    return windows(pd.read_csv(data / "series/PJME_hourly.csv").iloc[:, 1], 24)


def sunspots(data):
    return windows(pd.read_csv(data / "series/SN_m_tot_V2.0.csv", sep=";", header=None)[3], 12)


def log_normal(_):
    random = np.random.default_rng(1)
    return standardized(np.exp(random.normal(size=(15_000, 3)) @ random.normal(size=(3, 8)) / 2))


def blobs(n_rows, n_columns, **options):
    return lambda _: standardized(datasets.make_blobs(n_rows, n_columns, random_state=0, **options)[0])


# Each input, and the shape of its map. None is our default for it, which the peer gets too.
TABLES = {
    "air-quality": (air_quality, None),
    "mammography": (lambda data: standardized(pd.read_csv(data / "tables/mammography.csv.gz").iloc[:, :-1]), None),
    "eeg": (lambda data: np.load(data / "signals/eeg.npy"), None),
    "adult": (adult, None),
    "tourism-years": (lambda data: cycles(data, "tourism_monthly", 12), None),
    "cash-weeks": (lambda data: cycles(data, "nn5", 7), None),
    "m4-days": (lambda data: cycles(data, "m4_hourly", 24), None),
}
LARGE = {
    "patches": (lambda data: patches(data / "leaves", 3, 200_000, "RGB"), (30, 30)),
    "pixels": (lambda data: patches(data / "leaves", 1, 200_000, "RGB"), (30, 30)),
    "grey-patches": (lambda data: patches(data / "leaves", 3, 120_000, "L"), (48, 48)),
    "load": (hourly_load, (30, 30)),
    "large-map": (lambda data: patches(data / "leaves", 3, 50_000, "RGB"), (64, 64)),
    "wide": (lambda data: patches(data / "leaves", 16, 50_000, "RGB"), (20, 20)),
}
UNTUNED = {  # these had no part in choosing the defaults
    "wine": (lambda _: standardized(datasets.load_wine().data), None),
    "breast-cancer": (lambda _: standardized(datasets.load_breast_cancer().data), None),
    "sunspots": (sunspots, None),
    "mackey-glass": (lambda data: windows(np.loadtxt(data / "series/mackey_glass.dat"), 6), None),
    "wide-blobs": (blobs(8000, 100, centers=12, cluster_std=8), None),
    "roll": (lambda _: standardized(datasets.make_swiss_roll(12_000, noise=0.3, random_state=0)[0]), None),
    "log-normal": (log_normal, None),
    "blobs": (blobs(20_000, 20, centers=40), None),
    "blobs-longer": (blobs(200_000, 20, centers=40), (28, 28)),
    "blobs-wider": (blobs(20_000, 200, centers=40), (28, 28)),
}


def errors(weights, shape, x):
    """Both libraries' maps are judged by fastersom's own measures."""
    judge = fastersom.SOM.from_weights(weights, *shape)
    x = x[:: max(len(x) // JUDGED_ROWS, 1)]
    return {"quantisation": judge.quantization_error(x), "topographic": judge.topographic_error(x)}


def ours(x, shape, accelerator, **options):
    def run(seed):
        som = torchml.fit(torchml.SOM(shape, **options), x, seed=seed, accelerator=accelerator)
        som.predict(x)
        return som.weights

    return run


def theirs(x, shape, device, **options):
    return lambda seed: fastersom.SOM(*shape, random_state=seed, device=device, **options).fit(x).weights_


def against_fastersom(case, options):
    """Gives how many times as fast we are as the peer's best setting."""
    read, shape = (TABLES | LARGE | UNTUNED)[case]
    x, device = read(options.data), options.accelerator
    shape = shape or torchml.fit(torchml.SOM(epochs=0), x).lattice.shape
    contenders = {"torchml": ours(x, shape, device)}
    contenders |= {name: theirs(x, shape, device, **settings) for name, settings in PEER_SETTINGS.items()}
    title = f"{case}: {x.shape[0]:,} x {x.shape[1]} {x.dtype}, map {shape[0]} x {shape[1]}"
    results = compare(title, contenders, lambda weights: errors(weights, shape, x), options.repeats)
    return min(results[name].seconds for name in PEER_SETTINGS) / results["torchml"].seconds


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
        maps = torchml.SOMStack([torchml.SOM(shape, init="sample", seed=i) for i in range(100)])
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
    compare("150 x 4, map 8 x 8", contenders, lambda weights: errors(weights, shape, x), 3 * options.repeats)


def layer(options):
    """A fitted map inside a network, forward and backward."""
    x = torch.from_numpy(patches(options.data / "scenes", 8, 8192, "L"))
    som = torchml.fit(torchml.SOM((32, 32)), x, accelerator="cpu").requires_grad_()
    x.requires_grad_()

    def quantize_by_cdist():
        nearest = som.weights[torch.cdist(x.detach(), som.weights.detach()).argmin(1)]
        return nearest + x - x.detach()

    def with_backward(forward):
        return lambda _: forward().square().mean().backward()

    for title, own, plain in [
        ("som(x)", lambda: som(x), lambda: torch.cdist(x, som.weights)),
        ("quantize", lambda: som.quantize(x), quantize_by_cdist),
    ]:
        contenders = {"torchml": with_backward(own), "torch.cdist": with_backward(plain)}
        compare(f"{title}, 8,192 x 64 on 1,024 units", contenders, lambda _: {}, 3 * options.repeats)


def one_row(options):
    x = patches(options.data / "leaves", 3, 10_000, "RGB")
    som = torchml.fit(torchml.SOM((30, 30)), x, accelerator="cpu")
    peer = fastersom.SOM.from_weights(som.weights, 30, 30, device="cpu")
    print("One row of 27 through predict, map 30 x 30")
    for name, model in {"torchml": som, "fastersom": peer}.items():
        seconds = statistics.median(timeit.repeat(lambda model=model: model.predict(x[:1]), number=1, repeat=2000))
        print(f"  {name:<24}{1e6 * seconds:9.0f} microseconds")


def huge(options):
    x = torch.rand(1_000_000, 16, generator=torch.Generator().manual_seed(0))
    compare("1,000,000 x 16, map 300 x 300", {"torchml": ours(x, (300, 300), options.accelerator)}, lambda _: {}, 1)


if __name__ == "__main__":
    others = {function.__name__: function for function in (variants, stack, small, layer, one_row, huge)}
    options = arguments(__doc__, [*TABLES, *LARGE, *UNTUNED, *others])
    ratios = {}
    for case in options.only:
        if case in others:
            others[case](options)
        else:
            ratios[case] = against_fastersom(case, options)
    if ratios.keys() >= TABLES.keys():
        print(f"Geometric mean over the tables: {statistics.geometric_mean(ratios[case] for case in TABLES):.2f}x")
