"""Words in any script, their stems, and the function words of a language."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
import Stemmer

LANGUAGES = ("auto", "none", *Stemmer.algorithms())
COMMON_WORDS = 500  # that are looked up in the stop lists
MOST_PER_WORD = 0.02  # of the evidence for a language, so that headlines about a "war" are not German
LEAST_EVIDENCE = 0.07  # the share of function words; running text has a third or more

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


def spaced(text: str) -> bytes:
    """Runs of letters, marks and digits, in lower case and UTF-8. Scripts without spaces give n-grams.

    >>> spaced("L'ÉTÉ, 東京都").decode().split()
    ['l', 'été', '東京', '京都']
    """
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: _spaced_run(run[0]), unicodedata.normalize("NFKC", text))
    return text.encode().translate(_ASCII)


@lru_cache(2**15)
def _spaced_run(run: str) -> str:
    def kept(character: str) -> str:
        kind = unicodedata.category(character)
        if character == "\N{ZERO WIDTH SPACE}":
            return " "
        if kind == "Cf" or "\ufe00" <= character <= "\ufe0f":  # soft hyphens, joiners, variation selectors
            return ""
        return character if kind[0] in "LMN" else " "

    return _UNSPACED.sub(_ngrams, "".join(map(kept, run.replace("İ", "i").lower())))


def _ngrams(match: re.Match[str]) -> str:
    run = match[0]
    n = {"pairs": 2, "triples": 3}.get(match.lastgroup or "", len(run))
    starts = range(max(len(run) - n, 0) + 1)
    return " " + " ".join(run[start : start + n] for start in starts) + " "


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
    """The language whose function words are the commonest, given each word's count.

    If none stands out, as in headlines, Latin letters are taken as English and other scripts as "none".
    """
    total = totals.sum()
    common = totals.argsort(kind="stable")[-COMMON_WORDS:]
    shares = {words[word]: min(totals[word] / total, MOST_PER_WORD) for word in common}
    evidence = {name: sum(shares.get(word, 0) for word in sorted(stop_words(name))) for name in LANGUAGES}
    best = max(evidence, key=evidence.__getitem__)
    if evidence[best] > LEAST_EVIDENCE:
        return best
    is_ascii = np.array([word.isascii() for word in words], bool)
    return "english" if totals[is_ascii].sum() >= total / 2 else "none"


def is_unspaced(word: str) -> bool:
    """Whether a word is an n-gram from a script without spaces."""
    match = _UNSPACED.fullmatch(word)
    return match is not None and match.lastgroup is not None
