"""One pass over white rows z, which is nearly all that a dense solver spends its time on."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchml.data import Data
from torchml.kernels import product

WIDE = 128  # signals: from here on `product` is no slower than `@` with the weights on the left
CACHE_STRIDE = 1024  # rows: when a block has a multiple of this many, its signals compete for the same cache lines
SHORTENING = 32  # rows that are taken off such a block


def working_copy(white: Data, dtype: torch.dtype) -> Data:
    """`white` in `dtype`, held in memory if it fits."""
    copy = white.cast(dtype).hold()
    size = copy.block_size()
    if size > CACHE_STRIDE and size % CACHE_STRIDE == 0:
        return copy.in_batches(size - SHORTENING)
    return copy


def means(white: Data, weights: Tensor, sums: Callable[[Tensor, Tensor], Sequence[Tensor]]) -> list[Tensor]:
    """The means over all rows of `sums(y, z)`. y = W z has its signals as rows, and may be overwritten."""
    narrow = weights.to(white.dtype)

    def of_block(z: Tensor) -> Sequence[Tensor]:
        return sums(product(narrow, z) if len(narrow) >= WIDE else narrow @ z.T, z)

    return [total / len(white) for total in white.reduce(of_block)]
