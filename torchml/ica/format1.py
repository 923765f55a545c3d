"""Bringing the ICA models and checkpoints of version 0.1.0 up to date."""

import torch
from torch import Tensor

from torchml.learner import State


def migrate_tensors(tensors: dict[str, Tensor]) -> None:
    """Those fits left no row out."""
    if "has_converged" in tensors:
        tensors.setdefault("spans", torch.empty(0, dtype=torch.long))


def migrate_state(state: State) -> None:
    """A fit that has begun goes on with all its rows."""
    if state:
        state["screened"] = True


def migrate_dense_state(state: State) -> None:
    """The solver starts again from the weights, without its memory."""
    migrate_state(state)
    if "solver" in state:
        state["solver"] = {}
