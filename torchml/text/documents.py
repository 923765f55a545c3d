"""What users give as documents: texts in any container, or embeddings."""

from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import DataLoader


def texts_or_embeddings(inputs: Any) -> Any:
    """A list of strings, with "" for each gap, or else something with a row of numbers for each document."""
    if isinstance(inputs, str | bytes | dict) or not hasattr(inputs, "__iter__"):
        raise ValueError(f"give a list of texts, not one {type(inputs).__name__}")
    if isinstance(inputs, Tensor | DataLoader):
        return inputs
    if getattr(inputs, "ndim", 1) == 2:
        if inputs.shape[1] > 1:
            return inputs
        inputs = np.asarray(inputs)[:, 0]
    items = list(inputs)
    if items and isinstance(items[0], list | Tensor | np.ndarray):
        return np.stack([np.asarray(item) for item in items])
    return [item if isinstance(item, str) else _as_text(item, row) for row, item in enumerate(items)]


def _as_text(item: Any, row: int) -> str:
    if isinstance(item, Real):
        return "" if item != item else str(item)
    if item is None or type(item).__name__ in ("NAType", "NaTType"):  # pandas is slow to import
        return ""
    raise ValueError(f"row {row} is a {type(item).__name__}, not a text: give strings")


def distinct(documents: list[str] | Tensor) -> list[str] | Tensor:
    """Each document once, sorted, so that neither repeats nor the order of the rows can sway a fit."""
    if isinstance(documents, Tensor):
        return documents.unique(dim=0)
    return sorted(text for text in set(documents) if text and not text.isspace())


def as_terms(embeddings: Tensor, mean: Tensor) -> Tensor:
    """Weights that are never negative, as those of terms: each feature's excess over the mean, and its shortfall."""
    centred = normalize(embeddings - mean, dim=-1, eps=1e-30)
    return torch.cat([centred, -centred], -1).relu()
