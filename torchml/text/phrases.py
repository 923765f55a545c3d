"""Keywords. In scripts without spaces, terms are n-grams that begin and end anywhere, and are shown as phrases."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from torch import Tensor

from torchml.text.vocabulary import Vocabulary
from torchml.text.words import is_unspaced

KEYWORDS = 10  # of a category, that are made readable
NGRAMS_PER_KEYWORD = 8  # that may grow into the same phrase
MOST_CHARACTERS = 10**6  # of the corpus, that are searched
MOST_PLACES = 100  # of an n-gram, that are compared
LONGEST = 16  # characters
CONTINUES = 0.6  # the share of a phrase's occurrences that must go on alike for it to grow
FEWEST = 3  # occurrences; fewer go on alike by chance

# Thai and Lao write some vowels before their consonant, and others after it.
_LEADING = re.compile("[\u0e40-\u0e44\u0ec0-\u0ec4]")
_TRAILING = re.compile("[\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3]")


def keywords(salience: Tensor, words: Sequence[str], n: int) -> dict[str, float]:
    """The `n` most salient words and their weights. A phrase that overlaps an earlier one is passed over."""
    weights, terms = salience.topk(min(NGRAMS_PER_KEYWORD * n, len(words)))
    chosen: dict[str, float] = {}
    for term, weight in zip(terms.tolist(), weights.tolist(), strict=True):
        if len(chosen) == n or weight <= 0:
            break
        word = words[term]
        if not (is_unspaced(word) and any(word in other or other in word for other in chosen)):
            chosen[word] = weight
    return chosen


def shown(vocabulary: Vocabulary, salience: Tensor, texts: Sequence[str]) -> list[str]:
    """The vocabulary's words, with whole phrases for the n-grams that may become keywords."""
    words = list(vocabulary.words)
    salient = salience.topk(min(NGRAMS_PER_KEYWORD * KEYWORDS, len(words)), dim=0).indices.unique()
    terms = [term for term in salient.tolist() if is_unspaced(words[term])]
    if terms:
        for term, phrase in zip(terms, whole_phrases([words[term] for term in terms], texts), strict=True):
            words[term] = phrase
    return words


def whole_phrases(ngrams: Iterable[str], texts: Sequence[str]) -> list[str]:
    """Each n-gram, grown at both ends for as long as most of its occurrences in `texts` go on alike.

    >>> whole_phrases(["界杯"], ["看世界杯", "世界杯开幕", "到世界杯去"])
    ['世界杯']
    """
    step = sum(map(len, texts)) // MOST_CHARACTERS + 1
    corpus = unicodedata.normalize("NFKC", "\n" + "\n".join(texts[::step]) + "\n")
    return [_recomposed(_grown(ngram, corpus)) for ngram in ngrams]


def _grown(ngram: str, corpus: str) -> str:
    matches = islice(re.finditer(re.escape(ngram), corpus), MOST_PLACES)
    starts = [match.start() for match in matches]
    phrase = ngram
    while starts:
        before, n_before = Counter(corpus[start - 1] for start in starts).most_common(1)[0]
        after, n_after = Counter(corpus[start + len(phrase)] for start in starts).most_common(1)[0]
        is_short = len(phrase) < LONGEST  # a long one still finishes its syllable
        needed = max(CONTINUES * len(starts), FEWEST) if is_short else math.inf
        if is_unspaced(before) and (n_before >= needed or _is_one_syllable(before, phrase[0])):
            starts = [start - 1 for start in starts if corpus[start - 1] == before]
            phrase = before + phrase
        elif is_unspaced(after) and (n_after >= needed or _is_one_syllable(phrase[-1], after)):
            starts = [start for start in starts if corpus[start + len(phrase)] == after]
            phrase += after
        else:
            break
    return phrase


def _is_one_syllable(first: str, second: str) -> bool:
    is_mark = unicodedata.category(second).startswith("M")
    return is_mark or bool(_LEADING.match(first) or _TRAILING.match(second))


def _recomposed(phrase: str) -> str:
    """NFKC splits the vowel "am", and no normal form joins it again."""
    return phrase.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
