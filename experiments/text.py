"""The crime-news paper's two experiments on public corpora, the peers, and what each stage contributes.

python -m experiments.text FOLDER [paper] [peers] [ablation] [unseen] [--seeds 5]

FOLDER holds the files of `corpora.LONG`, each with the columns text and label. docs/benchmarks.md names their sources.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import KMeans

import torchml
from experiments.corpora import LONG, lsa_kmeans, nmf, read_corpus
from torchml.scores import Matching
from torchml.text import components
from torchml.text.categorizer import TextCategorizer
from torchml.text.lsi import singular_directions
from torchml.text.terms import Terms

PAPER = {"recipe": "paper", "min_similarity": 0}  # the paper assigns every document


def macro_f1(labels: Any, found: Any) -> float:
    return float(Matching.of(labels, found).f1.mean())


def categorize(texts: list[str], k: int, seed: int, kind: type = TextCategorizer, **options: Any) -> torch.Tensor:
    return torchml.fit(kind(k, **options), texts, seed=seed).predict(texts)


def ica_alone(texts: list[str], k: int, seed: int, ica: bool = True) -> torch.Tensor:
    """Our weights and k singular directions, with no mixture: the largest component or coordinate wins."""
    x = Terms("auto", "tf-idf").start(texts).words
    units = torch.nn.functional.normalize(x @ singular_directions(x, k, torch.Generator().manual_seed(seed)))
    return (components.separate(units, seed)(units) if ica else signed(units)).argmax(1)


def signed(points: torch.Tensor) -> torch.Tensor:
    """What ICA starts from: white coordinates, turned to a positive skew."""
    return points / points.norm(dim=0) * points.pow(3).sum(0).sign()


class WithoutICA(TextCategorizer):
    def separate(self, points: torch.Tensor, seed: int) -> Any:
        return signed


class FromKMeans(TextCategorizer):
    def separate(self, points: torch.Tensor, seed: int) -> Any:
        means = KMeans(points.shape[1], n_init=1, random_state=seed).fit(points)
        return lambda units: -torch.from_numpy(means.transform(units)).float()


class FromNoise(TextCategorizer):
    def separate(self, points: torch.Tensor, seed: int) -> Any:
        return lambda units: torch.rand(units.shape, generator=torch.Generator().manual_seed(seed))


PEERS = {
    "TextCategorizer": categorize,
    "with the natural gradient": partial(categorize, method="natural-gradient"),
    "The paper's recipe, NG-ICA": partial(categorize, method="natural-gradient", **PAPER),
    "The paper's recipe, FastICA": partial(categorize, **PAPER),
    "scikit-learn LSA and k-means": lsa_kmeans,
    "scikit-learn NMF": nmf,
}
ABLATION = {
    "SVD": partial(ica_alone, ica=False),
    "SVD, ICA": ica_alone,
    "Random groups, mixture": partial(categorize, kind=FromNoise),
    "SVD, mixture": partial(categorize, kind=WithoutICA),
    "SVD, k-means, mixture": partial(categorize, kind=FromKMeans),
    "SVD, ICA, mixture": categorize,
}


def table(methods: dict[str, Callable], folder: Path, seeds: int) -> None:
    print("\nMean macro-F1 (and the lowest)\n\n| | " + " | ".join(LONG) + " |\n" + "|---" * 4 + "|")
    for title, method in methods.items():
        cells = []
        for name in LONG:
            texts, labels = read_corpus(folder, name)
            scores = [macro_f1(labels, method(texts, len(set(labels)), seed)) for seed in range(seeds)]
            cells.append(f"{np.mean(scores):.3f} ({min(scores):.3f})")
        print(f"| {title} | " + " | ".join(cells) + " |", flush=True)


def paper(folder: Path, seeds: int) -> None:
    """Tables 1 and 2 (a row for each component, a column for each class) and 3 and 4, for seed 0."""
    for name in ("Old Bailey", "BBC News"):
        texts, labels = read_corpus(folder, name)
        for method in ("natural-gradient", "fastica"):
            matching = Matching.of(labels, categorize(texts, 5, 0, method=method, **PAPER))
            confusion = pd.DataFrame(matching.confusion.T, [f"IC{n}" for n in range(1, 6)], matching.classes)
            scores = {"precision": matching.precision, "recall": matching.recall, "F": matching.f1}
            print(f"\n{name}, {method}\n{confusion}\n{pd.DataFrame(scores, matching.classes).round(3)}")
            print(f"macro-F1 {matching.f1.mean():.3f}")


def unseen(folder: Path, seeds: int) -> None:
    """Documents that the fit did not see: a held-out fifth, and sport news."""
    news, topics = read_corpus(folder, "BBC News")
    sport = [text for text, topic in zip(news, topics, strict=True) if topic == "sport"]
    for name in LONG:
        texts, labels = (np.array(each, object) for each in read_corpus(folder, name))
        rows = []
        for seed in range(seeds):
            held, used = np.split(np.random.default_rng(seed).permutation(len(texts)), [len(texts) // 5])
            model = torchml.fit(TextCategorizer(len(set(labels))), texts[used], seed=seed)
            found = model.predict(texts).numpy()
            scores = [macro_f1(labels[part], found[part]) for part in (used, held)]
            rows.append([*scores, (found[held] < 0).mean(), (model.predict(sport).numpy() < 0).mean()])
        titles = ["macro-F1, fitted", "held out", "unassigned, held out", "unassigned, BBC sport"]
        print(f"\n{name}\n{pd.Series(np.mean(rows, 0), titles).round(3).to_string()}")


PARTS = {"paper": paper, "peers": partial(table, PEERS), "ablation": partial(table, ABLATION), "unseen": unseen}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.folder, arguments.seeds)
