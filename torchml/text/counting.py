"""Counting words in arrays. A Python object for each occurrence would take most of a fit's time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from torchml.text.words import spaced

LEAD_WORDS = 20  # the extra weight of a document's opening falls by e over this many words
LEAD_ENDS = 5 * LEAD_WORDS  # where it is under a hundredth
BLOCK_BYTES = 2**22  # of text, whose working arrays take some ten times as much

_FIRST_BYTES = np.array([256**n - 1 for n in range(9)], np.uint64)


class Counts(NamedTuple):
    matrix: csr_array  # (documents, words)
    words: list[str]


def count_words(texts: Sequence[str], lead: float = 0.0) -> Counts:
    """An entry for each occurrence. That at position p is 1 + lead exp(-p / LEAD_WORDS): openings name the subject."""
    numbers: dict[str, int] = {}
    columns, sizes = [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
    for block in _blocks(texts):
        words, codes, counts = _factorize(block)
        word_numbers = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)
        columns.append(word_numbers[codes])
        sizes.append(counts)
    lengths = np.concatenate(sizes)
    starts = lengths.cumsum()
    lengths = lengths[1:]
    values = np.ones(starts[-1], np.float32)
    for position in range(min(LEAD_ENDS, lengths.max(initial=0))):
        places = starts[:-1][lengths > position] + position
        values[places] = 1 + lead * np.exp(-position / LEAD_WORDS)
    starts = starts.astype(np.int32) if len(values) < 2**31 else starts  # or SciPy widens the columns too
    matrix = csr_array((values, np.concatenate(columns), starts), shape=(len(texts), len(numbers)))
    return Counts(matrix, list(numbers))


def _blocks(texts: Sequence[str]) -> Iterator[list[bytes]]:
    block: list[bytes] = []
    size = 0
    for text in texts:
        block.append(spaced(text))
        size += len(block[-1])
        if size > BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block


def _factorize(texts: list[bytes]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The different words, which of them each occurrence is, and how many occurrences each text has."""
    joined = b" ".join([b"", *texts, b" " * 8])
    blank = np.frombuffer(joined, np.uint8) == ord(" ")
    edges = np.flatnonzero(blank[1:] != blank[:-1])
    starts, ends = edges[::2] + 1, edges[1::2] + 1
    codes, keys = pd.factorize(_keys(joined, starts, ends - starts), size_hint=min(len(starts), 2**15))
    example = np.empty(len(keys), np.int64)
    example[codes] = np.arange(len(codes))
    spans = zip(starts[example].tolist(), ends[example].tolist(), strict=True)
    words = [joined[start:end].decode() for start, end in spans]
    limits = np.cumsum([0, *(len(text) + 1 for text in texts)])
    return words, codes, np.diff(np.searchsorted(starts, limits, side="right"))


def _keys(joined: bytes, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A number for each word: its own bytes if it has eight at most, and otherwise a 64-bit hash of them."""
    eights = np.ndarray(len(joined) - 7, "<u8", joined, strides=1)  # the eight bytes from each offset
    keys = eights[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    longer, done = np.flatnonzero(lengths > 8), 8
    while len(longer):
        more = eights[starts[longer] + done] & _FIRST_BYTES.take(lengths[longer] - done, mode="clip")
        keys[longer] = pd.util.hash_array(keys[longer]) ^ more
        done += 8
        longer = longer[lengths[longer] > done]
    return keys
