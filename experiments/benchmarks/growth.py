"""Every job through every interface, as its input grows: `python -m experiments.benchmarks.growth`.

The inputs are made up here, and each time is of one run.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

import torchml
from experiments.benchmarks.harness import python, timed
from experiments.benchmarks.inputs import arguments
from torchml.scenes.patches import sample_patches
from torchml.vision.drawn import KINDS, draw_leaf

N_GROUPS = 5  # of customers, and of documents


class Case(NamedTuple):
    fit: Callable[[], Any]
    use: Callable[[Any], Any]  # the fitted module, on the same input
    words: list[Any]  # of the command


def signals(n_rows: int, n_channels: int, folder: Path) -> Case:
    """Skewed, heavy-tailed and flat sources in turn."""
    random = np.random.default_rng(1)
    draws = [partial(random.gamma, 2), partial(random.standard_t, 6), random.uniform]
    sources = np.column_stack([draws[channel % 3](size=n_rows) for channel in range(n_channels)])
    x = (sources @ random.normal(size=(n_channels, n_channels))).round(6)
    pd.DataFrame(x).add_prefix("channel ").to_csv(folder / "signals.csv", index=False)
    fit = partial(torchml.fit, torchml.NaturalGradientICA(), x)
    return Case(fit, lambda ica: ica(torch.from_numpy(x)), ["ica", folder / "signals.csv"])


def customers(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A quarter of the columns are categories, a quarter are skewed amounts, and 2% of the cells are empty."""
    random = np.random.default_rng(1)
    groups = random.integers(N_GROUPS, size=n_rows)
    values = random.normal(random.normal(size=(N_GROUPS, n_columns))[groups])
    table = pd.DataFrame(values).add_prefix("x")
    for name in table.columns[::4]:
        table[name] = pd.cut(table[name], 5, labels=list("ABCDE")).astype(object)
    for name in table.columns[1::4]:
        table[name] = 100 * np.exp(table[name])
    return table.round(2).mask(random.random(table.shape) < 0.02), groups


def segments(n_rows: int, n_columns: int, folder: Path) -> Case:
    table, _ = customers(n_rows, n_columns)
    table.to_csv(folder / "customers.csv", index=False)
    fit = partial(torchml.fit, torchml.TableMap(), table)
    return Case(fit, lambda model: model.assign(table), ["som", folder / "customers.csv"])


def features(n_rows: int, n_columns: int, folder: Path) -> Case:
    table, groups = customers(n_rows, n_columns)
    labels = np.where(groups == 0, "left", "stayed")
    table.assign(outcome=labels).to_csv(folder / "cases.csv", index=False)
    fit = partial(torchml.fit, torchml.FeatureSelector(), table, labels=labels)
    return Case(fit, lambda model: table[model.names], ["select", folder / "cases.csv", "--label", "outcome"])


def sales(n_series: int, n_days: int, folder: Path) -> Case:
    """Daily counts with a weekly cycle and a drifting level, as a long table."""
    random = np.random.default_rng(1)
    levels = np.exp(random.uniform(1, 5, (n_series, 1)) + random.normal(0, 0.02, (n_series, n_days)).cumsum(1))
    weeks = random.uniform(0.6, 1.4, (n_series, 7))[:, np.arange(n_days) % 7]
    counts = random.poisson(levels * weeks)
    products = [f"product {number}" for number in range(n_series)]
    index = pd.MultiIndex.from_product([products, pd.date_range("2020-01-06", periods=n_days)], names=["item", "day"])
    pd.DataFrame({"sold": counts.ravel()}, index).to_csv(folder / "sales.csv")
    histories = list(counts.astype(float))
    fit = partial(torchml.fit, torchml.Forecaster(14), histories)
    return Case(fit, lambda model: model.outlook(histories), ["forecast", folder / "sales.csv", "--horizon", 14])


