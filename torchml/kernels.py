"""Fast routes for the few operations that dominate a pass over the data."""

import math
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn.functional import conv2d

TILE = 256  # the row length that `mix_rows` is fastest at
_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
_ONEDNN_MIN_WORK = 2**21  # multiplications; a call costs about 10 microseconds more than `@`
_LONG_VALUES = 2**17  # fewer stay in the cache, where a copy costs little
_ROWS_FOR_A_FEATURE = 4  # in a block: each product first copies its matrix, which must be the smaller part
_LARGEST_OFFSET = 8  # in the units of the result, which are standard deviations
_HUGE_PAGE_BYTES = 2**22  # from which NumPy asks for them


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.mT`, fastest when `a` is contiguous.

    torch sends float32 products to MKL, which leaves up to half of an AMD processor unused. It sends
    convolutions to oneDNN, which does not, and a convolution with a 1 x 1 kernel is this product.
    """
    if torch.compiler.is_compiling() or not _suits_onednn(a, b):
        return a @ b.mT
    picture = a.reshape(1, -1, 1, a.shape[1]).permute(0, 3, 1, 2)  # a pixel for each row, with its channels last
    # Dilating a 1 x 1 kernel changes nothing, but makes torch choose oneDNN on a single thread too.
    convolved = conv2d(picture, b.contiguous()[:, :, None, None], dilation=2)
    return convolved.permute(0, 2, 3, 1).reshape(-1, b.shape[0])


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    are_matrices = a.ndim == b.ndim == 2 and a.dtype == b.dtype == torch.float32
    return _ONEDNN and a.is_cpu and are_matrices and a.numel() * b.shape[0] >= _ONEDNN_MIN_WORK


def centred_product(x: Tensor, mean: Tensor, matrix: Tensor) -> Tensor:
    """`(x - mean) @ matrix.T`, in the matrix's type.

    For many rows on the CPU, a centred copy would take as long as the product. So the mean is subtracted afterward
    or, if it is so large that this would lose digits, from one block at a time.
    """
    if not _is_long_and_plain(x, mean, matrix):
        return product((x - mean).to(matrix.dtype), matrix)
    result = allocate(x, len(x), len(matrix))
    if (matrix.abs() @ mean.abs() < _LARGEST_OFFSET).all():
        return torch.mm(x, matrix.T, out=result).sub_(matrix @ mean)
    size = max(_LONG_VALUES // x.shape[1], _ROWS_FOR_A_FEATURE * x.shape[1])
    for block, part in zip(x.split(size), result.split(size), strict=True):
        part.copy_(product(block - mean, matrix))
    return result


def _is_long_and_plain(x: Tensor, *others: Tensor) -> bool:
    """Whether `x` is a long table on the CPU, and nothing follows these tensors: no gradient, trace or `vmap`."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    if not x.is_cpu or x.ndim != 2 or x.numel() < _LONG_VALUES or torch.is_autocast_enabled("cpu"):
        return False
    return all(each.dtype == x.dtype and not _is_followed(each) for each in (x, *others))


def _is_followed(tensor: Tensor) -> bool:
    has_gradient = tensor.requires_grad and torch.is_grad_enabled()
    is_wrapped = torch.func.debug_unwrap(tensor) is not tensor
    return has_gradient or is_wrapped or unpack_dual(tensor).tangent is not None


def allocate(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`. NumPy asks the system for huge pages, which are several times faster to fill."""
    n_bytes = math.prod(shape) * like.element_size()
    if not like.is_cpu or n_bytes < _HUGE_PAGE_BYTES:
        return like.new_empty(shape)
    memory = torch.from_numpy(np.empty(n_bytes + 64, np.uint8))
    start = -memory.data_ptr() % 64
    return memory[start : start + n_bytes].view(like.dtype).view(shape)


def mix_rows(rows: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """Row i is weights[i, 0] rows[sources[i, 0]] + weights[i, 1] rows[sources[i, 1]], for (..., rows, values).

    `embedding_bag` does that in one sweep, for short rows.
    """
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or rows.shape[-1] != TILE:
        return rows[..., sources[:, 0], :] * weights[:, :1] + rows[..., sources[:, 1], :] * weights[:, 1:]
    flat, shape = rows.flatten(0, -2), (*rows.shape[:-2], len(sources), TILE)
    if rows.ndim > 2:
        starts = torch.arange(0, len(flat), rows.shape[-2], device=rows.device)
        sources, weights = (starts[:, None, None] + sources).flatten(0, 1), weights.repeat(len(starts), 1)
    mixed = torch.nn.functional.embedding_bag(sources, flat, per_sample_weights=weights, mode="sum")
    return mixed.view(shape)


def tanh(y: Tensor) -> Tensor:
    """On the CPU, 2 sigmoid(2y) - 1 is up to five times faster than `torch.tanh`.

    Compiled, Lambert's continued fraction is faster still, and within 1e-4.
    """
    if not y.is_cpu:
        return y.tanh()
    if not torch.compiler.is_compiling():
        return (2 * y).sigmoid_().mul_(2).sub_(1)
    y = y.clamp(-4.97, 4.97)
    q = y * y
    return y * (135135 + q * (17325 + q * (378 + q))) / (135135 + q * (62370 + q * (3150 + q * 28)))


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A pure `function` through `torch.compile`, which takes some 15 seconds, or as it is if that fails."""
    options: dict[str, Any] = {"assert_indirect_indexing": False, "cpp.enable_floating_point_contract_flag": "fast"}
    chosen: Callable[..., Any] | None = None

    def run(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            chosen = chosen or torch.compile(function, dynamic=False, options=options)
            return chosen(*arguments)
        except RuntimeError:  # if the fault is the function's own, the plain call raises it again
            chosen = function
            return function(*arguments)

    return run


def sum_of_logs(x: Tensor) -> Tensor:
    """`x.log().sum(-1)` for values in [1/2, 2], with one logarithm for each 32 of them."""
    whole = x.shape[-1] // 32
    products = x[..., : 32 * whole].unflatten(-1, (32, whole)).prod(-2)
    return products.log_().sum(-1) + x[..., 32 * whole :].prod(-1).log_()
