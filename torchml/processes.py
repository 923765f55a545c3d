"""The processes that share a fit, as a method sees them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Processes(NamedTuple):
    """This process's place among those that share the rows. The default is a process on its own."""

    rank: int = 0
    size: int = 1
    all_sum: Callable[[Tensor], Tensor] | None = None

    def share(self, n_rows: int) -> range:
        """This process's rows. They are contiguous, so time order survives."""
        return range(n_rows * self.rank // self.size, n_rows * (self.rank + 1) // self.size)

    def total(self, *sums: Tensor) -> tuple[Tensor, ...]:
        """Add up each process's `sums`, in one exchange."""
        if self.all_sum is None:
            return sums
        flat = self.all_sum(torch.cat([part.flatten() for part in sums]))
        pieces = flat.split([part.numel() for part in sums])
        return tuple(piece.view(part.shape) for piece, part in zip(pieces, sums, strict=True))

    def from_first(self, value: Tensor) -> Tensor:
        """The first process's `value`, in every process."""
        (first,) = self.total(value if self.rank == 0 else torch.zeros_like(value))
        return first
