"""Rows in blocks. `Data` knows where the rows are, so that a method only says what to sum."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.kernels import allocate
from torchml.sources import Index, Source, take

CPU_BLOCK = 2**19  # values: a block and what is computed from it stay in the cache
CUDA_BLOCK = 2**26  # values: enough to hide the cost of launching kernels
HOLD_BYTES = 2**29  # the largest working copy of rows that come from a file


@dataclass(frozen=True)
class Data:
    """A table of rows, of which this process works on one contiguous share.

    Any row can be read with `data[start:stop]`, or `data[indices]` with ascending indices. A block may
    be a view of the caller's array: never change one in place.

    >>> data = Data.of(torch.arange(6.0).reshape(3, 2))
    >>> data.map(torch.square).reduce(lambda x: (x.sum(0),))
    (tensor([20., 35.], dtype=torch.float64),)
    """

    fetch: Callable[[Index], Any]
    lengths: tuple[int, ...]  # of the sequences that lie end to end
    share: range
    dtype: torch.dtype = torch.float32
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    columns: Sequence[str] = ()
    on_disk: bool = False
    held_on: torch.device | None = None  # where the share lies ready in memory
    gaps: bool = False  # whether `check` found NaN cells
    weights: Tensor | None = None
    labels: np.ndarray | None = None
    seed: int = 0
    batch_size: int | None = None
    n_processes: int = 1
    all_sum: Callable[[Tensor], Tensor] | None = None

    @classmethod
    def of(cls, inputs: Any) -> Data:
        """The rows of a tensor, array, DataFrame or DataLoader, or of a list of them."""
        if isinstance(inputs, Data):
            return inputs
        source = Source(inputs)
        return cls(
            source.__getitem__,
            source.lengths,
            range(sum(source.lengths)),
            source.dtype,
            source.device,
            source.columns,
            source.on_disk,
            held_on=source.device if source.ready else None,
        )

    @classmethod
    def of_items(cls, items: Sequence[Any], batch_size: int = 256) -> Data:
        """Rows that are not numbers yet, such as texts or pictures. Their blocks are lists."""
        return cls(partial(_pick, items), (len(items),), range(len(items)), batch_size=batch_size)

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, index: Index) -> Any:
        block = self.fetch(index)
        if not isinstance(block, Tensor):
            return block
        if block.is_cpu and self.device.type == "cuda":
            return block.pin_memory().to(self.device, non_blocking=True)
        return block.to(self.device)

    @cached_property
    def n_features(self) -> int:
        return self[:1].shape[-1]

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(self.lengths))

    def slices(self, rows: range | None = None, at_least: int = 1024) -> Iterator[slice]:
        """The blocks of `rows`, by default this process's share. An empty share has one empty block."""
        rows = self.share if rows is None else rows
        size = self.batch_size or max(block_values(self.device) // max(self.n_features, 1), at_least)
        for start in range(rows.start, max(rows.stop, rows.start + 1), size):
            yield slice(start, min(start + size, rows.stop))

    def blocks(self) -> Iterator[Any]:
        return (self[rows] for rows in self.slices())

    def reduce(self, statistics: Callable[..., Sequence[Tensor]]) -> tuple[Tensor, ...]:
        """Sum `statistics(block)`, or `statistics(block, weights)`, over all rows of all processes, in float64."""
        sums: list[Tensor] = []
        # Sums may be as large as features squared, so a block needs enough rows to be worth adding.
        for rows in self.slices(at_least=max(min(4 * self.n_features, 2**24 // self.n_features), 1024)):
            weights = () if self.weights is None else (self.weights[rows].to(self.device, self.dtype),)
            parts = statistics(self[rows], *weights)
            if sums:
                torch._foreach_add_(sums, list(parts))
            else:
                sums = [part.to(torch.float64, copy=True) for part in parts]
        return self.total(*sums)

    def total(self, *sums: Tensor) -> tuple[Tensor, ...]:
        """Add up each process's `sums`, in one exchange."""
        if self.all_sum is None:
            return sums
        flat = self.all_sum(torch.cat([part.flatten() for part in sums]))
        pieces = flat.split([part.numel() for part in sums])
        return tuple(piece.view(part.shape) for piece, part in zip(pieces, sums, strict=True))

    def map(self, function: Callable[[Any], Tensor], context: int = 0) -> Data:
        """The rows `function(block)`, computed when they are read.

        A filter over time gives as `context` how many rows it looks back or ahead. It then gets pieces of
        one sequence at a time, with that many rows around them.
        """

        def in_context(index: Index) -> Tensor:
            if isinstance(index, slice):
                pieces = self._pieces(*index.indices(len(self))[:2], context)
                return torch.cat([function(self[wide])[kept] for wide, kept in pieces] or [function(self[:1])[:0]])
            blocks = self.slices(range(len(self)), at_least=4 * context)
            wanted = ((rows, index[(index >= rows.start) & (index < rows.stop)]) for rows in blocks)
            return torch.cat([take(in_context(rows), inside - rows.start) for rows, inside in wanted])

        if not context:
            return replace(self, fetch=partial(_apply, function, self), columns=(), held_on=None)
        batch_size = max(next(self.slices(range(len(self)))).stop, 4 * context)  # so that little is read twice
        return replace(self, fetch=in_context, columns=(), held_on=None, batch_size=batch_size)

    def _pieces(self, start: int, stop: int, context: int) -> Iterator[tuple[slice, slice]]:
        while start < stop:
            sequence = bisect_right(self._ends, start)
            end = self._ends[sequence]
            first, last = max(end - self.lengths[sequence], start - context), min(end, stop)
            yield slice(first, min(end, stop + context)), slice(start - first, last - first)
            start = last

    def hold(self) -> Data:
        """Keep this process's share on the device, so that it is computed once. What is too large streams on."""
        if self.held_on == self.device:
            return self
        n_bytes = len(self.share) * self.n_features * self.dtype.itemsize
        if self.device.type == "cuda":
            if n_bytes > torch.cuda.mem_get_info(self.device)[0] // 3:
                return self
        elif self.on_disk and n_bytes > HOLD_BYTES:
            return self
        held, first, stop = self.collect(), self.share.start, self.share.stop

        def fetch(index: Index) -> Tensor:
            if isinstance(index, slice):
                start, end, _ = index.indices(len(self))
                return held[start - first : end - first] if first <= start and end <= stop else self[index]
            inside = len(index) == 0 or (first <= index[0] and index[-1] < stop)
            return take(held, index - first) if inside else self[index]

        return replace(self, fetch=fetch, held_on=self.device)

    def collect(self) -> Tensor:
        """This process's share as one new tensor."""
        held = None
        for rows in self.slices():
            block = self[rows]
            held = allocate(block, len(self.share), *block.shape[1:]) if held is None else held
            held[rows.start - self.share.start : rows.stop - self.share.start] = block
        assert held is not None
        return held

    def generator(self, *key: int) -> torch.Generator:
        """A CPU generator that depends on the seed and `key` alone: alike on every device, process and restart."""
        (state,) = np.random.SeedSequence([self.seed % 2**64, *key]).generate_state(1)
        return torch.Generator().manual_seed(int(state))

    def draw(self, size: int, *key: int) -> Tensor:
        """Ascending indices: one random row from each of `size` equal stretches, so that sorted data is covered."""
        size = min(size, len(self))
        edges = torch.arange(size + 1) * len(self) // size
        return edges[:-1] + (torch.rand(size, generator=self.generator(*key)).double() * edges.diff()).long()

    def sample(self, size: int, *key: int) -> Data:
        """The rows `draw(size, *key)`. Each process keeps those of its own share."""
        if size >= len(self):
            return self
        chosen = self.draw(size, *key)
        first, stop = torch.searchsorted(chosen, torch.tensor([self.share.start, self.share.stop])).tolist()
        return replace(
            self,
            fetch=lambda index: self[chosen[index]],
            lengths=(size,),
            held_on=None,
            share=range(first, stop),
            weights=None if self.weights is None else self.weights[chosen],
            labels=None if self.labels is None else self.labels[chosen.numpy()],
        )

    def split(self, rank: int, n_processes: int, all_sum: Callable[[Tensor], Tensor]) -> Data:
        """The view of process `rank`. Shares are contiguous, so time order survives."""
        share = range(len(self) * rank // n_processes, len(self) * (rank + 1) // n_processes)
        return replace(self, share=share, n_processes=n_processes, all_sum=all_sum)

    def check(self, gaps: bool = False) -> Data:
        """Raise an error that names the first infinity or, unless `gaps` are allowed, the first NaN."""
        if len(self) == 0:
            raise ValueError("the data has no rows")
        if not isinstance(self.fetch(slice(1)), Tensor):
            return self
        if self.n_features == 0:
            raise ValueError("the data has no features")
        found = False
        for rows in self.slices():
            block = self.fetch(rows)
            if block.sum().isfinite():
                continue
            found = True
            if gaps and block.nansum().isfinite():
                continue
            for row, *_, column in (block.isinf() if gaps else ~block.isfinite()).nonzero()[:1].tolist():
                value = "NaN" if not gaps and block[row, ..., column].isnan().any() else "infinite"
                raise ValueError(f"row {rows.start + row}, {self.name(column)} is {value}: drop the row or fill it in")
        return replace(self, gaps=gaps and found)

    def name(self, column: int) -> str:
        return f"column {self.columns[column]!r}" if self.columns else f"column {column}"


def block_values(device: torch.device) -> int:
    """How many values to work on at once."""
    _reuse_memory()
    return CUDA_BLOCK if device.type == "cuda" else CPU_BLOCK * max(torch.get_num_threads() // 4, 1)


@cache
def _reuse_memory() -> None:
    """Free one large, untouched allocation, after which glibc reuses smaller ones and does not map each afresh.

    Otherwise a pass can spend half of its time on the page faults of its temporaries.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _apply(function: Callable[[Any], Tensor], data: Data, index: Index) -> Tensor:
    return function(data[index])


def _pick(items: Sequence[Any], index: Index) -> list[Any]:
    return list(items[index]) if isinstance(index, slice) else [items[row] for row in index.tolist()]
