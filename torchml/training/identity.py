"""What makes two fits the same run: every stage's settings, and all of the data."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from xxhash import xxh3_64

from torchml.data import Data
from torchml.errors import CheckpointError
from torchml.learner import Learner
from torchml.pipeline import Pipeline
from torchml.processes import Processes

SHOWN_CHARACTERS = 80  # of a setting, in TensorBoard and in errors
SAMPLED_ROWS = 256  # enough to tell a shard from the whole, without reading a large file in every process


def settings(pipeline: Pipeline, data: Data) -> dict[str, Any]:
    """The hyperparameters, as primitives."""
    found: dict[str, Any] = {"seed": data.seed, "rows": len(data)}
    for stage_name, stage in pipeline.named_stages():
        for name, value in getattr(stage, "arguments", {}).items():
            is_primitive = isinstance(value, bool | int | float)
            found[f"{stage_name}.{name}"] = value if is_primitive else str(value)[:SHOWN_CHARACTERS]
    return found


def fingerprints(pipeline: Pipeline, data: Data) -> dict[str, str]:
    """Digests of all that the result depends on, each under the words for it. This reads every row once."""
    everything = data.split(Processes())
    return {
        "the columns": _digest([list(data.columns)]),
        "the data": _digest([data.lengths], (data.rows[rows] for rows in everything.slices())),
        "the labels": _digest([data.labels]),
        "the weights": _digest([data.weights]),
        "the stages": _digest(_description(stage) for stage in pipeline),
    }


def quick_fingerprint(pipeline: Pipeline, data: Data) -> str:
    """A digest of the settings and a sample of the rows."""
    return _digest([settings(pipeline, data), data.rows[data.draw(SAMPLED_ROWS)]])


def format_1_checksum(data: Data) -> dict[str, str]:
    """All that a checkpoint of format 1 knows of its data."""
    rows = data.rows[data.draw(16)]
    checksum = f"{rows.cpu().double().nansum():.6g}" if isinstance(rows, Tensor) else ""
    return {"the data's checksum": checksum}


def check_settings(saved: dict[str, Any], current: dict[str, Any]) -> None:
    """A setting that only one of them has belongs to another release, or to stages that `fingerprints` tell apart."""
    for name, value in current.items():
        if saved.get(name, value) != value:
            raise CheckpointError(f"the checkpoint is of another run: {name} was {saved[name]}, and is now {value}")


def check_fingerprints(saved: dict[str, str], current: dict[str, str]) -> None:
    for what, digest in current.items():
        if saved[what] != digest:
            raise CheckpointError(f"the checkpoint is of another run: {what} changed")


def _description(stage: nn.Module) -> list[Any]:
    if isinstance(stage, Learner):
        return [type(stage).__name__, stage.arguments]
    # Training casts a stage to the data's type, which must not make it another stage.
    values = [value.float() for value in stage.state_dict().values() if isinstance(value, Tensor)]
    return [repr(stage), values]


def _digest(*groups: Iterable[Any]) -> str:
    """It does not depend on how the rows are cut into blocks."""
    digest = xxh3_64()
    for group in groups:
        for value in group:
            _feed(digest, value)
    return digest.hexdigest()


def _feed(digest: xxh3_64, value: Any) -> None:
    if isinstance(value, Tensor):
        digest.update(value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    elif isinstance(value, Path):  # a picture: its content counts, and not where its folder is
        with suppress(OSError):  # the learner reports what it cannot read
            digest.update(value.read_bytes())
    elif isinstance(value, dict):
        _feed(digest, list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            _feed(digest, item)
    elif hasattr(value, "__array_interface__") or hasattr(value, "iloc"):  # an array, a PIL image or a frame
        _feed_array(digest, np.asarray(value))
    else:
        digest.update(repr(value).encode())


def _feed_array(digest: xxh3_64, array: np.ndarray) -> None:
    if array.dtype.kind in "biuf":
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    else:
        _feed(digest, array.reshape(-1).tolist())
