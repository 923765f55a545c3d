"""Documents as numbers: the weights of their words, and their meanings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.text.lsi import Matrix


@dataclass(frozen=True)
class Documents:
    """Two matrices side by side. Without an encoder `meanings` has no columns, and without texts `words` has none."""

    words: Matrix  # (documents, terms)
    meanings: Tensor  # (documents, dimensions): embeddings, centred and of unit length
    known: Tensor  # how much of each document the model can read, from 0 to 1
    # An encoder's embeddings as they came. Their mean is the corpus's subject, which a stray document lacks.
    uncentred: Tensor | None = None

    def __len__(self) -> int:
        return len(self.known)

    def __getitem__(self, rows: Tensor) -> Documents:
        uncentred = None if self.uncentred is None else self.uncentred[rows]
        return Documents(self.words[rows], self.meanings[rows], self.known[rows], uncentred)

    def __matmul__(self, weights: Tensor) -> Tensor:
        """The product with (terms + dimensions, columns)."""
        if not self.has_meanings:
            return self.words @ weights
        of_words, of_meanings = self.split(weights)
        product = self.meanings @ of_meanings
        return product + self.words @ of_words if self.has_words else product

    @property
    def has_words(self) -> bool:
        return self.words.shape[-1] > 0

    @property
    def has_meanings(self) -> bool:
        return self.meanings.shape[-1] > 0

    @property
    def parts(self) -> list[Matrix]:
        return [part for part in (self.words, self.meanings) if part.shape[-1]]

    @property
    def main(self) -> Matrix:
        """The part in which documents are compared: the meanings, if there are any."""
        return self.meanings if self.has_meanings else self.words

    def as_they_came(self) -> Documents:
        """With the meanings that tell best whether a document belongs to the corpus at all."""
        return self if self.uncentred is None else Documents(self.words, self.uncentred, self.known)

    def split(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of `weights` that belong to the words, and those of the meanings."""
        n_terms = self.words.shape[-1]
        return weights[:n_terms], weights[n_terms:]

    def of_main(self, weights: Tensor) -> Tensor:
        """The rows of `weights` that belong to `main`."""
        return weights[-self.main.shape[-1] :]

    def from_main(self, weights: Tensor) -> Tensor:
        """Weights of `main` as weights of both parts."""
        n_others = self.words.shape[-1] if self.has_meanings else 0
        return torch.cat([weights.new_zeros(n_others, weights.shape[1]), weights])


class Linear(NamedTuple):
    """Scores of documents for topics."""

    weights: Tensor  # (terms + dimensions, topics)
    bias: Tensor

    def __call__(self, documents: Documents) -> Tensor:
        return documents @ self.weights + self.bias

    def times(self, factor: Tensor) -> Linear:
        return Linear(factor * self.weights, factor * self.bias)
