"""Labels as class numbers, or as an amount to predict."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchml.errors import InputError
from torchml.tables.categories import is_amount

TARGETS = ("auto", "classes", "number")
BANDS = 5  # of equal counts, which stand for the classes of an amount


class Target(NamedTuple):
    """What is to be predicted. An amount has `values`, and its `classes` are bands of them from the lowest."""

    classes: list[Any]
    numbers: Tensor  # each row's position in `classes`
    values: Tensor | None = None

    @classmethod
    def of(cls, labels: Any, kind: str = "auto") -> "Target":
        if labels is None or kind == "classes" or (kind == "auto" and not is_amount(labels)):
            return cls(*number_classes(labels))
        values = _amounts(labels)
        shares = np.arange(1, BANDS) / BANDS
        edges = np.quantile(values, shares, method="lower")
        edges = np.unique(edges.clip(max=values[values < values.max()].max()))  # so that the last band has rows
        names = [f"up to {edge:.4g}" for edge in edges] + [f"above {edges[-1]:.4g}"]
        return cls(names, torch.from_numpy(np.searchsorted(edges, values)), torch.from_numpy(values))


def number_classes(labels: Any) -> tuple[list[Any], Tensor]:
    """The distinct labels in order, and each row's position among them.

    >>> number_classes(["b", "a", "b"])
    (['a', 'b'], tensor([1, 0, 1]))
    """
    if labels is None:
        raise InputError("this needs a class for each row: give torchml.fit the labels")
    labels = np.asarray(labels).tolist()
    if not set(map(type, labels)) <= {str, int, bool} or "" in labels:
        for row, label in enumerate(labels):
            if not _is_label(label):
                raise InputError(f"the label of row {row} is missing or not a name or number: {label!r}")
    classes = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    if len(classes) < 2:
        raise InputError(f"every row has the label {classes[0]!r}: at least two classes are needed")
    numbers = {label: number for number, label in enumerate(classes)}
    return classes, torch.from_numpy(np.array([numbers[label] for label in labels], np.int64))


def stratified_rows(numbers: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """At most `size` ascending random rows, in which each class keeps its share."""
    by_class = _shuffled_within_classes(numbers, generator)
    evenly = torch.linspace(0, len(numbers) - 1, min(size, len(numbers)), dtype=torch.float64).round().long()
    return by_class[evenly].sort().values


def balanced_rows(numbers: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """At most `size` ascending random rows, which leave out rows of the largest classes only."""
    by_class = _shuffled_within_classes(numbers, generator)
    place_in_class = torch.arange(len(numbers)) - torch.searchsorted(numbers[by_class], numbers[by_class])
    return by_class[place_in_class.argsort(stable=True)[:size]].sort().values


def _shuffled_within_classes(numbers: Tensor, generator: torch.Generator) -> Tensor:
    shuffled = torch.randperm(len(numbers), generator=generator)
    return shuffled[numbers[shuffled].argsort(stable=True)]


def _is_label(label: Any) -> bool:
    if isinstance(label, float):
        return not math.isnan(label)
    return isinstance(label, str | int) and label != ""


def _amounts(labels: Any) -> np.ndarray:
    try:
        values = np.array(labels, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the target is to be a number, but the labels are not all numbers: {error}") from error
    unknown = np.flatnonzero(~np.isfinite(values))
    if len(unknown):
        raise InputError(f"the label of row {unknown[0]} is missing or infinite")
    if values.min() == values.max():
        raise InputError(f"every row has the label {values[0]:g}: there is nothing to predict")
    return values
