"""Classes for a map's units, from rows whose classes are known."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.som.batch import sum_rows
from torchml.som.search import Search, best_units


def elect(vectors: Data, labels: Any, weights: Tensor, metric: str) -> tuple[list[Any], Tensor]:
    """The classes, and for each unit the commonest among its rows or, if it has none, that of the nearest that has."""
    names, codes = np.unique(np.asarray(labels), return_inverse=True)
    if codes.shape != (len(vectors),):
        raise InputError(f"labels must have one value for each of the {len(vectors)} rows, not shape {codes.shape}")
    search = Search(weights, metric, vectors.gaps)
    n_ballots = len(weights) * len(names)

    def count_votes(x: Tensor, row_codes: Tensor, row_weights: Tensor | None) -> tuple[Tensor]:
        units = search(x)[:, 0]
        votes = (x.new_ones(len(x)) if row_weights is None else row_weights).masked_fill(units < 0, 0)
        ballots = units.clamp(min=0) * len(names) + row_codes
        return (sum_rows(votes[:, None], ballots[None], n_ballots).reshape(len(weights), len(names)),)

    (votes,) = vectors.reduce(count_votes, torch.from_numpy(codes), vectors.weights)
    has_rows = votes.sum(1) > 0
    if not has_rows.any():
        raise InputError("no row has a value to measure, so the units cannot be labelled")
    elected = votes.argmax(1)
    borrowed = elected[has_rows][best_units(weights, weights[has_rows], metric)]
    return names.tolist(), elected.where(has_rows, borrowed)


def named(units: Tensor, unit_classes: Tensor, names: list[Any]) -> np.ndarray:
    """The class of each of `units`, or None for unit -1."""
    codes = unit_classes[units].where(units >= 0, len(names))
    choices = [*names, None] if (units < 0).any() else names  # None would turn an array of numbers into objects
    return np.array(choices)[codes.numpy()]
