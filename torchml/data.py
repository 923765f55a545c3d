"""Rows in blocks. `Data` knows where the rows are, so that a method only says what to sum."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.errors import InputError
from torchml.kernels import allocate
from torchml.limits import free_memory
from torchml.processes import Processes
from torchml.rows import CPU, Chosen, Filtered, Flattened, Held, Index, Items, Mapped, Recurrent, Rows, Widened, moved
from torchml.sources import Source

CPU_BLOCK = 2**19  # values: a block and what is computed from it stay in the cache
THREADS_PER_CACHE = 4  # more threads than this bring more cache, and take larger blocks
CUDA_BLOCK = 2**26  # values: enough to hide the cost of launching kernels
BYTES_PER_VALUE = 32  # of a block, with the copies and float64 temporaries that a pass may make of it
FEWEST_ROWS = 1024  # in a block, however wide: fewer make a matrix product slow
WIDEST_BLOCK = 2**24  # values: the most that a block grows to for the sake of large sums
HOLD_BYTES = 2**29  # the largest working copy of rows that come from a file, or are made from pictures
HOLD_SHARE = 1 / 3  # of a GPU's free memory: the rest is for what is computed from the rows
LARGEST_VALUE = 1e100  # beyond it, sums of squares and their products overflow float64
SCALE_SAMPLE = 64  # rows that show how large the values are
WHOLE_SEQUENCE = sys.maxsize  # the `context` of a stage whose memory has no end


@dataclass(frozen=True)
class Data:
    """A table of rows, of which this process works on one contiguous share.

    Any row can be read with `data[start:stop]`, or `data[indices]` with ascending indices. A block may
    be a view of the caller's array: never change one in place. Each method gives a new view.

    >>> data = Data.of(torch.arange(6.0).reshape(3, 2))
    >>> data.map(torch.square).reduce(lambda x: (x.sum(0),))
    (tensor([20., 35.], dtype=torch.float64),)
    """

    rows: Rows
    share: range
    device: torch.device = CPU
    columns: Sequence[str] = ()
    units: Sequence[float] = ()  # each column's typical size, if they measure different things
    gaps: bool = False  # whether `check` found NaN cells
    weights: Tensor | None = None  # their mean is 1
    labels: np.ndarray | None = None
    seed: int = 0
    batch_size: int | None = None
    processes: Processes = field(default_factory=Processes)

    @classmethod
    def of(cls, inputs: Any, any_shape: bool = False) -> Data:
        """The rows of a tensor, array, DataFrame, Dataset or DataLoader, of a list of them, or of any `Rows`.

        With `any_shape`, a row may have several dimensions, as a picture has.
        """
        if isinstance(inputs, Data):
            return inputs
        if isinstance(inputs, Rows):
            return cls(inputs, range(len(inputs)), inputs.held_on or CPU)
        source = Source(inputs, any_shape)
        return cls(source, range(len(source)), source.device, source.columns, source.units)

    @classmethod
    def of_items(cls, items: Sequence[Any], batch_size: int = 256) -> Data:
        """Rows that are not numbers yet, such as texts or pictures. Their blocks are lists."""
        return cls.of(Items(items)).in_batches(batch_size)

    # Reading

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Index) -> Any:
        return moved(self.rows[index], self.device)

    @property
    def lengths(self) -> tuple[int, ...]:
        """Of the sequences that lie end to end."""
        return self.rows.lengths

    @property
    def dtype(self) -> torch.dtype:
        return self.rows.dtype

    @cached_property
    def n_features(self) -> int:
        return self.rows[:1].shape[-1]

    @property
    def has_names(self) -> bool:
        """Whether each column has a name of its own, by which it can be matched later."""
        return 0 < len(self.columns) == len(set(self.columns))

    def name(self, column: int) -> str:
        return f"column {self.columns[column]!r}" if self.columns else f"column {column}"

    def block_size(self, at_least: int = FEWEST_ROWS) -> int:
        """The rows in a block: the caller's `batch_size`, or as many as suit the device."""
        if self.batch_size:
            return self.batch_size
        size = max(block_values(self.device) // max(self.n_features, 1), at_least)
        return min(size, self.rows.largest_block or size)

    def slices(self, at_least: int = FEWEST_ROWS) -> Iterator[slice]:
        """The blocks of this process's share. An empty share has one empty block, so that sums have their shapes."""
        size = self.block_size(at_least)
        starts = self.share[::size] or [self.share.start]
        return (slice(start, min(start + size, self.share.stop)) for start in starts)

    def blocks(self) -> Iterator[Any]:
        return (self[rows] for rows in self.slices())

    def collect(self) -> Tensor:
        """This process's share as one new tensor."""
        blocks = self.blocks()
        block = next(blocks)
        collected = allocate(block, len(self.share), *block.shape[1:])
        filled = 0
        while block is not None:
            collected[filled : filled + len(block)] = block
            filled += len(block)
            block = next(blocks, None)
        return collected

    # Summing

    def reduce(
        self, statistics: Callable[..., Sequence[Tensor]], *aligned: Data | Tensor | range | None, at_least: int = 0
    ) -> tuple[Tensor, ...]:
        """Sum `statistics(block, *their blocks)` over all rows of all processes, in float64.

        Args:
            statistics: Gives a few tensors for a block, of the same shapes each time.
            aligned: Whatever else has an entry for each row: `data.weights`, classes as a tensor, other
                `Data`, or `range(len(data))` for the rows' positions. None is handed on as None.
            at_least: The fewest rows that make a block worth its sums. By default they are taken to
                be as large as the features squared.

        >>> data = Data.of(torch.tensor([[1.0], [2.0], [4.0]])).in_batches(2)
        >>> data.reduce(lambda x, weights: (weights @ x,), torch.tensor([1.0, 0.0, 10.0]))
        (tensor([41.], dtype=torch.float64),)
        """
        sums: list[Tensor] = []
        for rows in self.slices(at_least or self._rows_for_products()):
            parts = statistics(self[rows], *(self._block_of(each, rows) for each in aligned))
            if not sums:
                sums = [part.to(torch.float64, copy=True) for part in parts]
                continue
            for total, part in zip(sums, parts, strict=True):
                total += part
        return self.processes.total(*sums)

    def _rows_for_products(self) -> int:
        if self.batch_size:
            return self.batch_size
        rows = min(4 * self.n_features, WIDEST_BLOCK // self.n_features)  # adding the sums is then a small part
        return max(rows, FEWEST_ROWS)

    def _block_of(self, aligned: Data | Tensor | range | None, rows: slice) -> Any:
        if aligned is None:
            return None
        block = aligned[rows]
        if isinstance(aligned, Tensor) and aligned.is_floating_point():
            block = block.to(self.dtype)  # type: ignore[union-attr]
        return moved(block, self.device)

    # Other views of the same rows

    def to(self, device: torch.device) -> Data:
        """Blocks arrive on `device`."""
        return self if device == self.device else replace(self, device=device)

    def seeded(self, seed: int) -> Data:
        return replace(self, seed=int(seed))

    def in_batches(self, batch_size: int | None) -> Data:
        """Blocks of this many rows. None leaves their size to the device."""
        return replace(self, batch_size=batch_size)

    def named(self, columns: Sequence[str]) -> Data:
        return replace(self, columns=columns)

    def measured_in(self, units: Sequence[float]) -> Data:
        return replace(self, units=units)

    def annotated(self, labels: np.ndarray | None, weights: Tensor | None) -> Data:
        """With a class and a weight for each row, in place of those that it had."""
        return replace(self, labels=labels, weights=weights)

    def split(self, processes: Processes) -> Data:
        """The view of one of several processes. `Processes()` gives all the rows to this one."""
        return replace(self, share=processes.share(len(self)), processes=processes)

    # New rows

    def map(self, function: Callable[[Any], Tensor], context: int = 0) -> Data:
        """The rows `function(block)`, computed when they are read.

        A filter over time gives as `context` how many rows it looks back or ahead, or `WHOLE_SEQUENCE`. It
        then gets pieces of one sequence at a time, with that many rows around them.
        """
        if context == 0:
            return self._with_rows(Mapped(self.rows, self.device, function))
        if context == WHOLE_SEQUENCE:
            return self._with_rows(Recurrent(self.rows, self.device, function))
        size = max(self.block_size(), 4 * context)  # so that little is read twice
        return self._with_rows(Filtered(self.rows, self.device, function, context, size)).in_batches(size)

    def flattened(self) -> Data:
        """Rows of shape (..., features) as a row for each position. Each has the label and weight of its whole."""
        n_positions = math.prod(self.rows[:1].shape[1:-1])
        return replace(
            self,
            rows=Flattened(self.rows, self.device, n_positions),
            share=range(self.share.start * n_positions, self.share.stop * n_positions),
            weights=None if self.weights is None else self.weights.repeat_interleave(n_positions),
            labels=None if self.labels is None else self.labels.repeat(n_positions),
            batch_size=None if self.batch_size is None else self.batch_size * n_positions,
        )

    def cast(self, dtype: torch.dtype) -> Data:
        """The same rows in another float type."""
        if dtype == self.dtype:
            return self
        rows = Mapped(self.rows, self.device, lambda block: block.to(dtype))
        rows.dtype = dtype
        return replace(self, rows=rows)

    def with_column(self, column: Tensor) -> Data:
        """The rows with one more column at the end."""
        return self._with_rows(Widened(self.rows, self.device, column))

    def _with_rows(self, rows: Rows) -> Data:
        return replace(self, rows=rows, columns=(), units=())

    def hold(self) -> Data:
        """Keep this process's share on the device, so that it is computed once. What is too large streams on."""
        if self.rows.held_on == self.device or not self._fits_on_device():
            return self
        return replace(self, rows=Held(self.rows, self.device, self.share, self.collect()))

    def _fits_on_device(self) -> bool:
        n_bytes = len(self.share) * math.prod(self.rows[:1].shape[1:]) * self.dtype.itemsize
        if self.device.type == "cuda":
            return n_bytes <= HOLD_SHARE * free_memory(self.device)
        may_be_huge = self.rows.on_disk or self.rows.largest_block is not None
        return not may_be_huge or n_bytes <= HOLD_BYTES

    def select(self, positions: Tensor) -> Data:
        """The rows at ascending `positions`, as one sequence. Each process keeps those of its own share."""
        first, stop = torch.searchsorted(positions, torch.tensor([self.share.start, self.share.stop])).tolist()
        return replace(
            self,
            rows=Chosen(self.rows, self.device, positions),
            share=range(first, stop),
            weights=None if self.weights is None else self.weights[positions],
            labels=None if self.labels is None else self.labels[positions.numpy()],
        )

    # Randomness

    def generator(self, *key: int) -> torch.Generator:
        """A CPU generator that depends on the seed and `key` alone: alike on every device, process and restart."""
        (state,) = np.random.SeedSequence([self.seed % 2**64, *key]).generate_state(1)
        return torch.Generator().manual_seed(int(state))

    def draw(self, size: int, *key: int) -> Tensor:
        """Ascending indices: one random row from each of `size` equal stretches, so that sorted data is covered."""
        size = min(size, len(self))
        edges = torch.arange(size + 1) * len(self) // size
        places = torch.rand(size, generator=self.generator(*key), dtype=torch.float32)
        return edges[:-1] + (places.double() * edges.diff()).long()

    def sample(self, size: int, *key: int) -> Data:
        """The rows `draw(size, *key)`."""
        return self if size >= len(self) else self.select(self.draw(size, *key))

    # Checking

    def check(self, gaps: bool = False) -> Data:
        """Raise an error that names the first value that is infinite, too large or, unless `gaps` are allowed, NaN."""
        if len(self) == 0:
            raise InputError("the data has no rows")
        if not isinstance(self.rows[:1], Tensor):
            return self
        if self.n_features == 0:
            raise InputError("the data has no features")
        found_gaps = False
        for rows in self.slices():
            block = self.rows[rows]
            values = block.reshape(-1)
            if float(values.dot(values)) < LARGEST_VALUE**2:  # the usual case, in one quick pass
                continue
            self._check_values(block, rows.start, gaps)
            found_gaps = found_gaps or bool(values.sum().isnan())
        if self.processes.size > 1:
            (with_gaps,) = self.processes.total(torch.tensor(float(found_gaps), device=self.device))
            found_gaps = bool(with_gaps)
        return replace(self, gaps=gaps and found_gaps)

    def check_scale(self) -> None:
        """Raise an error if the values are so small that their squares vanish. A sample tells."""
        if self.dtype == torch.float64 and isinstance(sample := self.rows[self.draw(SCALE_SAMPLE)], Tensor):
            largest = sample.nan_to_num().abs().max().item()
            if 0 < largest < 1 / LARGEST_VALUE:
                raise InputError(f"values of at most {largest:g} are too small to compute with: rescale the data")

    def _check_values(self, block: Tensor, first_row: int, gaps: bool) -> None:
        largest = min(LARGEST_VALUE, torch.finfo(block.dtype).max)
        sizes = block.abs()
        wrong = sizes > largest if gaps else ~(sizes <= largest)
        if not wrong.any():
            return
        place = wrong.nonzero()[0].tolist()
        value = block[tuple(place)].item()
        where = f"row {first_row + place[0]}, {self.name(place[-1])}"
        if math.isfinite(value):
            raise InputError(f"{where} is {value:g}, which is too large to compute with: rescale the data")
        raise InputError(f"{where} is {'NaN' if math.isnan(value) else 'infinite'}: drop the row or fill it in")


def block_values(device: torch.device) -> int:
    """How many values to work on at once."""
    if device.type == "cuda":
        # A power of two, so that the blocks, and with them the rounding of sums, change only when memory is short.
        affordable = max(free_memory(device) // BYTES_PER_VALUE, CPU_BLOCK)
        return min(CUDA_BLOCK, 2 ** int(math.log2(affordable)))
    return CPU_BLOCK * max(torch.get_num_threads() // THREADS_PER_CACHE, 1)
