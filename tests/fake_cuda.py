"""A stand-in for a GPU. Unlike meta tensors these hold values, so a whole fit can run, with its branches."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
CROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "view_as", "expand_as"}
INDEXING = {"__getitem__", "__setitem__", "index_put_"}


def holder(tensor):
    """What carries the mark, so that views share it."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def is_away(value):
    return isinstance(value, Tensor) and getattr(holder(value), "away", False)


def placed(result, away):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            holder(tensor).away = away
    return result


class FakeCuda(TorchFunctionMode):
    """Tensors stay on the CPU but say that they are on CUDA, and obey its rules about mixing with the others."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cpu", "is_cuda") and is_away(args[0]):
            return {"device": CUDA, "is_cpu": False, "is_cuda": True}[function.__self__.__name__]
        if name in ("to", "cpu"):
            return self.move(*args, **kwargs) if name == "to" else self.move(args[0], "cpu")
        if name == "_parse_to":
            device, *rest = function(*args, **kwargs)
            return (CUDA if is_away(args[0] if args else None) else device), *rest
        if name in CROSS_DEVICES or name == "pin_memory":
            return args[0] if name == "pin_memory" else function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        away = any(map(is_away, tensors))
        if kwargs.get("device") is not None:
            away, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
            if name == "as_tensor" and tensors:
                return self.move(function(*args, **kwargs), CUDA if away else "cpu")
        elif away:
            self.check(name, args, tensors)
        assert not (away and kwargs.get("generator")), f"{name} on CUDA with a generator of the CPU"
        result = function(*args, **kwargs)
        return placed(result, True) if away else result

    def check(self, name, args, tensors):
        assert name not in ("numpy", "__array__"), "a CUDA tensor was given to NumPy"
        assert name not in ("matmul", "__matmul__", "mm", "bmm") or args[0].is_floating_point(), "integer product"
        if name in INDEXING:  # the indices may be on the CPU, and so may a value that is copied into a slice
            fancy = any(isinstance(index, Tensor) for index in tree_leaves(args[1]))
            if name == "__setitem__" and not fancy:
                return
            assert is_away(args[0]), f"{name} of a CPU tensor with a CUDA one"
            tensors = [value for value in args[2:] if isinstance(value, Tensor)]
        elif name.startswith("new_"):
            return
        elif name.endswith("_") and not name.startswith("_"):
            assert is_away(args[0]), f"{name} writes a CUDA tensor into a CPU one"
        assert all(is_away(tensor) or tensor.ndim == 0 for tensor in tensors), f"{name} mixes CPU and CUDA tensors"

    def move(self, tensor, *args, copy=False, **kwargs):
        args = [arg for arg in args if not isinstance(arg, bool | None)]
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs) if args or kwargs else [None] * 4
        away = is_away(tensor) if device is None else device.type == "cuda" or any(map(is_away, args))
        options = {"copy": copy or away != is_away(tensor), "memory_format": layout or torch.preserve_format}
        return placed(tensor.to(dtype or tensor.dtype, **options), away)


@contextmanager
def fake_cuda():
    with patch("torch.cuda.mem_get_info", return_value=(2**33, 2**34)), FakeCuda():
        yield CUDA
