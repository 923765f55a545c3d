"""A layer of plane rotations."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from torchml.errors import InputError
from torchml.kernels import TILE, mix_rows


class Turn(NamedTuple):
    """Rotations of disjoint pairs, as each signal's two sources and their weights."""

    sources: Tensor
    weights: Tensor

    @classmethod
    def of(cls, pairs: Tensor, angles: Tensor, n_signals: int) -> "Turn":
        """x' = x cos t + y sin t and y' = y cos t - x sin t for each pair (x, y). Other signals stay."""
        own, members = torch.arange(n_signals, device=pairs.device), pairs.T.flatten()
        partner = own.index_copy(0, members, pairs.flip(1).T.flatten())
        turned = angles.new_zeros(n_signals).index_copy(0, members, torch.cat([angles, -angles]))
        return cls(torch.stack([own, partner], dim=1), torch.stack([turned.cos(), turned.sin()], dim=1))


class RotationLayer(nn.Module):
    """Turns each pair of signals by its own angle t: `x' = x cos t + y sin t`, `y' = y cos t - x sin t`.

    It is orthogonal for any angles. Pairs that share a signal are turned one after the other.

    Args:
        pairs: (n, 2) positions along the last dimension.
        angles: (n,) in radians. They are frozen unless they ask for gradients.

    >>> RotationLayer([[0, 2]], [torch.pi / 2])(torch.tensor([1.0, 2.0, 3.0])).round()
    tensor([ 3.,  2., -1.])
    """

    def __init__(self, pairs: Any, angles: Any) -> None:
        super().__init__()
        pairs, angles = torch.as_tensor(pairs, dtype=torch.long), torch.as_tensor(angles)
        if pairs.shape != (len(angles), 2) or angles.ndim != 1:
            raise InputError(f"pairs must be (n, 2) and angles (n,), not {tuple(pairs.shape)}, {tuple(angles.shape)}")
        angles = angles if angles.is_floating_point() else angles.float()
        self.pairs = nn.Buffer(pairs.clone())
        self.angles = nn.Parameter(angles.detach().clone(), angles.requires_grad)
        self._read_pairs()

    def _read_pairs(self) -> None:
        if (self.pairs < 0).any() or (self.pairs[:, 0] == self.pairs[:, 1]).any():
            raise InputError("each pair must be two different positions, from 0")
        self.rounds = rounds(self.pairs)
        self.width = int(self.pairs.max()) + 1 if len(self.pairs) else 0

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self._read_pairs()

    @property
    def arguments(self) -> dict[str, Any]:
        return {"pairs": self.pairs, "angles": self.angles}

    def turns(self, n_signals: int) -> list[Turn]:
        if n_signals < self.width:
            raise InputError(f"the layer turns {self.width} signals, but the data has {n_signals} features")
        return [Turn.of(self.pairs[start:stop], self.angles[start:stop], n_signals) for start, stop in self.rounds]

    def forward(self, x: Tensor) -> Tensor:
        """`(..., signals)`, turned."""
        return rotate(x, [self])

    def inverse(self, y: Tensor) -> Tensor:
        """`(..., signals)`, turned back."""
        return rotate(y, [self], backward=True)

    def extra_repr(self) -> str:
        return f"{len(self.pairs)} pairs"


def rotate(x: Tensor, layers: Iterable[RotationLayer], backward: bool = False) -> Tensor:
    """(..., signals) through the layers, or back through them."""
    turns = [turn for layer in layers for turn in layer.turns(x.shape[-1])]
    if backward:
        turns = [Turn(sources, weights * weights.new_tensor([1, -1])) for sources, weights in reversed(turns)]
    signals = x.reshape(-1, x.shape[-1]).T
    # Wide data goes through all the layers one tile at a time, which stays in the cache.
    is_wide = x.is_cpu and len(signals) >= TILE
    tiles = signals.split(TILE, dim=1) if is_wide else (signals,)
    done = []
    for tile in tiles:
        tile = tile.contiguous()
        for sources, weights in turns:
            tile = mix_rows(tile, sources, weights.to(tile.dtype) if tile.is_floating_point() else weights)
        done.append(tile.T)
    return torch.cat(done).view(x.shape)


def rounds(pairs: Tensor) -> list[tuple[int, int]]:
    """The stretches of `pairs` within which no signal comes twice."""
    if len(pairs.unique()) == pairs.numel():
        return [(0, len(pairs))]
    starts = [0]
    used: set[int] = set()
    for number, pair in enumerate(pairs.tolist()):
        if used.intersection(pair):
            starts.append(number)
            used.clear()
        used.update(pair)
    return list(pairwise([*starts, len(pairs)]))
