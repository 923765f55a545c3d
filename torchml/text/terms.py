"""From texts or embeddings to `Documents`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from torchml.learned import Learned, empty, encode
from torchml.text.documents import Documents
from torchml.text.encoder import Encoder
from torchml.text.inputs import Given, composed
from torchml.text.lsi import Matrix, SparseMatrix
from torchml.text.vocabulary import Vocabulary


class Weighed(NamedTuple):
    """Texts as they were read, on the CPU."""

    weights: csr_array
    known: np.ndarray
    embeddings: Tensor  # with no columns if there is no encoder

    def select(self, rows: list[int]) -> "Weighed":
        return Weighed(self.weights[rows], self.known[rows], self.embeddings[rows])


class Terms(Learned):
    """The vocabulary of the training texts, the encoder, and the mean of the embeddings."""

    def __init__(self, language: str, weighting: str, encoder: str | None = None) -> None:
        super().__init__()
        self.language = language
        self.weighting = weighting
        self.encoder = None if encoder is None else Encoder(encoder)
        self.stored_vocabulary = empty(torch.uint8)
        self.mean = empty()
        # Predicting for the training texts is the usual next call, and reading them is most of the work.
        self._training: Weighed | None = None
        self._training_rows: dict[int, int] = {}  # by the hash of a text

    @property
    def vocabulary(self) -> Vocabulary | None:
        stored = self.stored_vocabulary.cpu().numpy().tobytes()
        return Vocabulary.from_json(stored) if stored else None

    @property
    def takes_texts(self) -> bool:
        return len(self.stored_vocabulary) > 0

    def start(self, given: Given, embeddings: Tensor | None = None) -> Documents:
        """Learn the terms of distinct documents. Texts come with their `embeddings` if there is an encoder."""
        if isinstance(given, Tensor):
            self.keep(mean=given.mean(0))
            return self(given)
        vocabulary, counts = Vocabulary.learn(given, self.language, self.weighting)
        self.keep_vocabulary(vocabulary)
        embeddings = self.embed(given) if embeddings is None else embeddings
        self.keep(mean=embeddings.mean(0))
        self._training = Weighed(*vocabulary.weigh(counts), embeddings.cpu())
        self._training_rows = {hash(text): row for row, text in enumerate(given)}
        return self._on_device(self._training)

    def keep_vocabulary(self, vocabulary: Vocabulary) -> None:
        self.keep(stored_vocabulary=encode(vocabulary.to_dict()))

    def forward(self, given: Given, embeddings: Tensor | None = None) -> Documents:
        if isinstance(given, Tensor):
            return self.documents(given[..., :0].to(self.mean), given.to(self.mean))
        texts = composed(given)
        rows = [self._training_rows.get(hash(text), -1) for text in texts]
        if self._training and rows and -1 not in rows:
            return self._on_device(self._training.select(rows))
        vocabulary = self.vocabulary
        assert vocabulary is not None
        weights, known = vocabulary.weigh(vocabulary.count(texts))
        return self._on_device(Weighed(weights, known, self.embed(texts) if embeddings is None else embeddings))

    def embed(self, texts: list[str]) -> Tensor:
        return torch.empty(len(texts), 0) if self.encoder is None else self.encoder(texts)

    def documents(self, words: Matrix, embeddings: Tensor) -> Documents:
        """Documents from their term weights and embeddings. An embedding of zeros stands for a blank."""
        meanings = normalize(embeddings - self.mean, dim=-1, eps=1e-30)
        known = embeddings.any(-1).to(meanings)
        return Documents(words, meanings, known, None if self.encoder is None else embeddings)

    def _on_device(self, weighed: Weighed) -> Documents:
        words = SparseMatrix(weighed.weights, self.mean.device, self.mean.dtype)
        embeddings = weighed.embeddings.to(self.mean)
        if self.encoder is not None:
            return self.documents(words, embeddings)
        return Documents(words, embeddings, torch.from_numpy(weighed.known).to(self.mean))

    def _load_from_state_dict(self, *args: Any) -> None:
        self._training, self._training_rows = None, {}
        super()._load_from_state_dict(*args)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_training": None, "_training_rows": {}}  # a copy holds no documents
