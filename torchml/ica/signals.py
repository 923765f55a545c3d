"""LMICA's working copy of the data, which each layer turns and measures in one sweep."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torchml.data import Data, block_values
from torchml.ica.rotation import Turn
from torchml.kernels import TILE, allocate, compiled, mix_rows
from torchml.limits import require_memory

HEADROOM = 1.1  # for the blocks that are in work
Statistic = Callable[[Tensor, Tensor], tuple[Tensor, ...]]  # of pairs (x, y), summed along the last dimension


class Signals:
    """This process's rows as tiles of (signals, TILE samples), padded with zeros, in blocks that fit the cache.

    A rotation is only noted. It is carried out when each block is next measured, in the same step that brings the
    signals into the order that the next pairs want, so a layer reads and writes the memory once. Each tile takes
    its samples from all along the data, so any few tiles are a fair sample.
    """

    def __init__(self, white: Data) -> None:
        self.data = white
        self.n_signals = white.n_features
        share = white.share
        if white.device.type == "cpu":
            n_bytes = HEADROOM * len(share) * self.n_signals * white.dtype.itemsize
            require_memory(
                n_bytes, "LMICA's working copy of the data", "use fewer rows or components, or more machines"
            )
        n_tiles = max(math.ceil(len(share) / TILE), 1)
        # Each thread gets whole tiles, because a row that another core has written is slow to read.
        threads = torch.get_num_threads()
        values_per_thread = 2 * block_values(white.device) // threads
        self.tiles_per_block = threads * max(values_per_thread // (self.n_signals * TILE), 1)
        # One allocation that is written in place: replacing blocks would fragment the heap to many times their size.
        self.tiles = allocate(white[:1], n_tiles, self.n_signals, TILE)
        self.blocks = self.tiles.split(self.tiles_per_block)
        for block, tiles in zip(self.blocks, torch.arange(n_tiles).split(self.tiles_per_block), strict=True):
            rows = (share.start + torch.arange(TILE)[:, None] * n_tiles + tiles).flatten()
            values = white[rows[rows < share.stop]]
            padded = torch.nn.functional.pad(values, (0, 0, 0, len(rows) - len(values)))
            block.copy_(padded.view(TILE, len(tiles), -1).permute(1, 2, 0))
        self.all = torch.arange(self.n_signals, device=white.device)
        self.place = self.all  # of each signal in the tiles
        self.pending: Turn | None = None
        self.step = _turn_and_measure

    def compile(self) -> None:
        """Fuse the turning and the measuring, which makes a long job three times as fast."""
        self.step = compiled(_turn_and_measure)

    def turn(self, turn: Turn) -> None:
        if self.pending is not None:
            self._catch_up()
        self.pending = Turn(turn.sources, turn.weights.to(self.tiles.dtype))

    def measure(self, pairs: Tensor, statistic: Statistic) -> Tensor:
        """The means of a statistic that is zero at zero, as (moments, pairs)."""
        members = pairs.T.flatten()
        is_unpaired = torch.ones_like(self.all).index_fill_(0, members, 0)
        rest = is_unpaired.argsort(stable=True)[len(members) :]  # a mask would wait for the device
        order = torch.cat([members, rest])
        sources, weights = self._mixture(order)
        sums = self.tiles.new_zeros((), dtype=torch.float64)
        for block in self.blocks:
            step = self.step if len(block) == self.tiles_per_block else _turn_and_measure  # one shape to compile
            turned, moments = step(block, sources, weights, len(pairs), statistic)
            block.copy_(turned)
            sums = sums + moments.double()
        self.place, self.pending = order.argsort(), None
        return self.data.processes.total(sums)[0] / len(self.data)

    def mean(self, sums: Callable[[Tensor], Tensor]) -> Tensor:
        """For each signal, the mean of a function that is zero at zero, from its `sums` along the last dimension."""
        self._catch_up()
        total = sum(sums(block).sum(0).double() for block in self.blocks)
        return self.data.processes.total(torch.as_tensor(total))[0] / len(self.data)

    def sample(self, size: int, generator: torch.Generator) -> Tensor:
        """About `size` samples, as (signals, samples)."""
        chosen = torch.randperm(len(self.tiles), generator=generator)[: max(size // TILE, 1)].tolist()
        mixture = self._mixture(self.all)
        return torch.cat([mix_rows(self.tiles[tile], *mixture) for tile in chosen], dim=1)

    def _catch_up(self) -> None:
        mixture = self._mixture(self.all)
        for block in self.blocks:
            block.copy_(mix_rows(block, *mixture))
        self.place, self.pending = self.all, None

    def _mixture(self, order: Tensor) -> Turn:
        turn = self.pending or Turn.of(order.new_empty(0, 2), self.tiles.new_empty(0), self.n_signals)
        return Turn(self.place[turn.sources[order]], turn.weights[order])


def _turn_and_measure(
    block: Tensor, sources: Tensor, weights: Tensor, n_pairs: int, statistic: Statistic
) -> tuple[Tensor, Tensor]:
    parts = slice(n_pairs), slice(n_pairs, 2 * n_pairs), slice(2 * n_pairs, None)
    x, y, unpaired = (mix_rows(block, sources[part], weights[part]) for part in parts)
    return torch.cat([x, y, unpaired], dim=1), torch.stack(statistic(x, y)).sum(1)
