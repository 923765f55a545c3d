"""The calls that made the files of version 0.1.0, and that later versions must answer alike."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

import torchml as t

FILES = Path(__file__).parent / "0.1.0"
INPUTS = FILES / "inputs"


@cache
def inputs():
    signals = torch.from_numpy(np.load(INPUTS / "signals.npy"))
    table = pd.read_csv(INPUTS / "table.csv")
    gappy = table[["a", "b", "c"]]
    series = torch.tensor(pd.read_csv(INPUTS / "series.csv")[["sales", "visits"]].to_numpy()).float()
    return {
        "signals": signals,
        "signals64": signals.double(),
        "frame": pd.DataFrame(signals.numpy(), columns=["north", "east", "south", "west"]),
        "gappy": gappy,
        "rows": torch.tensor(gappy.fillna(gappy.mean()).to_numpy()).float(),
        "kinds": table["kind"].tolist(),
        "series": series[:, 0],
        "seasonal": series[:, 1].double(),
        "column": series[:80, :1],
        "two series": series,
        "two runs": [series[:140, 0], series[140:, 0]],
        "texts": pd.read_csv(INPUTS / "texts.csv")["text"].tolist(),
        "pictures": sorted(INPUTS.glob("pictures/*/*.png")),
    }


def as_rows(data):
    return torch.tensor(data.to_numpy()) if isinstance(data, pd.DataFrame) else data


QUESTIONS = {
    "forward": lambda model, data: model(as_rows(data))[:24],
    "inverse": lambda model, data: model.inverse(model(as_rows(data))[:24]),
    "remove": lambda model, data: model.remove(as_rows(data)[:24], [0]),
    "unmixing": lambda model, data: model.unmixing,
    "mixing": lambda model, data: model.mixing,
    "explained": lambda model, data: model.explained,
    "converged": lambda model, data: model.converged,
    "cut": lambda model, data: model.cut(2)(data[:24]),
    "columns": lambda model, data: model.columns,
    "predict": lambda model, data: model.predict(data),
    "predict by name": lambda model, data: model.predict(data[data.columns[::-1]]),
    "weights": lambda model, data: model.weights,
    "distance": lambda model, data: model.distance(data)[:24],
    "anomaly": lambda model, data: model.anomaly(data)[:24],
    "impute": lambda model, data: model.impute(data)[:24],
    "classify": lambda model, data: model.classify(data),
    "u_matrix": lambda model, data: model.u_matrix(),
    "clusters": lambda model, data: model.clusters(3),
    "member": lambda model, data: model[1].predict(data),
    "stream": lambda model, data: model.stream(data)[0],
    "forecast": lambda model, data: model.forecast(data),
    "interval": lambda model, data: torch.stack(model.interval(data, 0.8)),
    "names": lambda model, data: model.names,
    "keywords": lambda model, data: [list(words) for words in model.keywords(3)],
    "score": lambda model, data: model.assign(data).score,
    "similar": lambda model, data: model.similar(model.embed(data), k=2)[0],
    "selected": lambda model, data: model.selected,
    "scores": lambda model, data: model.scores,
}
ICA = ("forward", "inverse", "remove", "unmixing", "mixing", "explained")
MAP = ("predict", "weights", "distance", "anomaly", "u_matrix", "clusters")
FORECAST = ("forecast", "interval")
TEXT = ("predict", "score", "names", "keywords")
PICTURES = ("predict", "similar", "names")
SMALL_SEARCH = {"window": (2, 4), "step": 1, "units": 9, "leak": 0.8, "n_maps": 2}


class Case(NamedTuple):
    make: Callable
    data: str
    questions: tuple[str, ...]
    labels: str | None = None

    def fit(self, **options):
        return t.fit(self.make(), inputs()[self.data], labels=inputs().get(self.labels), accelerator="cpu", **options)

    def answers(self, model):
        found = {name: QUESTIONS[name](model, inputs()[self.data]) for name in self.questions}
        return {name: answer.tolist() if hasattr(answer, "tolist") else answer for name, answer in found.items()}


MODELS = {
    "highpass": Case(lambda: t.HighPass(2, 100), "signals", ("forward",)),
    "rotation": Case(lambda: t.RotationLayer([[0, 2], [1, 2]], [0.3, -1.1]), "signals", ("forward", "inverse")),
    "whitening": Case(lambda: t.Whitening(3), "signals", ("forward", "inverse")),
    "whitening-zca": Case(lambda: t.Whitening(method="zca", center=False), "signals64", ("forward", "inverse")),
    "fastica": Case(lambda: t.FastICA(tol=1e-6), "signals", (*ICA, "converged")),
    "fastica-frame": Case(lambda: t.FastICA(3), "frame", (*ICA, "columns")),
    "natural-gradient": Case(t.NaturalGradientICA, "signals", (*ICA, "converged")),
    "natural-gradient-float64": Case(lambda: t.NaturalGradientICA(extended=False), "signals64", ICA),
    "lmica": Case(lambda: t.LMICA(12), "signals", (*ICA, "cut")),
    "lmica-folded": Case(lambda: t.LMICA(12), "signals", ICA),
    "pipeline-filtered": Case(
        lambda: t.Pipeline(t.HighPass(2, 100), t.NaturalGradientICA()), "signals", ("forward", "inverse")
    ),
    "pipeline-map": Case(lambda: t.Pipeline(t.Whitening(), t.SOM((3, 3))), "frame", ("forward", "predict by name")),
    "som": Case(lambda: t.SOM((4, 5)), "rows", (*MAP, "forward")),
    "som-table": Case(
        lambda: t.SOM((4, 4), "hexagonal", standardize=True),
        "gappy",
        (*MAP, "impute", "classify", "columns", "predict by name"),
        labels="kinds",
    ),
    "som-cosine": Case(lambda: t.SOM((3, 4), wrap=True, metric="cosine", init="sample"), "signals64", MAP),
    "som-random": Case(lambda: t.SOM((3, 4), "random", neighbourhood="bubble", seed=3), "rows", MAP),
    "som-stack": Case(
        lambda: t.SOMStack([t.SOM((3, 3), init="sample", seed=seed) for seed in range(2)]),
        "rows",
        ("predict", "member"),
    ),
    "recurrent-som": Case(lambda: t.RecurrentSOM((3, 3), leak=0.4), "column", ("predict", "weights", "stream")),
    "temporal-kohonen-map": Case(lambda: t.TemporalKohonenMap((3, 3)), "rows", ("predict", "weights")),
    "recursive-som": Case(lambda: t.RecursiveSOM((3, 3), epochs=3), "column", ("predict", "forward")),
    "forecaster": Case(lambda: t.Forecaster(4, **SMALL_SEARCH), "series", FORECAST),
    "forecaster-direct": Case(lambda: t.Forecaster(4, strategy="direct", **SMALL_SEARCH), "two series", FORECAST),
    "forecaster-recursive": Case(lambda: t.Forecaster(4, strategy="recursive", **SMALL_SEARCH), "two runs", FORECAST),
    "forecaster-linear": Case(lambda: t.Forecaster(4, n_maps=0, periods=12), "seasonal", FORECAST),
    "forecaster-paper": Case(lambda: t.Forecaster.paper(4), "series", FORECAST),
    "text": Case(lambda: t.TextCategorizer(3), "texts", TEXT),
    "text-paper": Case(lambda: t.TextCategorizer(3, "natural-gradient", "paper"), "texts", TEXT),
    "text-uncounted": Case(t.TextCategorizer, "texts", TEXT),
    "text-embeddings": Case(lambda: t.TextCategorizer(3), "rows", ("predict", "score")),
    "images": Case(lambda: t.ImageClusterer(2, shape=(2, 3)), "pictures", PICTURES),
    "images-paper": Case(lambda: t.ImageClusterer(2, "paper", (2, 3)), "pictures", PICTURES),
    "selector": Case(lambda: t.FeatureSelector(n_selected=2), "gappy", ("selected", "scores", "columns"), "kinds"),
    "selector-pca": Case(lambda: t.FeatureSelector("pca"), "rows", ("selected", "forward"), "kinds"),
    "artmap": Case(t.FuzzyARTMAP, "rows", ("predict", "forward"), "kinds"),
}

# The step after which each of these fits was stopped.
CHECKPOINTS = {
    "fastica": 3,
    "pipeline-filtered": 4,
    "lmica": 5,
    "som": 4,
    "images": 4,
    "forecaster": 2,
    "text": 2,
}

# A command line, and the arguments of `torchml apply` after the model. Both run in the folder of inputs.
COMMANDS = {
    "ica": ("ica signals.csv --rate 100 --highpass 2", "signals.csv"),
    "ica-remove": ("ica signals.npy --method fastica", "signals.npy --remove 0,2"),
    "som": ("som table.csv --shape 4x4 --clusters 3 --label kind", "table.csv"),
    "forecast": ("forecast series.csv --column sales --inputs visits --horizon 3", "series.csv --horizon 2"),
    "text": ("text texts.csv --categories 3 --label topic", "texts.csv"),
    "images": ("images pictures --clusters 2 --features paper", "pictures --similar 2"),
    "select": ("select table.csv --label kind --keep 2 --compare-rows 0", "table.csv"),
    "scenes": ("scenes pictures --patch 4 --samples 2000 --layers 6", "pictures/lobed/0.png"),
}
INTERRUPTED = "ica signals.csv --method lmica --layers 12"
