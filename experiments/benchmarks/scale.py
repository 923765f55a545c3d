"""Two processes, files larger than memory, and the cost of logging: `python -m experiments.benchmarks.scale`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import torchml
from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments, laplace_mixture


def processes() -> None:
    torch.set_num_threads(1)
    x = laplace_mixture(3_000_000, 64)
    for title, make in {
        "NG-ICA": torchml.NaturalGradientICA,
        "SOM of 30 x 30, subsample=False": partial(torchml.SOM, (30, 30), epochs=2, subsample=False),
        "SOM of 120 x 120": partial(torchml.SOM, (120, 120)),
    }.items():
        contenders = {f"{n} x 1 thread": lambda _, n=n, make=make: torchml.fit(make(), x, devices=n) for n in (2, 1)}
        compare(f"{title}, 3,000,000 x 64", contenders, lambda model: {"output": model(torch.ones(64)).norm().item()})


def files() -> None:
    n_rows, mixing, random = 62_500_000, laplace_mixture(32, 32), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        rows = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, 32))
        for block in np.array_split(rows, 500):
            first, second = random.standard_normal((2, *block.shape), np.float32)
            block[:] = first * second @ mixing.T
        rows.flush()
        rows = np.load(path, mmap_mode="r")
        for title, make in {"FastICA": torchml.FastICA, "NG-ICA": torchml.NaturalGradientICA}.items():
            sizes = {f"{part.nbytes / 1e9:g} GB": part for part in (rows[: n_rows // 10], rows)}
            contenders = {name: lambda _, x=x, make=make: torchml.fit(make(), x) for name, x in sizes.items()}
            compare(title, contenders, lambda ica: {"Amari": torchml.amari_distance(ica.unmixing, mixing).item()}, 1)
        contenders = {name: lambda _, x=x: torchml.fit(torchml.SOM((30, 30)), x) for name, x in sizes.items()}
        compare("SOM of 30 x 30", contenders, lambda som: {"quantisation": som.quantization_error(rows[:9999])}, 1)


def logging() -> None:
    x = laplace_mixture(1_000_000, 32)
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            name: lambda _, to=to: torchml.fit(torchml.SOM((50, 50), epochs=400), x, log_dir=to, checkpoint_seconds=5)
            for name, to in {"bare": None, "logged": folder}.items()
        }
        compare("SOM of 50 x 50, 400 epochs, 1,000,000 x 32", contenders, lambda _: {}, 1)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (files, logging, processes)}
    for name in arguments(__doc__, list(cases)).only:
        cases[name]()
