"""A DataFrame as rows of numbers, in which a category is the position of its word in a list."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchml.data import Data
from torchml.errors import InputError
from torchml.rows import Chosen, Held
from torchml.sources import Source

MOST_WORDS = 50  # of a column: each is a feature, and costs time
RARE = 0.002  # a smaller share of the rows is about one unit of a map, too little to learn from
FEW_VALUES = 20  # labels that are numbers with no more values than this are classes
MOST_CLASSES = 100
CODE_LETTERS = 2  # case counts in codes this short if it tells some of them apart, as "AA" and "Aa"
UNKNOWN = ("", "?")
OTHER = "(other)"  # stands for the rare words, and for those that training never saw

Words = list[str] | None  # of one column, the commonest first. None for a column of numbers.


class Coded(Source):
    """A frame's cells as numbers, with the `words` that its categories are positions in.

    The position after the last word is `OTHER`, and a missing cell is NaN.
    """

    def __init__(self, frame: Any, words: Sequence[Words]) -> None:
        columns = [_code(cells, own) for (_, cells), own in zip(frame.items(), words, strict=True)]
        values = np.stack(columns, axis=1)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)  # twice as fast to learn from
        super().__init__(narrow if np.array_equal(narrow, values, equal_nan=True) else values)
        self.columns = [str(name) for name in frame.columns]
        self.frame, self.words = frame, list(words)


def words_of(data: Data) -> list[Words]:
    """What the numbers in each column of `data` stand for."""
    rows = data.rows
    while isinstance(rows, Chosen | Held):
        rows = rows.source
    return rows.words if isinstance(rows, Coded) else [None] * data.n_features


def common_words(frame: Any) -> list[Words]:
    """The words that are common enough to learn from, for each column that does not hold numbers."""
    return [_common(cells) for _, cells in frame.infer_objects().items()]


def is_amount(labels: Any) -> bool:
    """Whether labels measure something. Words do not, nor a few whole numbers, nor codes that count up from 0 or 1.

    >>> is_amount([0.5, 1.25, 3.0, 7.5]), is_amount([0, 1, 2] * 2), is_amount(list(range(26)) * 2)
    (True, False, False)
    """
    labels = np.asarray(labels)
    if labels.dtype.kind not in "iuf":
        return False
    distinct = np.unique(labels[np.isfinite(labels)])
    if len(distinct) > max(len(labels) / 2, 2):
        return True
    if len(distinct) <= FEW_VALUES:
        return False
    are_codes = distinct[0] in (0, 1) and bool((np.diff(distinct) == 1).all())
    return not (are_codes and len(distinct) <= MOST_CLASSES)


def _common(cells: Any) -> Words:
    if cells.dtype.kind in "biuf":
        return None
    if cells.dtype.kind in "mMc":
        raise InputError(f"column {cells.name!r} holds {cells.dtype}: drop it, or turn it into numbers or words")
    positions, distinct = _factorize(cells)
    counts = np.bincount(positions[positions >= 0], minlength=len(distinct))
    order = sorted(range(len(distinct)), key=lambda position: (-counts[position], distinct[position]))
    fewest = max(RARE * len(cells), 2)
    return [distinct[position] for position in order[:MOST_WORDS] if counts[position] >= fewest]


def _code(cells: Any, words: Words) -> np.ndarray:
    if words is None:
        try:
            return cells.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {cells.name!r} held numbers in training, and now does not: {error}") from error
    positions, distinct = _factorize(cells)
    exact = {word: code for code, word in enumerate(words)}
    short = [word for word in words if len(word) <= CODE_LETTERS]
    cased = short if len({word.casefold() for word in short}) < len(short) else []
    in_any_case = {word.casefold(): exact[word] for word in reversed(words) if word not in cased}
    codes = [exact.get(word, in_any_case.get(word.casefold(), len(words))) for word in distinct]
    return np.array([*codes, np.nan])[positions]  # a missing cell has position -1


def _factorize(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct words. 3, 3.0 and "3" are one word, and an unknown one is -1."""
    positions, values = cells.factorize()
    distinct: dict[str, int] = {}
    words = map(_word, values)
    merged = [distinct.setdefault(word, len(distinct)) if word not in UNKNOWN else -1 for word in words]
    return np.array([*merged, -1])[positions], list(distinct)


def _word(value: Any) -> str:
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value).strip()
