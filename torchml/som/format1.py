"""Models and checkpoints of format 1."""

import torch
from torch import Tensor

from torchml.learner import State

SAMPLED_ABOVE, SAMPLED_UPDATES = 10_000, 3  # rows, and the updates that an epoch then had


def add_empty_survey(tensors: dict[str, Tensor]) -> None:
    """With no survey, a map's clusters and anomalies go by its units alone, as they did."""
    add_empty(tensors, "surveyed_units", torch.long)
    add_empty(tensors, "surveyed_distances")


def add_empty(tensors: dict[str, Tensor], name: str, dtype: torch.dtype | None = None) -> None:
    if "weights" in tensors:
        tensors.setdefault(name, tensors["weights"].new_empty(0, dtype=dtype))


def drop_stream(tensors: dict[str, Tensor]) -> None:
    """Maps with memory had a count for `partial_fit`, which they never took."""
    tensors.pop("rows_seen", None)


def count_epochs(state: State, n_rows: int, subsample: bool) -> None:
    """A checkpoint counted updates. How many made an epoch depends on the data, so this waits for it."""
    if "update" in state:
        per_epoch = SAMPLED_UPDATES if subsample and n_rows > SAMPLED_ABOVE else 1
        state["epoch"] = state.pop("update") // per_epoch
