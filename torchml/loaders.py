"""A DataLoader's rows as an array. A loader is slow at the many passes of a fit, and cannot draw samples."""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Dataset, SequentialSampler

from torchml.errors import InputError

SPOOL_BYTES = 2**28  # a loader's rows stay in memory up to this size
DATASET_BATCH = 256  # items that a bare Dataset is read by


class Loaded(NamedTuple):
    """What one pass over a loader gave."""

    rows: np.ndarray
    labels: np.ndarray | None  # the y of batches (x, y), if that is one value for each row
    in_order: bool  # whether the rows are sure to be in the order of the Dataset


def read_loader(loader: DataLoader | Dataset, as_rows: Callable[[Any], np.ndarray]) -> Loaded:
    """Read every batch, into memory or, past `SPOOL_BYTES`, a nameless temporary file."""
    if isinstance(loader, Dataset):
        loader = DataLoader(loader, DATASET_BATCH)
    shapes: list[tuple[tuple[int, ...], np.dtype]] = []
    labels: list[Any] = []
    with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as file, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # a shuffling loader gives the same order each time
        for batch in loader:
            x, y = _inputs_and_labels(batch)
            rows = as_rows(x)
            shapes.append((rows.shape[1:], rows.dtype))
            row_shape, dtype = shapes[0]
            if rows.shape[1:] != row_shape:
                raise InputError(f"the loader gave rows of shape {row_shape}, then {rows.shape[1:]}")
            file.write(np.ascontiguousarray(rows, dtype).data)
            labels.append(_one_for_each(y, len(rows)))
        n_bytes = file.tell()
        if n_bytes == 0:
            raise InputError("the loader gave no rows")
        file.seek(0)
        is_large = n_bytes > SPOOL_BYTES
        values = np.memmap(file, dtype, "r") if is_large else np.frombuffer(file.read(), dtype)  # type: ignore[call-overload]
    all_labels = None if any(each is None for each in labels) else np.concatenate(labels)
    return Loaded(values.reshape(-1, *row_shape), all_labels, _is_sequential(loader))


def _inputs_and_labels(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        if len(batch) > 1:
            raise InputError(
                f"the loader's batches are dictionaries of {', '.join(map(repr, batch))}, and which of them are the "
                "rows is not known: give it a collate_fn that returns x or (x, y)"
            )
        batch = list(batch.values())
    if not isinstance(batch, list | tuple):
        return batch, None
    return batch[0], (batch[1] if len(batch) > 1 else None)


def _one_for_each(y: Any, n_rows: int) -> np.ndarray | None:
    if isinstance(y, Tensor):
        y = y.detach().cpu()
        return y.reshape(-1).numpy() if y.shape in ((n_rows,), (n_rows, 1)) else None
    is_names = isinstance(y, list | tuple) and len(y) == n_rows and all(isinstance(each, str) for each in y)
    return np.array(y) if is_names else None


def _is_sequential(loader: DataLoader) -> bool:
    batches = loader.batch_sampler
    sampler = batches.sampler if type(batches) is BatchSampler else batches or loader.sampler
    return type(sampler) is SequentialSampler and loader.in_order
