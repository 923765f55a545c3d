"""Start-up, small calls and whole commands: `python -m experiments.benchmarks.interfaces`."""

import tempfile
from functools import partial
from pathlib import Path

import fastersom
import pandas as pd
import torch
from sklearn.decomposition import FastICA

import torchml
from experiments.benchmarks.harness import compare, python, show
from experiments.benchmarks.inputs import arguments, laplace_mixture


def start(folder: Path) -> None:
    show("torchml --help", partial(python, "-m", "torchml", "--help"), 5)
    for code in ("import torch", "import torchml", "import torchml; torchml.SOM"):
        show(code, partial(python, "-c", code), 3)


def small(folder: Path) -> None:
    x = laplace_mixture(150, 4)
    for name in ("Whitening", "FastICA", "NaturalGradientICA", "LMICA", "SOM", "RecurrentSOM"):
        show(f"fit {name}, 150 x 4", lambda name=name: torchml.fit(getattr(torchml, name)(), x), 9)
    x = laplace_mixture(20_000, 32)
    ica, som, row = torchml.fit(torchml.FastICA(), x), torchml.fit(torchml.SOM((30, 30)), x), torch.from_numpy(x[:1])
    peer_ica, peer_som = FastICA().fit(x), fastersom.SOM.from_weights(som.weights, 30, 30)
    for title, call in {
        "one row, ICA": partial(ica, row),
        "one row, scikit-learn": partial(peer_ica.transform, x[:1]),
        "one row, SOM.predict": partial(som.predict, row),
        "one row, fastersom": partial(peer_som.predict, row),
        "save a SOM": partial(torchml.save, som, folder / "som.safetensors"),
        "load it": partial(torchml.load, folder / "som.safetensors"),
        "its U-matrix": som.u_matrix,
    }.items():
        show(title, call, 99)


def large(folder: Path) -> None:
    x = laplace_mixture(300_000, 16)
    som, ica, peer = torchml.fit(torchml.SOM((40, 40)), x), torchml.fit(torchml.FastICA(), x), FastICA().fit(x)
    maps = {"torchml": som, "fastersom": fastersom.SOM.from_weights(som.weights, 40, 40)}
    for method in ("predict", "quantization_error", "topographic_error"):
        calls = {name: lambda _, call=getattr(each, method): call(x) for name, each in maps.items()}  # noqa: B008
        compare(f"{method}, 300,000 x 16, map 40 x 40", calls, lambda _: {})
    calls = {"torchml": lambda _: ica(torch.from_numpy(x)), "scikit-learn": lambda _: peer.transform(x)}
    compare("Sources of 300,000 x 16", calls, lambda _: {})


def commands(folder: Path) -> None:
    for n_rows in (300, 300_000):
        table = pd.DataFrame(laplace_mixture(n_rows, 20)).add_prefix("x").round(4)
        table.to_csv(folder / "table.csv", index=False)
        for words in (["ica"], ["som"], ["apply", folder / "som"]):
            options = [folder / "table.csv", "--out", folder / words[0], "--overwrite"]
            show(f"torchml {words[0]}, {n_rows:,} x 20", partial(python, "-m", "torchml", *words, *options), 3)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (start, small, large, commands)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments(__doc__, list(cases)).only:
            cases[name](Path(scratch))
