"""Fast routes for the few operations that dominate a pass over the data."""

import math
import platform

import numpy as np
import torch
from torch import Tensor

TILE = 256  # the row length that `mix_rows` is fastest at
_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
_ONEDNN_MIN_WORK = 2**21  # multiplications; a call costs about 10 microseconds more than `@`


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.mT`, fastest when `a` is contiguous.

    torch sends float32 products to MKL, which leaves half of an AMD processor unused. oneDNN, which
    torch also ships, does not, but it has no gradient, so it serves only under `torch.no_grad()`.
    """
    if (
        _ONEDNN
        and not torch.compiler.is_compiling()
        and not torch.is_grad_enabled()
        and a.is_cpu
        and a.dtype == b.dtype == torch.float32
        and a.ndim == b.ndim == 2
        and a.numel() * len(b) >= _ONEDNN_MIN_WORK
    ):
        dense = b if b.T.is_contiguous() else b.contiguous()
        return torch.ops.mkldnn._linear_pointwise(a, dense, None, "none", [], "")
    return a @ b.mT


def allocate(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`. NumPy asks the system for huge pages, which are several times faster to fill."""
    n_bytes = math.prod(shape) * like.element_size()
    if not like.is_cpu or n_bytes < 2**23:
        return like.new_empty(shape)
    memory = torch.from_numpy(np.empty(n_bytes + 64, np.uint8))
    start = -memory.data_ptr() % 64
    return memory[start : start + n_bytes].view(like.dtype).view(shape)


def mix_rows(rows: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """Row i is sum_k weights[i, k] rows[sources[i, k]]. `embedding_bag` does that in one sweep, for short rows."""
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or rows.shape[1] != TILE:
        return (rows[sources] * weights[..., None]).sum(1)
    return torch.nn.functional.embedding_bag(sources, rows, per_sample_weights=weights, mode="sum")


def tanh(y: Tensor) -> Tensor:
    """tanh y = 2 sigmoid(2y) - 1, which on the CPU is up to five times faster than `torch.tanh`."""
    return (2 * y).sigmoid_().mul_(2).sub_(1) if y.is_cpu else y.tanh()


def sum_of_logs(x: Tensor) -> Tensor:
    """`x.log().sum(-1)` for values in [1/2, 2], with one logarithm for each 32 of them."""
    whole = x.shape[-1] // 32
    products = x[..., : 32 * whole].unflatten(-1, (32, whole)).prod(-2)
    return products.log_().sum(-1) + x[..., 32 * whole :].prod(-1).log_()
