"""From texts to counts of words, in any script."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import count
from typing import NamedTuple

import numpy as np
import Stemmer
from scipy.sparse import csr_array

LANGUAGES = ("auto", "none", *Stemmer.algorithms())
LEAD_WORDS = 20  # the extra weight of a document's opening falls by e over this many words

_STOP_WORDS = files("torchml.text") / "stop_words"
_ASCII = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)).lower()
_BEYOND_ASCII = re.compile("[^\0-\x7f][^\0-\x7f]*")  # `re` scans faster for a first character than for `+`
_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED = re.compile(
    f"(?P<pairs>[{_HAN}]+|[\u3041-\u309f]+)"  # Chinese characters; hiragana
    "|(?P<triples>[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+)"  # Thai and Lao; Burmese; Khmer
    "|[\u30a0-\u30ff]+"  # a run of katakana is a word
)
_WORD = re.compile(rf"\D.|[{_HAN}]")


class Counts(NamedTuple):
    matrix: csr_array  # (documents, words), with an entry for each occurrence
    words: list[str]


def split(text: str) -> list[bytes]:
    """Runs of letters, marks and digits, in lower case and UTF-8. Scripts without spaces give n-grams.

    >>> [word.decode() for word in split("L'ÉTÉ, 東京都")]
    ['l', 'été', '東京', '京都']
    """
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: _spaced(run[0]), unicodedata.normalize("NFKC", text))
    return text.encode().translate(_ASCII).split()


@lru_cache(2**15)
def _spaced(run: str) -> str:
    def kept(character: str) -> str:
        kind = unicodedata.category(character)
        if kind == "Cf" or "\ufe00" <= character <= "\ufe0f":  # soft hyphens, joiners, variation selectors
            return " " * (character == "\u200b")
        return character if kind[0] in "LMN" else " "

    return _UNSPACED.sub(_ngrams, "".join(map(kept, run.replace("İ", "i").lower())))


def _ngrams(match: re.Match[str]) -> str:
    run = match[0]
    n = {"pairs": 2, "triples": 3}.get(match.lastgroup or "", len(run))
    return " ".join(["", *(run[start : start + n] for start in range(max(len(run) - n, 0) + 1)), ""])


def count_words(texts: Sequence[str], lead: float = 0.0) -> Counts:
    """The word at position p counts 1 + lead exp(-p / LEAD_WORDS), since an opening says what a text is about."""
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    rows = [np.fromiter(map(numbers.__getitem__, split(text)), np.int32) for text in texts]
    lengths = np.fromiter(map(len, rows), np.int64)
    starts = np.concatenate([[0], lengths.cumsum()])
    columns = np.concatenate([np.empty(0, np.int32), *rows])
    del rows
    values = np.ones(len(columns), np.float32)
    for position in range(min(5 * LEAD_WORDS, lengths.max(initial=0))):
        values[starts[:-1][lengths > position] + position] += lead * np.exp(-position / LEAD_WORDS)
    starts = starts.astype(np.int32) if len(columns) < 2**31 else starts  # or SciPy widens the columns too
    matrix = csr_array((values, columns, starts), shape=(len(texts), len(numbers)))
    return Counts(matrix, [word.decode() for word in numbers])


def stems(words: Sequence[str], language: str) -> list[str]:
    """Each word's Snowball stem, or "" for stop words, numbers and single letters.

    >>> stems(["the", "fires", "2nd", "mp3"], "english")
    ['', 'fire', '', 'mp3']
    """
    stop = stop_words(language)
    kept = [word if word not in stop and _WORD.match(word) else "" for word in words]
    return kept if language == "none" else Stemmer.Stemmer(language, 0).stemWords(kept)


@cache
def stop_words(language: str) -> frozenset[str]:
    """The function words of a language, if there is a list for it."""
    path = _STOP_WORDS / f"{language}.txt"
    return frozenset(path.read_text("utf-8").split() if path.is_file() else ())


def detect_language(words: Sequence[str], totals: np.ndarray) -> str:
    """The language whose function words are the commonest, given each word's count. English if none stands out."""
    # No single word decides: headlines about a "war" are not German.
    shares = dict(zip(words, np.minimum(totals / max(totals.sum(), 1), 0.02).tolist(), strict=True))
    evidence = {name: sum(shares.get(word, 0) for word in sorted(stop_words(name))) for name in LANGUAGES}
    best = max(evidence, key=evidence.__getitem__)
    return best if evidence[best] > 0.07 else "english"
