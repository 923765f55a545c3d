"""A stand-in for two GPUs. Unlike meta tensors these hold values, so a whole fit can run, with its branches.

It follows torch's documentation of CUDA: tensors of different devices do not mix, products round as TF32 and
autocast say, atomic sums come in any order, and some operations refuse deterministic mode. It also counts the
operations that would launch a kernel, one for each call, and those for which the host would wait.
"""

import random
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

import torchml
from torchml import modes

CROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
INDEXING = {"__getitem__", "__setitem__", "index_put_"}
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "addmm", "addmm_", "baddbmm", "einsum", "linear", "tensordot", "cdist"}
ATOMIC_SUMS = {"index_add", "index_add_", "scatter_add", "scatter_add_"}
ALLOCATIONS = {"empty", "empty_like", "new_empty"}
READ_BACK = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "equal", "allclose"}
SIZED_BY_VALUES = {"nonzero", "unique", "unique_consecutive", "masked_select", "bincount", "argwhere"}
FACTORISATIONS = ("eigh", "eigvalsh", "svd", "svdvals", "inv", "solve", "cholesky", "pinv", "lstsq")
CHECKED_ON_THE_HOST = {f"linalg_{name}" for name in FACTORISATIONS}
TF32_DROPPED_BITS = 13  # of float32's 23; half precision keeps as many


