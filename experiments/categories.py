"""`TextCategorizer` on ten corpora: accuracy and scores, the user's own categories, and the suggested number.

python -m experiments.categories FOLDER [accuracy] [peers] [own] [numbers] [--seeds 3]

FOLDER holds the files of `corpora.CORPORA`. docs/benchmarks.md names their sources.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

import torchml
from experiments.corpora import CORPORA, HEADLINES, SHORT, embeddings, lsa_kmeans, read_corpus, with_encoder
from torchml import TextCategorizer
from torchml.scores import Matching
from torchml.text.classifier import Assignments
from torchml.text.stability import is_clear

Rows = Iterator[dict[str, Any]]
CASES = [(name, False) for name in CORPORA] + [(name, True) for name in [*SHORT, HEADLINES]]
OWN = [("BBC News", False), ("Old Bailey", False), ("AG News", False), ("Stack Overflow", False)]
OWN += [("AG News", True), ("Stack Overflow", True), ("Banking77", True), (HEADLINES, True)]
EXAMPLES = 3  # labelled rows of each class


def maker(folder: Path, name: str, encoded: bool) -> Any:
    return partial(with_encoder, folder, name) if encoded else TextCategorizer


def calibration(found: Assignments, right: np.ndarray) -> dict[str, float]:
    better, worse = np.array_split(right[found.score.argsort(descending=True, stable=True)], 2)
    return {"mean score": float(found.score.mean()), "better half": better.mean(), "worse half": worse.mean()}


def accuracy(folder: Path, seeds: range) -> Rows:
    """With the true number of classes. An unassigned document counts as wrong."""
    for name, encoded in CASES:
        texts, labels = read_corpus(folder, name)
        for seed in seeds:
            model = maker(folder, name, encoded)(n_categories=len(set(labels)))
            found = torchml.fit(model, texts, seed=seed).assign(texts)
            matching = Matching.of(labels, found.category)
            groups = dict(zip(matching.classes, matching.groups, strict=True))
            right = np.array([groups[label] for label in labels]) == found.category.numpy()
            scores = {"accuracy": matching.accuracy, "macro-F1": matching.f1.mean(), **calibration(found, right)}
            yield {"corpus": name, "encoder": encoded, **scores}


def peers(folder: Path, seeds: range) -> Rows:
    """k-means with ten starts: on the embeddings, or on 100 singular directions of TF-IDF."""
    for name, encoded in CASES:
        texts, labels = read_corpus(folder, name)
        k = len(set(labels))
        for seed in seeds:
            means = KMeans(k, n_init=10, random_state=seed)
            found = means.fit_predict(embeddings(folder, name)) if encoded else lsa_kmeans(texts, k, seed)
            yield {"corpus": name, "encoder": encoded, "accuracy": Matching.of(labels, found).accuracy}


def own(folder: Path, seeds: range) -> Rows:
    """From the classes' names as the files have them: all, all with a few examples, and every second one."""
    for name, encoded in OWN:
        texts, labels = read_corpus(folder, name)
        names, truth = np.unique(labels, return_inverse=True)
        make = maker(folder, name, encoded)
        for seed in seeds:
            found = torchml.fit(make(categories=names), texts, seed=seed).assign(texts)
            right = found.category.numpy() == truth
            order = np.random.default_rng(seed).permutation(len(texts))
            is_example = pd.Series(truth[order], order).groupby(truth[order]).cumcount().sort_index() < EXAMPLES
            taught = torchml.fit(make(categories=names), texts, labels=np.where(is_example, truth, -1), seed=seed)
            some = torchml.fit(make(categories=names[::2]), texts, seed=seed).predict(texts).numpy()
            is_named = truth % 2 == 0
            yield {
                "corpus": name,
                "encoder": encoded,
                "names": right.mean(),
                "mean score": float(found.score.mean()),
                "with examples": (taught.predict(texts).numpy() == truth)[~is_example].mean(),
                "half: named right": (some == truth // 2)[is_named].mean(),
                "half: others unassigned": (some < 0)[~is_named].mean(),
            }


def numbers(folder: Path, seeds: range) -> Rows:
    for name, encoded in CASES:
        texts, labels = read_corpus(folder, name)
        for seed in seeds:
            model = torchml.fit(maker(folder, name, encoded)(), texts, seed=seed)
            found = {"classes": len(set(labels)), "suggested": len(model.names), "clear": is_clear(model.stability)}
            yield {"corpus": name, "encoder": encoded, **found}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, peers, own, numbers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for part in given.parts:
        table = pd.DataFrame(parts[part](given.folder, range(given.seeds)))
        print(f"\n{part}\n{table.groupby(['encoder', 'corpus'], sort=False).mean().round(3).to_string()}", flush=True)
