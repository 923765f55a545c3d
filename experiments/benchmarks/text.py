"""Texts, against scikit-learn and BERTopic: `python -m experiments.benchmarks.text --data DIR`."""

from functools import partial

import numpy as np

import torchml
from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments
from experiments.corpora import SHORT, embeddings, lsa_kmeans, lsa_kmeans_pipeline, read_corpus, with_encoder
from experiments.text import categorize, macro_f1
from torchml.scores import Matching


def enlarged(texts: list[str], times: int) -> list[str]:
    """Copies that each lack a random tenth of the words, since a fit would pass over exact repeats."""
    random = np.random.default_rng(0)
    copies = []
    for text in texts:
        words = np.array(text.split(), object)
        copies += [" ".join(words[random.random(len(words)) > 0.1]) for _ in range(times)]
    return copies


def fitting(folder, repeats):
    for name in ("BBC News", "20 Newsgroups"):
        texts, labels = read_corpus(folder, name)
        k = len(set(labels))
        contenders = {"torchml": partial(categorize, texts, k), "scikit-learn": partial(lsa_kmeans, texts, k)}
        compare(name, contenders, lambda found, labels=labels: {"macro-F1": macro_f1(labels, found)}, repeats)


def applying(folder, repeats):
    texts, _ = read_corpus(folder, "20 Newsgroups")
    used, new = texts[::2], texts[1::2]
    models = {
        "torchml": torchml.fit(torchml.TextCategorizer(20), used),
        "scikit-learn": lsa_kmeans_pipeline(20, 0).fit(used),
    }
    for title, batches in {f"{len(new):,} new posts": [new], "200 posts, singly": [[t] for t in new[:200]]}.items():
        runs = {name: lambda _, m=model, b=batches: [m.predict(each) for each in b] for name, model in models.items()}
        compare(title, runs, lambda _: {}, repeats)


def scaling(folder, repeats):
    texts, labels = read_corpus(folder, "20 Newsgroups")
    contenders = {f"{times} x": partial(categorize, enlarged(texts, times), 20) for times in (1, 10)}

    def quality(found):
        return {"macro-F1": macro_f1(np.repeat(labels, len(found) // len(labels)), found)}

    compare("Copies of 20 Newsgroups", contenders, quality, repeats)


def after_encoding(folder, repeats):
    """All but the encoding. BERTopic gets k-means in place of HDBSCAN, so that it too is told the number."""
    from bertopic import BERTopic
    from sklearn.cluster import KMeans

    def ours(name, k, seed):
        texts, _ = read_corpus(folder, name)
        return torchml.fit(with_encoder(folder, name, n_categories=k), texts, seed=seed).predict(texts)

    def theirs(name, k, seed, rows=slice(None)):
        model = BERTopic(hdbscan_model=KMeans(k, random_state=seed))
        texts, _ = read_corpus(folder, name)
        return model.fit_transform(texts[rows], embeddings(folder, name)[rows])[0]

    for rows in (slice(500), slice(4200)):  # UMAP compiles its two searches on first use
        theirs("AG News", 4, 0, rows)
    for name in SHORT:
        _, labels = read_corpus(folder, name)
        k = len(set(labels))
        contenders = {"torchml": partial(ours, name, k), "BERTopic": partial(theirs, name, k)}
        compare(name, contenders, lambda found, y=labels: {"accuracy": Matching.of(y, found).accuracy}, repeats)


CASES = {"fitting": fitting, "after-encoding": after_encoding, "applying": applying, "scaling": scaling}

if __name__ == "__main__":
    options = arguments(__doc__, list(CASES))
    for case in options.only:
        CASES[case](options.data / "text", options.repeats)
