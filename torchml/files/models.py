"""Model files: safetensors, with the class and its arguments as JSON in the metadata. No pickle."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import nn

import torchml
from torchml.errors import InputError
from torchml.files.atomic import atomic
from torchml.learned import Learned
from torchml.learner import Learner
from torchml.pipeline import Pipeline

FORMAT_VERSION = 2


def save(model: nn.Module, path: str | PathLike[str], **notes: Any) -> None:
    """Write a fitted model, or an `nn.Sequential` of them. `notes` are JSON that `read_notes` gives back."""
    if isinstance(model, nn.Sequential):
        model = Pipeline.of(model)
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": json.dumps(describe(model), default=_plain),
        "notes": json.dumps(notes, default=_plain),
    }
    for learner in Pipeline.of(model).learners:
        learner.check()
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    with atomic(Path(path)) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, metadata))


def load(path: str | PathLike[str]) -> Any:
    """Read a model onto the CPU. The file can name torchml's own classes only, so it runs no code."""
    metadata = _metadata(path)
    try:
        model = _build(json.loads(metadata["model"]))
        tensors = safetensors.torch.load(Path(path).read_bytes())
        model.load_state_dict(tensors, assign=True)
        if not all(part.consistent() for part in model.modules() if isinstance(part, Learned)):
            raise InputError("its sizes do not agree")
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} is damaged or not a torchml model: {cause}") from error
    return model


def read_notes(path: str | PathLike[str]) -> dict[str, Any]:
    return json.loads(_metadata(path).get("notes", "{}"))


def describe(model: nn.Module) -> dict[str, Any]:
    """The class and the arguments from which an unfitted twin of `model` is built."""
    name = type(model).__name__
    if name not in torchml.MODULES or type(model) is not getattr(torchml, name):
        raise InputError(f"a model file holds torchml's modules only, not {name}: save its state_dict instead")
    if isinstance(model, Pipeline):
        return {"class": name, "stages": [describe(stage) for stage in model]}
    return {"class": name, "arguments": model.arguments}


def _build(description: dict[str, Any]) -> Learner | Pipeline:
    name = description["class"]
    if name not in torchml.MODULES:
        raise InputError(f"it names an unknown class, {name!r}")
    stages = [_build(stage) for stage in description.get("stages", [])]
    return getattr(torchml, name)(*stages, **description.get("arguments", {}))


def _metadata(path: str | PathLike[str]) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or not a model file: {error}") from error
    version = metadata.get("format_version", "")
    if not version.isdecimal():
        raise InputError(f"{path} is not a torchml model: it has no format version")
    if int(version) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, newer than this torchml's {FORMAT_VERSION}: upgrade torchml")
    return metadata


def _plain(value: Any) -> Any:
    return value.tolist()  # tensors, arrays and NumPy scalars
