"""Categorisers of format 1, which held the classifier's tensors themselves."""

import torch
from torch import Tensor

from torchml.text.documents import Documents

CLASSIFIER = ("weights", "bias", "centroids", "threshold", "usual_breadth")


def migrate(tensors: dict[str, Tensor]) -> None:
    if "weights" not in tensors:
        return
    bias = tensors["bias"]
    tensors["classifier.membership"] = torch.eye(len(bias)).to(bias)
    for name in CLASSIFIER:
        tensors[f"classifier.{name}"] = tensors.pop(name)


def as_classified(documents: Documents, weights: Tensor) -> Documents:
    """Their classifiers of embeddings took each dimension as two terms: its excess over the mean, and its shortfall."""
    meanings = documents.meanings
    if documents.has_words or len(weights) != 2 * meanings.shape[-1]:
        return documents
    return Documents(torch.cat([meanings, -meanings], -1).relu(), meanings[..., :0], documents.known)
