"""Keeping the caller's torch settings out of the mathematics."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import torch
from torch import nn


class SharedSetting:
    """A context that changes the whole process. The first thread in enters it, and the last one out leaves it."""

    def __init__(self, context: Callable[[], AbstractContextManager[None]]) -> None:
        self._context = context
        self._entered = ExitStack()
        self._lock = threading.Lock()
        self._n_inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._n_inside == 0:
                self._entered.enter_context(self._context())
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if self._n_inside == 0:
                self._entered.close()


@contextmanager
def learning() -> Iterator[None]:
    """What every update runs in: no gradients, ordinary tensors, float32 by default, and `full_precision`."""
    # Leaving inference mode turns gradients on, so it comes first.
    with torch.inference_mode(False), torch.no_grad(), _FLOAT32_BY_DEFAULT, full_precision():
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Products of float32 round as float32 does, whatever autocast and the TF32 settings are."""
    with ExitStack() as settings:
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                settings.enter_context(torch.autocast(device_type, enabled=False))
        with _EXACT_PRODUCTS:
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
def _float32_by_default() -> Iterator[None]:
    """Random numbers differ with the default type, and so would the model."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)


@contextmanager
def _exact_products() -> Iterator[None]:
    """torch has an overall setting and one for each backend, and refuses to multiply while they disagree."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul, torch.backends.mkldnn.conv)  # type: ignore[attr-defined]
    precisions = [backend.fp32_precision for backend in backends]
    if "tf32" not in precisions and "bf16" not in precisions:
        yield
        return
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller set a backend's alone
        overall = "highest"
    torch.set_float32_matmul_precision("highest")
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision


_FLOAT32_BY_DEFAULT = SharedSetting(_float32_by_default)
_EXACT_PRODUCTS = SharedSetting(_exact_products)
