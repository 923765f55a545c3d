"""LMICA's working copy of the data, which each layer turns and measures in one sweep."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from torchml.data import Data, block_values
from torchml.ica.rotation import Turn
from torchml.kernels import TILE, mix_rows
from torchml.limits import require_memory


class Signals:
    """This process's rows as tiles of (signals, TILE samples), padded with zeros, in blocks that fit the cache.

    A rotation is only noted. It is carried out when each block is next fetched, in the same step that brings the
    signals into the order that the next pairs want, so a layer reads and writes the memory once. Each tile takes
    its samples from all along the data, so any few tiles are a fair sample.
    """

    def __init__(self, white: Data) -> None:
        self.data, self.n_signals, share = white, white.n_features, white.share
        n_bytes, what = len(share) * self.n_signals * white.dtype.itemsize, "LMICA's working copy of the data"
        require_memory(1.1 * n_bytes, what, "use fewer rows or components, or more machines")
        n_tiles = max(-(-len(share) // TILE), 1)
        self.tiles_per_block = max(2 * block_values(white.device) // (self.n_signals * TILE), 1)
        self.blocks, self.sizes = [], []
        for first in range(0, n_tiles, self.tiles_per_block):
            tiles = torch.arange(first, min(first + self.tiles_per_block, n_tiles))
            rows = (share.start + torch.arange(TILE)[:, None] * n_tiles + tiles).flatten()
            values = white[rows[rows < share.stop]]
            padded = torch.nn.functional.pad(values, (0, 0, 0, len(rows) - len(values)))
            self.blocks.append(padded.view(TILE, len(tiles), -1).permute(1, 2, 0).contiguous())
            self.sizes.append(len(values))
        self.place = torch.arange(self.n_signals, device=white.device)  # of each signal in the tiles
        self.pending: Turn | None = None

    def turn(self, turn: Turn) -> None:
        if self.pending is not None:
            for _ in self.sweep():
                pass
        self.pending = turn

    def sweep(self, order: Tensor | None = None) -> Iterator[Tensor]:
        """Each block, as (tiles, signals, samples) with the signals in `order`."""
        order = torch.arange(self.n_signals, device=self.place.device) if order is None else order
        mix = self._mixer(order)
        for number, block in enumerate(self.blocks):
            self.blocks[number] = mix(block)
            yield self.blocks[number]
        self.place, self.pending = order.argsort(), None

    def pairs(self, pairs: Tensor) -> Iterator[Tensor]:
        """Each block, as (tiles, 2, pairs, samples)."""
        members = pairs.T.flatten()
        rest = torch.ones_like(self.place).index_fill_(0, members, 0).argsort(stable=True)[len(members) :]
        return (block[:, : len(members)].unflatten(1, (2, -1)) for block in self.sweep(torch.cat([members, rest])))

    def mean(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """For each signal, the mean of a function that is zero at zero."""
        total = sum(function(block).sum((0, 2)).double() for block in self.sweep())
        return self.data.total(torch.as_tensor(total))[0] / len(self.data)

    def sample(self, size: int, generator: torch.Generator) -> Tensor:
        """About `size` samples, as (signals, samples)."""
        n_tiles = sum(map(len, self.blocks))
        chosen = torch.randperm(n_tiles, generator=generator)[: max(size // TILE, 1)].tolist()
        mix = self._mixer(torch.arange(self.n_signals, device=self.place.device))
        places = (divmod(tile, self.tiles_per_block) for tile in chosen)
        return torch.cat([mix(self.blocks[block][tile, None])[0] for block, tile in places], dim=1)

    def _mixer(self, order: Tensor) -> Callable[[Tensor], Tensor]:
        turn = self.pending or Turn.of(order.new_empty(0, 2), self.blocks[0].new_empty(0), self.n_signals)
        starts = self.n_signals * torch.arange(len(self.blocks[0]), device=order.device)
        sources = (starts[:, None, None] + self.place[turn.sources[order]]).flatten(0, 1)
        weights = turn.weights[order].repeat(len(starts), 1)

        def mix(block: Tensor) -> Tensor:
            rows = block.flatten(0, 1)
            return mix_rows(rows, sources[: len(rows)], weights[: len(rows)]).view(block.shape)

        return mix
