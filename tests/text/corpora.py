"""Small corpora whose classes are known."""

from importlib.resources import files

import numpy as np
import pandas as pd

from torchml.scores import Matching

SPORT = [
    "The striker scored twice in the second half as United won the cup on Sunday.",
    "A century from the captain gave the tourists a lead of two hundred runs.",
    "The champion lost her opening set but reached the semi-final in three.",
    "Rain stopped the race after nine laps, with the young driver in front.",
    "The coach named four new players in his squad for Friday night's match.",
]


def briefs():
    return pd.read_csv(files("torchml.demos") / "model_written_briefs.csv")


def topics(sizes, seed=0, length=20, words=30, noise=0.4):
    """Documents that draw on their class's words, and for a share `noise` on words that all classes have."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    texts = [
        " ".join(
            f"w{random.integers(100)}" if random.random() < noise else f"c{label}w{random.integers(words)}"
            for _ in range(length)
        )
        for label in labels
    ]
    return texts, labels


def macro_f1(labels, found):
    return Matching.of(labels, found).f1.mean()
