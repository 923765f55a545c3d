"""The labels and weights that go with the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.learner import Learner
from torchml.sources import Source

MOST_LOADER_CLASSES = 1000  # a loader's y with more values than this is a target or an index, and not a class


def annotate(data: Data, learners: Sequence[Learner], labels: Any, weights: Any) -> Data:
    """`data` with the `labels` and `weights` of `fit`, once it is sure that they line up and will be used."""
    if labels is not None and not any(learner.takes_labels for learner in learners):
        raise InputError(f"{type(learners[-1]).__name__} does not use labels: leave them out")
    for learner in learners:
        if weights is not None and not learner.takes_weights:
            raise InputError(f"{type(learner).__name__} takes no row weights: repeat or drop rows instead")
    checked_labels = _loader_labels(data, learners) if labels is None else _per_row("labels", labels, data)
    checked_weights = data.weights if weights is None else _weights(weights, data)
    return data.annotated(checked_labels, checked_weights)


def _loader_labels(data: Data, learners: Sequence[Learner]) -> np.ndarray | None:
    labels = data.rows.loader_labels if isinstance(data.rows, Source) else None
    if labels is None or not any(learner.takes_labels for learner in learners):
        return data.labels
    if any(learner.needs_labels for learner in learners):
        return labels
    are_fractions = labels.dtype.kind == "f" and (labels != labels.round()).any()
    return None if are_fractions or len(np.unique(labels)) > MOST_LOADER_CLASSES else labels


def _per_row(name: str, values: Any, data: Data) -> np.ndarray:
    if isinstance(data.rows, Source) and not data.rows.in_order:
        remedy = "let the loader give (x, y)" if name == "labels" else "give the rows as an array"
        raise InputError(f"the loader may not keep its rows in the order of the {name}: {remedy}, or do not shuffle")
    values = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    if values.shape != (len(data),):
        raise InputError(f"{name} must have one value for each of the {len(data)} rows, not shape {values.shape}")
    return values


def _weights(values: Any, data: Data) -> Tensor:
    values = _per_row("weights", values, data)
    if values.dtype.kind not in "biuf":
        raise InputError(f"weights must be numbers, not {values.dtype}")
    weights = torch.from_numpy(values.astype(np.float64))
    wrong = ~weights.isfinite() | (weights < 0)
    if wrong.any():
        row = int(wrong.nonzero()[0])
        raise InputError(f"weights must be finite and not negative, but row {row} has {weights[row].item()}")
    if not weights.any():
        raise InputError("weights must not all be zero")
    return weights / weights.mean()
