"""How well sources were separated."""

from typing import Any

import torch
from torch import Tensor


def amari_distance(unmixing: Any, mixing: Any) -> Tensor:
    """How far `unmixing @ mixing` is from a scaled permutation: 0 if it is one, and 1 at most.

    With `P = |unmixing @ mixing|` of size n, it is `sum_i (sum_j P_ij / max_j P_ij - 1)` plus the same by columns,
    over `2n(n - 1)`.

    >>> amari_distance(torch.tensor([[0.0, 2.0], [-1.0, 0.0]]), torch.eye(2))
    tensor(0., dtype=torch.float64)
    """
    unmixing = torch.as_tensor(unmixing).double()
    p = (unmixing @ torch.as_tensor(mixing).to(unmixing)).abs()
    n = len(p)
    excess = (p.sum(0) / p.amax(0) - 1).sum() + (p.sum(1) / p.amax(1) - 1).sum()
    return excess / max(2 * n * (n - 1), 1)
