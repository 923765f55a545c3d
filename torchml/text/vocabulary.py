"""The terms of a corpus, and the weights that they have in a document."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from torchml.text.counting import Counts, count_words
from torchml.text.lsi import with_values
from torchml.text.words import detect_language, stems

LEADS = {"tf-idf": 4.0, "frequency": 0.0}  # the extra weight of a document's first word
SMALL_CORPUS = 100  # documents; below it, a term that only one of them has is worth keeping


@dataclass(frozen=True)
class Vocabulary:
    """A term is a stem. The weight of term i in document j, from its count f_ij among n documents, is

    "tf-idf":     (1 + log f_ij) log((1 + n) / (1 + n_i)), where n_i documents have the term; rows of unit length
    "frequency":  f_ij / sum_i f_ij, as in the paper
    """

    language: str
    weighting: str
    terms: list[str]
    words: list[str]  # how each term is shown: its commonest word
    documents: list[int]  # n_i
    n_documents: int

    @classmethod
    def learn(cls, texts: Sequence[str], language: str, weighting: str) -> tuple["Vocabulary", Counts]:
        """The vocabulary of `texts`, and their counts of terms, for `weigh`."""
        matrix, words = count_words(texts, LEADS[weighting])
        totals = np.ones(len(texts), np.float32) @ matrix
        language = detect_language(words, totals) if language == "auto" else language
        stemmed = stems(words, language)
        commonest = {stemmed[word]: words[word] for word in totals.argsort(kind="stable").tolist()}
        counts = _by_term(matrix, stemmed)
        documents = np.bincount(counts.matrix.indices, minlength=len(counts.words))
        n_documents = int(np.count_nonzero(np.diff(counts.matrix.indptr)))
        fewest = 1 if n_documents < SMALL_CORPUS else 2
        kept = np.flatnonzero(documents >= fewest)
        terms = [counts.words[term] for term in kept.tolist()]
        shown = [commonest[term] for term in terms]
        return cls(language, weighting, terms, shown, documents[kept].tolist(), n_documents), counts

    def count(self, texts: Sequence[str]) -> Counts:
        """The counts of all terms, known or not."""
        matrix, words = count_words(texts, LEADS[self.weighting])
        return _by_term(matrix, stems(words, self.language))

    def weigh(self, counts: Counts) -> tuple[csr_array, np.ndarray]:
        """The (documents, terms) weights, and the share of each document's length that is in known terms."""
        column = np.array([self.columns.get(term, -1) for term in counts.words], np.int32)
        every = counts.matrix
        if self.weighting == "tf-idf":
            idf = np.log((1 + self.n_documents) / (1 + self.frequencies[column])).astype(np.float32)
            every = with_values(every, (1 + np.log(every.data)) * idf[every.indices])
        known = every @ _selection(column, len(self.terms))
        length = _lengths(known)
        scale = length if self.weighting == "tf-idf" else known.sum(1)
        known.data /= np.repeat(scale, np.diff(known.indptr))
        return known, length / np.maximum(_lengths(every), 1e-30)

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    @lru_cache(4)  # or one document would wait for the whole vocabulary to be parsed
    def from_json(stored: bytes) -> "Vocabulary":
        return Vocabulary(**json.loads(stored))

    @cached_property
    def columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.terms)}

    @cached_property
    def frequencies(self) -> np.ndarray:
        """n_i, and at index -1 that of an unknown term, which is taken to be in one document."""
        return np.array([*self.documents, 1])


def _by_term(matrix: csr_array, stemmed: list[str]) -> Counts:
    numbers = {"": -1}
    column = np.array([numbers.setdefault(stem, len(numbers) - 1) for stem in stemmed], np.int32)
    return Counts(matrix @ _selection(column, len(numbers) - 1), list(numbers)[1:])


def _selection(column: np.ndarray, width: int) -> csr_array:
    """The matrix that adds column i into `column[i]`, or drops it for -1. A product with it stores no zeros."""
    kept = column >= 0
    starts = np.concatenate([[0], kept.cumsum()]).astype(np.int32)
    return csr_array((np.ones(starts[-1], np.float32), column[kept], starts), shape=(len(column), width))


def _lengths(matrix: csr_array) -> np.ndarray:
    return np.sqrt(with_values(matrix, matrix.data**2) @ np.ones(matrix.shape[1], np.float32))
