"""The public corpora, their embeddings, and scikit-learn's ways to sort them."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import Stemmer
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer

from torchml.text.categorizer import TextCategorizer
from torchml.text.encoder import Encoder
from torchml.text.inputs import composed
from torchml.text.words import spaced, stop_words

LONG = {"BBC News": "bbc_news", "Old Bailey": "crime_oldbailey_5class", "20 Newsgroups": "20newsgroups"}
SHORT = {"AG News": "agnews", "Stack Overflow": "stackoverflow", "Banking77": "banking77", "Tweets": "tweet"}
HEADLINES = "BBC headlines"  # the first line of each article
CORPORA = LONG | SHORT | {"Reuters R8": "reuters_r8", "THUCNews": "thucnews_zh", HEADLINES: "bbc_news"}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CACHE = Path("runs", "cache")


@cache
def read_corpus(folder: Path, name: str) -> tuple[list[str], list[str]]:
    frame = pd.read_csv(folder / f"{CORPORA[name]}.csv.gz", keep_default_na=False)
    texts = frame["text"].str.partition("\n")[0] if name == HEADLINES else frame["text"]
    return composed(texts), frame["label"].astype(str).tolist()


@cache
def embeddings(folder: Path, name: str) -> np.ndarray:
    """Encoded once, and kept in CACHE."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        encoder = Encoder(ENCODER)
        encoder.fetch()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, encoder(read_corpus(folder, name)[0]).numpy())
    return np.load(path)


class Remembered(Encoder):
    """The encoder, with the embeddings of one corpus at hand."""

    def __init__(self, folder: Path, name: str) -> None:
        super().__init__(ENCODER)
        self.rows = {text: row for row, text in enumerate(read_corpus(folder, name)[0])}
        self.embeddings = torch.from_numpy(embeddings(folder, name))

    def _encode(self, network: Any, texts: list[str]) -> torch.Tensor:
        if all(text in self.rows for text in texts):
            return self.embeddings[[self.rows[text] for text in texts]].to(self.probe)
        return super()._encode(network, texts)


def with_encoder(folder: Path, name: str, **arguments: Any) -> TextCategorizer:
    model = TextCategorizer(encoder=ENCODER, **arguments)
    model.terms.encoder = Remembered(folder, name)
    return model


def tf_idf() -> TfidfVectorizer:
    """scikit-learn's weights, with our stemmer, stop words and Chinese n-grams. Each word is stemmed once."""
    stem, stop = cache(Stemmer.Stemmer("english", 0).stemWord), stop_words("english")
    find, has_chinese = re.compile(r"\w\w+").findall, re.compile("[\u4e00-\u9fff]").search

    def terms(text: str) -> list[str]:
        if not text.isascii() and has_chinese(text):
            return spaced(text).decode().split()
        return [stem(word) for word in find(text.lower()) if word not in stop]

    return TfidfVectorizer(analyzer=terms, min_df=3, sublinear_tf=True, dtype=np.float32)


def lsa_kmeans_pipeline(k: int, seed: int) -> Pipeline:
    svd, means = TruncatedSVD(100, random_state=seed), KMeans(k, n_init=10, random_state=seed)
    return make_pipeline(tf_idf(), svd, Normalizer(), means)


def lsa_kmeans(texts: list[str], k: int, seed: int) -> np.ndarray:
    return lsa_kmeans_pipeline(k, seed).fit_predict(texts)


def nmf(texts: list[str], k: int, seed: int) -> np.ndarray:
    return NMF(k, random_state=seed).fit_transform(tf_idf().fit_transform(texts)).argmax(1)