def documents(n_documents: int, n_words: int, folder: Path) -> Case:
    """Random words with Zipf's frequencies. A third of a document's words follow its topic's own ranking."""
    random = np.random.default_rng(1)
    vocabulary = np.array(["".join(letters) for letters in random.choice(list("abcdefgiklmnopru"), (20_000, 6))])
    ranks = random.zipf(1.2, (n_documents, n_words)) % len(vocabulary)
    rankings = np.stack([random.permutation(len(vocabulary)) for _ in range(N_GROUPS)])
    topics = random.integers(N_GROUPS, size=(n_documents, 1))
    words = np.where(random.random(ranks.shape) < 1 / 3, rankings[topics, ranks], ranks)
    texts = [" ".join(vocabulary[row]) for row in words]
    pd.DataFrame({"text": texts}).to_csv(folder / "texts.csv", index=False)
    fit = partial(torchml.fit, torchml.TextCategorizer(N_GROUPS), texts)
    return Case(fit, lambda model: model.assign(texts), ["text", folder / "texts.csv", "--categories", N_GROUPS])


def pictures(n_pictures: int, side: int, folder: Path) -> Case:
    paths = [folder / f"{number}.jpg" for number in range(n_pictures)]
    for number, path in enumerate(paths):
        draw_leaf(list(KINDS)[number % len(KINDS)], number, side).save(path)
    fit = partial(torchml.fit, torchml.ImageClusterer(len(KINDS)), paths)
    return Case(fit, lambda model: model.assign(paths), ["images", folder, "--clusters", len(KINDS)])


def scenes(n_patches: int, side: int, folder: Path) -> Case:
    """scikit-learn's two photographs, with 100 layers."""
    photographs = [Image.fromarray(each).convert("L") for each in load_sample_images().images]
    for number, photograph in enumerate(photographs):
        photograph.save(folder / f"{number}.png")
    patches = sample_patches([torch.tensor(np.array(each)) / 255 for each in photographs], side, n_patches)[:]
    fit = partial(torchml.fit, torchml.LMICA(100), patches)
    words = ["scenes", folder, "--patch", side, "--samples", n_patches, "--layers", 100]
    return Case(fit, lambda lmica: lmica(patches), words)


# Small, ordinary, ten times the rows, and ten times the columns. For pictures, the columns are the side's square.
JOBS = {
    "ica": (signals, [(300, 3), (20_000, 16), (200_000, 16), (20_000, 160)]),
    "som": (segments, [(200, 8), (10_000, 12), (100_000, 12), (10_000, 120)]),
    "select": (features, [(200, 8), (10_000, 12), (100_000, 12), (10_000, 120)]),
    "forecast": (sales, [(3, 60), (300, 150), (3000, 150), (300, 1500)]),
    "text": (documents, [(100, 30), (3000, 60), (30_000, 60), (3000, 600)]),
    "images": (pictures, [(20, 96), (150, 160), (1500, 160), (150, 506)]),
    "scenes": (scenes, [(2000, 4), (20_000, 10), (200_000, 10), (20_000, 32)]),
}


def row(job: str, size: tuple[int, int], folder: Path, accelerator: str) -> str:
    (folder / "input").mkdir()
    case = JOBS[job][0](*size, folder / "input")
    fitting, model = timed(case.fit, accelerator=accelerator)
    using, _ = timed(case.use, model)
    commanding, _ = timed(python, "-m", "torchml", *case.words, "--out", folder / "run", "--accelerator", accelerator)
    return f"| `{job}` | {size[0]:,} | {size[1]:,} | {using:.2g} | {fitting:.3g} | {commanding:.1f} |"


if __name__ == "__main__":
    options = arguments(__doc__, list(JOBS))
    print("| Job | Rows | Columns | Module, s | `fit`, s | Command, s |\n|---|---|---|---|---|---|")
    for job in options.only:
        make, sizes = JOBS[job]
        with tempfile.TemporaryDirectory() as scratch:  # so that imports count as no input's time
            warm_up = make(*sizes[0], Path(scratch))
            warm_up.use(warm_up.fit())
        for size in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                print(row(job, size, Path(scratch), options.accelerator), flush=True)
