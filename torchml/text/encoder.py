"""Embeddings from a sentence-transformers model."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from torchml.errors import InputError, MissingEncoderError
from torchml.learned import Learned, empty
from torchml.learner import State, Steps

CPU_BATCH, CUDA_BATCH = 32, 256  # texts
BATCHES_PER_PIECE = 8  # between two reports of progress
PROBE = "The quick brown fox was seen near the bank on 3 May."
SAME_ENCODER = 0.99  # the cosine between two embeddings of PROBE; half precision stays above it


class Encoder(Learned):
    """A model on the Hugging Face hub or in a folder, known by its name and by its embedding of one sentence.

    The network is no part of the `state_dict`. Only `fetch` downloads it, and code that comes with it is never run.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.probe = empty()
        self._checked = 0  # the id of the network that last matched the probe

    def fetch(self, name: str | os.PathLike[str] | None = None) -> None:
        """Download the network unless it is on this machine. A `name` says where the same network is to be found."""
        name = self.name if name is None else os.fspath(name)
        try:
            network = _network(name, download=False)
        except InputError:
            network = _network(name, download=True)
        if not len(self.probe):
            self.keep(probe=self._encode(network, [PROBE])[0])
        self._require_same(network, name)
        self.name = name

    def forward(self, texts: Sequence[str]) -> Tensor:
        """(texts, dimensions) of unit length. A blank text gives zeros."""
        network = _network(self.name, download=False)
        if id(network) != self._checked:
            self._require_same(network, self.name)
        state: State = {}
        hidden = None if len(texts) > self._piece_size else True  # None shows it on a terminal
        with tqdm(desc="Encoding", total=1, bar_format="{l_bar}{bar}| {remaining}", leave=False, disable=hidden) as bar:
            for report in self.steps(texts, state):
                bar.update(report["share_done"] - bar.n)
        return state["embeddings"]

    def steps(self, texts: Sequence[str], state: State) -> Steps:
        """Fill `state["embeddings"]`, in pieces of texts of similar length, so that little is padded."""
        if not state:
            state.update(embeddings=self.probe.new_zeros(len(texts), len(self.probe)), n_done=0)
        network = _network(self.name, download=False)
        rows = [row for row, text in enumerate(texts) if text.strip()]
        rows.sort(key=lambda row: len(texts[row]), reverse=True)
        for start in range(state["n_done"], len(rows), self._piece_size):
            piece = rows[start : start + self._piece_size]
            state["embeddings"][piece] = self._encode(network, [texts[row] for row in piece])
            state["n_done"] = start + len(piece)
            yield {"share_done": state["n_done"] / len(rows)}

    @property
    def _piece_size(self) -> int:
        return BATCHES_PER_PIECE * self._batch_size

    @property
    def _batch_size(self) -> int:
        return CUDA_BATCH if self.probe.is_cuda else CPU_BATCH

    def _encode(self, network: Any, texts: list[str]) -> Tensor:
        embeddings = network.encode(
            texts,
            batch_size=self._batch_size,
            device=str(self.device),
            convert_to_tensor=True,
            normalize_embeddings=True,
            show_progress_bar=False,
        )
        return embeddings.to(self.probe)

    def _require_same(self, network: Any, name: str) -> None:
        probe = self._encode(network, [PROBE])[0]
        if probe.shape != self.probe.shape or probe @ self.probe < SAME_ENCODER:
            raise InputError(f"{name} is not the encoder that the model was fitted with: give that one, or fit again")
        self._checked = id(network)


@lru_cache(2)
def _network(name: str, download: bool) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging
    except ImportError:
        raise InputError("an encoder needs sentence-transformers: install the extra named encoder") from None
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), _bars_on_terminals_only(logging):
            return SentenceTransformer(name, device="cpu", trust_remote_code=False, local_files_only=not download)
    except Exception as error:  # the library, the hub and its HTTP client each have their own
        cause = " ".join(str(error).split())[:200]
        if download:
            raise InputError(f"cannot get the encoder {name}: check the name and the connection ({cause})") from error
        raise MissingEncoderError(
            f"the encoder {name} is not on this machine: model.fetch_encoder() downloads it ({cause})"
        ) from error


@contextmanager
def _bars_on_terminals_only(logging: Any) -> Iterator[None]:
    hides = logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    if hides:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if hides:
            logging.enable_progress_bar()
