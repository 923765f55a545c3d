"""From what users give as documents, texts or embeddings, to rows of term weights."""

import unicodedata
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import DataLoader

from torchml.errors import InputError
from torchml.learned import Learned, empty, encode
from torchml.text.lsi import Matrix, SparseMatrix
from torchml.text.vocabulary import Vocabulary

Documents = list[str] | Tensor


class Weighed(NamedTuple):
    rows: dict[int, int]  # by the hash of a text
    matrix: csr_array
    known: np.ndarray


class Terms(Learned):
    """Maps documents to their (documents, terms) weights, and how much of each is known, from 0 to 1."""

    def __init__(self, language: str, weighting: str) -> None:
        super().__init__()
        self.language, self.weighting = language, weighting
        self.stored_vocabulary = empty(torch.uint8)
        self.mean = empty()  # of embeddings
        # Predicting for the training texts is the usual next call, and reading them is half of the work.
        self._training: Weighed | None = None

    @property
    def vocabulary(self) -> Vocabulary | None:
        stored = self.stored_vocabulary.cpu().numpy().tobytes()
        return Vocabulary.from_json(stored) if stored else None

    def start(self, documents: Documents) -> tuple[Matrix, Tensor]:
        """Learn the terms of `documents`, and give their weights."""
        if isinstance(documents, Tensor):
            self.keep(mean=documents.mean(0))
            return self(documents)
        vocabulary, counts = Vocabulary.learn(documents, self.language, self.weighting)
        self.keep(stored_vocabulary=encode(vocabulary.to_dict()))
        matrix, known = vocabulary.weigh(counts)
        self._training = Weighed({hash(text): row for row, text in enumerate(documents)}, matrix, known)
        return self._on_device(matrix, known)

    def forward(self, documents: Documents) -> tuple[Matrix, Tensor]:
        if isinstance(documents, Tensor):
            # Weights are never negative, so a feature is two terms: its excess over the mean, and its shortfall.
            centred = normalize(documents.to(self.mean) - self.mean, dim=-1, eps=1e-30)
            return torch.cat([centred, -centred], -1).relu(), documents.any(-1).to(self.mean)
        if self._training and documents:
            rows = [self._training.rows.get(hash(text), -1) for text in documents]
            if min(rows) >= 0:
                return self._on_device(self._training.matrix[rows], self._training.known[rows])
        vocabulary = self.vocabulary
        assert vocabulary is not None
        return self._on_device(*vocabulary.weigh(vocabulary.count(documents)))

    def _on_device(self, matrix: csr_array, known: np.ndarray) -> tuple[Matrix, Tensor]:
        return SparseMatrix(matrix, self.mean.device, self.mean.dtype), torch.from_numpy(known).to(self.mean)

    def _load_from_state_dict(self, *args: Any) -> None:
        self._training = None
        super()._load_from_state_dict(*args)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_training": None}  # a copy of the model holds no documents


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
    if pd.isna(item) is True or isinstance(item, Real):
        return "" if pd.isna(item) else str(item)
    raise InputError(f"row {row} is a {type(item).__name__}, not a text: give strings")


def distinct(documents: Documents) -> Documents:
    """Each document once, sorted, so that neither repeats nor the order of the rows can sway a fit."""
    if isinstance(documents, Tensor):
        return documents.unique(dim=0)
    return sorted({unicodedata.normalize("NFC", text) for text in documents})
