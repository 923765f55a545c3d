"""Where rows come from. Each kind is read by a slice or by ascending indices, and most are views of other rows."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

Index = slice | Tensor
CPU = torch.device("cpu")


class Rows:
    """Sequences of rows, end to end. A block may be a view of the caller's array: never change one in place."""

    lengths: tuple[int, ...]  # of the sequences
    dtype = torch.float32
    on_disk = False
    largest_block: int | None = None  # rows, where each is as large as a picture

    @property
    def held_on(self) -> torch.device | None:
        """Where they lie ready in memory."""
        return None

    def __getitem__(self, index: Index) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.ends[-1]

    @cached_property
    def ends(self) -> list[int]:
        return list(accumulate(self.lengths))


class Items(Rows):
    """Rows that are not numbers yet, such as texts or pictures. Their blocks are lists."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items
        self.lengths = (len(items),)

    def __getitem__(self, index: Index) -> list[Any]:
        if isinstance(index, slice):
            return list(self.items[index])
        return [self.items[row] for row in index.tolist()]


class Derived(Rows):
    """Rows that are made from `source`, on `device`, when they are read."""

    def __init__(self, source: Rows, device: torch.device) -> None:
        self.source = source
        self.device = device
        self.lengths = source.lengths
        self.dtype = source.dtype
        self.on_disk = source.on_disk
        self.largest_block = source.largest_block

    def read(self, index: Index) -> Any:
        return moved(self.source[index], self.device)


class Mapped(Derived):
    """`function` of each block."""

    def __init__(self, source: Rows, device: torch.device, function: Callable[[Any], Tensor]) -> None:
        super().__init__(source, device)
        self.function = function

    def __getitem__(self, index: Index) -> Tensor:
        return self.function(self.read(index))


class Widened(Derived):
    """With one more column, which has an entry for each row."""

    def __init__(self, source: Rows, device: torch.device, column: Tensor) -> None:
        super().__init__(source, device)
        self.column = column

    def __getitem__(self, index: Index) -> Tensor:
        block = self.read(index)
        return torch.cat([block, moved(self.column[index], self.device).to(block.dtype)[:, None]], dim=1)


class Filtered(Mapped):
    """A filter over time. It gets pieces of one sequence at a time, with `context` rows on either side."""

    def __init__(
        self, source: Rows, device: torch.device, function: Callable[[Any], Tensor], context: int, block_size: int
    ) -> None:
        super().__init__(source, device, function)
        self.context = context
        self.block_size = block_size

    def __getitem__(self, index: Index) -> Tensor:
        pieces = list(self._stretch(index) if isinstance(index, slice) else self._scattered(index))
        if not pieces:
            return self.function(self.read(slice(1)))[:0]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces)

    def _stretch(self, rows: slice) -> Iterator[Tensor]:
        start, stop, _ = rows.indices(len(self))
        while start < stop:
            sequence = bisect_right(self.ends, start)
            sequence_end = self.ends[sequence]
            sequence_start = sequence_end - self.lengths[sequence]
            first_read = max(sequence_start, start - self.context)
            filtered = self.function(self.read(slice(first_read, min(sequence_end, stop + self.context))))
            piece_end = min(sequence_end, stop)
            yield filtered[start - first_read : piece_end - first_read]
            start = piece_end

    def _scattered(self, rows: Tensor) -> Iterator[Tensor]:
        for start in range(0, len(self), self.block_size):
            stop = start + self.block_size
            inside = rows[(rows >= start) & (rows < stop)]
            if len(inside):
                yield take(self[start:stop], inside - start)


class Recurrent(Mapped):
    """A function that must see each sequence from its start. All of it is computed once, and kept."""

    def __getitem__(self, index: Index) -> Tensor:
        return take(self._computed, index)

    @cached_property
    def _computed(self) -> Tensor:
        sequences = self.read(slice(None)).split(self.lengths)
        return torch.cat([self.function(sequence) for sequence in sequences])


class Chosen(Derived):
    """The rows at ascending `positions`."""

    def __init__(self, source: Rows, device: torch.device, positions: Tensor) -> None:
        super().__init__(source, device)
        self.positions = positions
        self.lengths = (len(positions),)

    def __getitem__(self, index: Index) -> Any:
        return self.read(self.positions[index])


class Flattened(Derived):
    """Each row of the source, of shape (..., features), as one row for each of its `n_positions`."""

    def __init__(self, source: Rows, device: torch.device, n_positions: int) -> None:
        super().__init__(source, device)
        self.n_positions = n_positions
        self.lengths = tuple(length * n_positions for length in source.lengths)
        self.largest_block = None if source.largest_block is None else source.largest_block * n_positions

    def __getitem__(self, index: Index) -> Tensor:
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            first, skipped = divmod(start, self.n_positions)
            rows = self.read(slice(first, math.ceil(stop / self.n_positions))).flatten(0, -2)
            return rows[skipped : skipped + stop - start].contiguous()
        wholes, which = (index // self.n_positions).unique_consecutive(return_inverse=True)
        size = self.source.largest_block or max(len(wholes), 1)
        pieces = []
        for first in range(0, max(len(wholes), 1), size):
            inside = (which >= first) & (which < first + size)
            rows = self.read(wholes[first : first + size]).flatten(0, -2)
            pieces.append(take(rows, (which[inside] - first) * self.n_positions + index[inside] % self.n_positions))
        return torch.cat(pieces)


class Held(Derived):
    """Rows of which the `share` lies ready as `values`. Any others still come from the source."""

    def __init__(self, source: Rows, device: torch.device, share: range, values: Tensor) -> None:
        super().__init__(source, device)
        self.share = share
        self.values = values
        self.largest_block = None

    @property
    def held_on(self) -> torch.device:
        return self.device

    def __getitem__(self, index: Index) -> Tensor:
        offset = self.share.start
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            if offset <= start and stop <= self.share.stop:
                return self.values[start - offset : stop - offset]
        elif len(self.share) == len(self):
            return take(self.values, index)
        elif len(index) == 0 or (offset <= index[0] and index[-1] < self.share.stop):
            return take(self.values, index - offset)
        return self.read(index)


def take(rows: Tensor, index: Index) -> Tensor:
    """`rows[index]`; `index_select` copies whole rows, where indexing goes value by value."""
    return rows[index] if isinstance(index, slice) else rows.index_select(0, moved(index, rows.device))


def moved(block: Any, device: torch.device) -> Any:
    """A block on `device`. Through pinned memory, the host need not wait for a GPU to take it."""
    if not isinstance(block, Tensor):
        return block
    if block.is_cpu and device.type == "cuda":
        return block.pin_memory().to(device, non_blocking=True)
    return block.to(device)
