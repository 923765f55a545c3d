"""Labels as class numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.errors import InputError


def number_classes(labels: Any) -> tuple[list[Any], Tensor]:
    """The distinct labels in order, and each row's position among them.

    >>> number_classes(["b", "a", "b"])
    (['a', 'b'], tensor([1, 0, 1]))
    """
    if labels is None:
        raise InputError("this needs a class for each row: give torchml.fit the labels")
    labels = np.asarray(labels).tolist()
    for row, label in enumerate(labels):
        if not isinstance(label, str | int | float) or label != label or label == "":
            raise InputError(f"the label of row {row} is missing or not a name or number: {label!r}")
    classes = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    if len(classes) < 2:
        raise InputError(f"every row has the label {classes[0]!r}: at least two classes are needed")
    numbers = {label: number for number, label in enumerate(classes)}
    return classes, torch.tensor([numbers[label] for label in labels])
