"""What users give as documents, and as their own categories."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from torchml.errors import InputError

Given = list[str] | Tensor  # texts, or embeddings
Categories = Sequence[str] | Mapping[str, str | Sequence[str]]  # names, or names with their seed words


def texts_or_embeddings(inputs: Any) -> Any:
    """A list of strings, with "" for each gap, or else something with a row of numbers for each document."""
    if isinstance(inputs, str | bytes | dict) or not hasattr(inputs, "__iter__"):
        raise InputError(f"give a list of texts, not one {type(inputs).__name__}")
    if isinstance(inputs, Tensor | DataLoader):
        return inputs
    if getattr(inputs, "ndim", 1) == 2:
        if inputs.shape[1] != 1:
            return inputs
        inputs = np.asarray(inputs)[:, 0]
    items = list(inputs)
    if items and isinstance(items[0], Tensor):
        return torch.stack(items)
    if items and isinstance(items[0], list | np.ndarray):
        return np.stack(items)
    return [item if isinstance(item, str) else _as_text(item, row) for row, item in enumerate(items)]


def _as_text(item: Any, row: int) -> str:
    if pd.isna(item) is True:
        return ""
    if isinstance(item, Real):
        return str(item)
    raise InputError(f"row {row} is a {type(item).__name__}, not a text: give strings")


def composed(texts: Iterable[str]) -> list[str]:
    """The texts in the one Unicode form in which they are compared."""
    return [unicodedata.normalize("NFC", text) for text in texts]


def distinct(given: Given) -> tuple[Given, Tensor]:
    """Each document once, sorted, so that neither repeats nor the order of the rows can sway a fit.

    Also returns the position of each given document among them.
    """
    if isinstance(given, Tensor):
        return given.unique(dim=0, return_inverse=True)
    texts = composed(given)
    positions = {text: position for position, text in enumerate(sorted(set(texts)))}
    return list(positions), torch.tensor([positions[text] for text in texts])


def spelling(name: str) -> str:
    """What two names must share to be the same: "Sport" and "sport " are."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def merged(names: Sequence[str]) -> tuple[list[str], list[int]]:
    """The different names, each as it is first written, and the position of each of `names` among them.

    >>> merged(["Sport", "news", "sport "])
    (['Sport', 'news'], [0, 1, 0])
    """
    first_names: dict[str, str] = {}
    for name in names:
        first_names.setdefault(spelling(name), name)
    positions = {written: position for position, written in enumerate(first_names)}
    return list(first_names.values()), [positions[spelling(name)] for name in names]


def checked_similarity(value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"min_similarity must be between 0 and 1, not {value!r}")
    return float(value)


def checked_encoder(encoder: Any) -> str | None:
    if encoder is None:
        return None
    if not isinstance(encoder, str | os.PathLike) or not os.fspath(encoder):
        raise InputError(f"encoder must be the name or folder of a sentence-transformers model, not {encoder!r:.60}")
    return os.fspath(encoder)


def checked_categories(categories: Categories | None) -> list[str] | dict[str, list[str]] | None:
    """The argument `categories` as plain lists. Names that are the same become one."""
    if categories is None:
        return None
    if isinstance(categories, str) or not isinstance(categories, Iterable):
        raise InputError(f"categories must be a list of names, not {categories!r:.60}: a number is n_categories")
    given = list(categories)
    for name in given:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of a category must be a text that is not blank, not {name!r:.60}")
    names, positions = merged([str(name) for name in given])
    if len(names) < 2:
        raise InputError(f"categories needs at least two different names, not {names}")
    if not isinstance(categories, Mapping):
        return names
    seeds: dict[str, list[str]] = {name: [] for name in names}
    for name, position in zip(given, positions, strict=True):
        seeds[names[position]] += _seed_words(name, categories[name])
    return seeds


def _seed_words(name: str, words: Any) -> list[str]:
    if words is None:
        return []
    listed = list(words) if isinstance(words, Iterable) and not isinstance(words, str) else [words]
    if not all(isinstance(word, str) for word in listed):
        raise InputError(f"the seed words of {name!r} must be a list of texts, not {words!r:.60}")
    return listed


def example_categories(labels: np.ndarray, names: Sequence[str]) -> Tensor:
    """The position in `names` of each label, which is a name or a position. A blank, None or -1 gives -1."""
    codes, values = pd.factorize(labels)
    by_spelling = {spelling(name): position for position, name in enumerate(names)}

    def position_of(label: Any) -> int:
        written = spelling(str(label))
        if written in by_spelling:
            return by_spelling[written]
        if written in ("", "nan"):  # NumPy turns a NaN among strings into text
            return -1
        if isinstance(label, Real) and label in range(-1, len(names)):
            return int(float(label))
        raise InputError(f"the label {str(label)!r:.60} is none of the categories: add it to them, or leave it blank")

    positions = [*map(position_of, values), -1]  # the last is for gaps, whose code is -1
    return torch.tensor(positions)[codes]
