"""Modules whose tensors get their sizes from the data."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from torchml.rows import moved


class Learned(nn.Module):
    """Tensors that are declared empty, with `frozen()` or `empty()`, and filled by `keep` or from a `state_dict`."""

    @property
    def device(self) -> torch.device:
        return next(chain(self.buffers(), self.parameters())).device

    def keep(self, **learned: Tensor | float) -> None:
        """Store copies of learned values, in the device and type of the tensors that they replace."""
        for name, value in learned.items():
            slot = getattr(self, name)
            value = torch.as_tensor(value, dtype=slot.dtype).detach()
            slot.data = moved(value.clone(memory_format=torch.contiguous_format), slot.device)

    def consistent(self) -> bool:
        """Whether the sizes that a model file claims are those of the tensors that it holds."""
        return True

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        """Bring the `state_dict` of an earlier release up to date, in place. A current one must stay as it is.

        The names are relative to this module, and those of its parts are among them.
        """

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        names = [name for name in state_dict if name.startswith(prefix)]
        own = {name.removeprefix(prefix): state_dict.pop(name) for name in names}
        self.migrate(own)
        if not hasattr(self, "column_names"):  # in format 1 every part had them, and only learners used them
            own.pop("column_names", None)
        state_dict.update({prefix + name: saved for name, saved in own.items()})

        for name, slot in chain(self.named_parameters(recurse=False), self.named_buffers(recurse=False)):
            if name in own and (own[name].shape != slot.shape or slot.numel() == 0):
                dtype = torch.promote_types(slot.dtype, own[name].dtype)
                with torch.inference_mode(False):
                    slot.data = slot.new_empty(own[name].shape, dtype=dtype)
        super()._load_from_state_dict(state_dict, prefix, *args)


@torch.inference_mode(False)  # or a model that is built in inference mode could never learn
def frozen() -> nn.Parameter:
    """Weights that are yet to be learned. `model.requires_grad_()` opens them to fine-tuning."""
    return nn.Parameter(torch.empty(0), requires_grad=False)


@torch.inference_mode(False)
def empty(dtype: torch.dtype | None = None) -> Tensor:
    """Any other tensor that is yet to be learned."""
    return nn.Buffer(torch.empty(0, dtype=dtype))


def encode(value: Any) -> Tensor:
    """Names, words or other JSON as bytes, so that they can stand in a `state_dict`."""
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def decode(stored: Tensor) -> Any:
    return json.loads(stored.cpu().numpy().tobytes()) if stored.numel() else None


@contextmanager
def restored_on_failure(model: nn.Module) -> Iterator[None]:
    """After an error or Ctrl-C, `model` has the parts, values and very `Parameter` objects that it had before."""
    attributes = {part: _shallow_copy(vars(part)) for part in model.modules()}
    values = [(tensor, tensor.detach().clone()) for tensor in chain(model.parameters(), model.buffers())]
    try:
        yield
    except BaseException:
        for part, before in attributes.items():
            vars(part).clear()
            vars(part).update(before)
        for tensor, value in values:
            tensor.data = value
        raise


def _shallow_copy(attributes: dict[str, Any]) -> dict[str, Any]:
    """A module keeps its parts and tensors in dictionaries, which learning may add to."""
    return {name: copy(value) if isinstance(value, dict) else value for name, value in attributes.items()}
