"""Keeping the caller's torch settings out of the mathematics."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn


@contextmanager
def learning() -> Iterator[None]:
    """What every update runs in: no gradients, ordinary tensors, float32 by default, and `full_precision`."""
    # Leaving inference mode turns gradients on, so it comes first.
    with torch.inference_mode(False), torch.no_grad(), _default_float32(), full_precision():
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Products of float32 round as float32 does, whatever autocast and the TF32 settings are."""
    with ExitStack() as settings:
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                settings.enter_context(torch.autocast(device_type, enabled=False))
        if _products_are_rounded():
            settings.enter_context(_highest_matmul_precision())
        yield


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """`module.eval()`, after which each of its parts gets its own mode back."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


@contextmanager
def _default_float32() -> Iterator[None]:
    """Random numbers differ with the default type, and so would the model."""
    default = torch.get_default_dtype()
    if default == torch.float32:  # the setting is the whole process's, so leave it alone
        yield
        return
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)


_MATMUL_BACKENDS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]


def _products_are_rounded() -> bool:
    return any(backend.fp32_precision in ("tf32", "bf16") for backend in _MATMUL_BACKENDS)


@contextmanager
def _highest_matmul_precision() -> Iterator[None]:
    """torch has an overall setting and one for each backend, and refuses to multiply while they disagree."""
    each = [backend.fp32_precision for backend in _MATMUL_BACKENDS]
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller set a backend's alone
        overall = "highest"
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for backend, precision in zip(_MATMUL_BACKENDS, each, strict=True):
            backend.fp32_precision = precision