def holder(tensor):
    """What carries the mark, so that views share it."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def gpu_of(value):
    """The number of the GPU that holds `value`, or None."""
    return getattr(holder(value), "gpu", None) if isinstance(value, Tensor) else None


def placed(result, gpu):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            holder(tensor).gpu = gpu
    return result


def gpu_named(device):
    device = torch.device(device)
    return (device.index or 0) if device.type == "cuda" else None


def rounded(x):
    if x.dtype != torch.float32 or x.layout != torch.strided:
        return x
    bits = x.detach().view(torch.int32) + (1 << TF32_DROPPED_BITS - 1)
    return x + ((bits >> TF32_DROPPED_BITS << TF32_DROPPED_BITS).view(torch.float32) - x.detach()).nan_to_num(0)


class Costs:
    """Launches and waits, by the line of torchml that caused them."""

    def __init__(self):
        self.launches, self.waits = Counter(), Counter()

    def __repr__(self):
        return f"{self.launches.total()} launches, {self.waits.total()} waits: {self.waits.most_common(12)}"


def caller():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("torchml"):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "the test"


class FakeCuda(TorchFunctionMode):
    """Tensors stay on the CPU but say that they are on CUDA, and obey its rules."""

    def __init__(self, costs):
        super().__init__()
        self.costs = costs

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and (gpu := gpu_of(args[0])) is not None:
            answers = {"device": torch.device("cuda", gpu), "is_cpu": False, "is_cuda": True}
            if function.__self__.__name__ in answers:
                return answers[function.__self__.__name__]
        if name in ("to", "cpu"):
            return self.move(*args, **kwargs) if name == "to" else self.move(args[0], "cpu")
        if name == "_parse_to":
            device, *rest = function(*args, **kwargs)
            gpu = gpu_of(args[0] if args else None)
            return (device if gpu is None else torch.device("cuda", gpu)), *rest
        if name == "pin_memory":
            return args[0]
        if name in CROSS_DEVICES:
            if name == "copy_":
                self.count_copy(gpu_of(args[1]), gpu_of(args[0]), kwargs.get("non_blocking"))
            return function(*args, **kwargs)

        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        gpus = {gpu_of(tensor) for tensor in tensors} - {None}
        gpu = next(iter(gpus), None)
        if kwargs.get("device") is not None:
            gpu, kwargs["device"] = gpu_named(kwargs["device"]), "cpu"
            if name == "as_tensor" and tensors:
                return self.move(function(*args, **kwargs), "cpu" if gpu is None else f"cuda:{gpu}")
        elif gpus:
            assert len(gpus) == 1, f"{name} mixes two GPUs"
            self.check(name, args, tensors)
        if gpu is None:
            return function(*args, **kwargs)
        assert not kwargs.get("generator"), f"{name} on CUDA with a generator of the CPU"
        result = function(*self.as_cuda_computes(name, args, kwargs), **kwargs)
        self.count(name, args, kwargs, tensors, result)
        return placed(result, gpu)

    def check(self, name, args, tensors):
        assert name not in ("numpy", "__array__"), "a CUDA tensor was given to NumPy"
        assert name not in ("matmul", "__matmul__", "mm", "bmm") or args[0].is_floating_point(), "integer product"
        if name in INDEXING:  # the indices may be on the CPU, and so may a value that is copied into a slice
            fancy = any(isinstance(index, Tensor) for index in tree_leaves(args[1]))
            if name == "__setitem__" and not fancy:
                return
            assert gpu_of(args[0]) is not None, f"{name} of a CPU tensor with a CUDA one"
            tensors = [value for value in args[2:] if isinstance(value, Tensor)]
        elif name.startswith("new_"):
            return
        elif name.endswith("_") and not name.startswith("_"):
            assert gpu_of(args[0]) is not None, f"{name} writes a CUDA tensor into a CPU one"
        strays = [tensor for tensor in tensors if gpu_of(tensor) is None and tensor.ndim > 0]
        assert not strays, f"{name} mixes CPU and CUDA tensors"

    def as_cuda_computes(self, name, args, kwargs):
        """The arguments with which the CPU gives what a GPU might."""
        rounds = torch.backends.cuda.matmul.fp32_precision == "tf32" or torch.is_autocast_enabled("cuda")
        if name in PRODUCTS and rounds:
            first_factor = 1 if name.startswith(("addmm", "baddbmm")) else 0
            return (*args[:first_factor], *tree_map_only(Tensor, rounded, args[first_factor:]))
        weights = kwargs.get("weights", args[1] if len(args) > 1 else None) if name == "bincount" else None
        if torch.are_deterministic_algorithms_enabled():
            has_dim = len(args) > 1 or "dim" in kwargs
            if weights is not None or (name in ("median", "nanmedian") and has_dim):
                raise RuntimeError(f"{name} does not have a deterministic implementation on CUDA")
        elif name in ATOMIC_SUMS and args[0].is_floating_point():
            total, dim, index, source = args
            index_dim = 0 if name.startswith("index") else dim
            order = self.any_order(index.shape[index_dim])
            return total, dim, index.index_select(index_dim, order), source.index_select(dim, order)
        elif weights is not None and len(args) > 1:
            order = self.any_order(len(weights))
            return args[0][order], weights[order], *args[2:]
        return args

    def any_order(self, n):
        return torch.randperm(n, generator=torch.Generator().manual_seed(random.SystemRandom().getrandbits(32)))

    def count(self, name, args, kwargs, tensors, result):
        made = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        given = {id(holder(tensor)) for tensor in tensors}
        in_place = name == "__setitem__" or name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        is_view = not in_place and "out" not in kwargs and all(id(holder(tensor)) in given for tensor in made)
        if not is_view and name not in ALLOCATIONS and name not in READ_BACK and name != "requires_grad_":
            self.costs.launches[caller()] += 1

        indices = tree_leaves(args[1]) if name in INDEXING else []
        indices = [index for index in indices if isinstance(index, Tensor)]
        masks = any(index.dtype == torch.bool for index in indices) and name == "__getitem__"
        scalar_index = any(index.ndim == 0 and gpu_of(index) is not None for index in indices)
        uploads = any(gpu_of(index) is None and index.ndim > 0 for index in indices)
        from_python = name in ("tensor", "as_tensor", "new_tensor") and not is_view
        repeats = name == "repeat_interleave" and len(tensors) > 1 and "output_size" not in kwargs
        by_name = name in READ_BACK | SIZED_BY_VALUES | CHECKED_ON_THE_HOST
        if by_name or masks or scalar_index or uploads or from_python or repeats:
            self.costs.waits[caller()] += 1

    def count_copy(self, source, target, non_blocking):
        if source is None and target is None:
            return
        self.costs.launches[caller()] += 1
        if None in (source, target) and not non_blocking:
            self.costs.waits[caller()] += 1

    def move(self, tensor, *args, copy=False, **kwargs):
        args = [arg for arg in args if not isinstance(arg, bool | None)]
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs) if args or kwargs else [None] * 4
        gpu = gpu_of(tensor) if device is None else gpu_named(device)
        if args and isinstance(args[0], Tensor):
            gpu = gpu_of(args[0])
        options = {"copy": copy or gpu != gpu_of(tensor), "memory_format": layout or torch.preserve_format}
        result = tensor.to(dtype or tensor.dtype, **options)
        if result is not tensor:
            self.count_copy(gpu_of(tensor), gpu, non_blocking)
        return placed(result, gpu)


@contextmanager
def fake_cuda(index=0, costs=None, free_bytes=2**33):
    """Gives the device `cuda:index`. What is done on it is added to `costs`."""
    with patch("torch.cuda.mem_get_info", return_value=(free_bytes, 2**34)), FakeCuda(costs or Costs()):
        yield torch.device("cuda", index)


@contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def tf32():
    """The setting that Lightning advises on a GPU."""
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def fit_on(device, model, inputs, **options):
    """What `fit` does on a GPU, less Lightning, which needs a real one."""
    training = torchml.Training(model, inputs, **options)
    data = training.given.to(device)
    with modes.learning():
        for _ in training.pipeline.to(device, data.dtype).learn(data, {}):
            pass
    return model
