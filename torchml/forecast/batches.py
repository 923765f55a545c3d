"""A caller's histories, of any lengths, in blocks of one length."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.history import aligned_at_end, rows_in_block
from torchml.sources import by_name


class Batches:
    """Answers come back in the order, shape and device of `given`, whose rows `data` holds.

    `like` has the device and the type in which they are computed.
    """

    def __init__(self, given: Any, data: Data, like: Tensor) -> None:
        self.data, self.steps = data, data[:].to(like)
        self.lengths = torch.tensor(data.lengths)
        self.ends = self.lengths.cumsum(0)
        first = given[0] if isinstance(given, list | tuple) else given
        is_list_of_one = first is not given and getattr(first, "shape", ()) != ()
        self.is_several = len(self.lengths) > 1 or getattr(given, "ndim", 0) == 3 or is_list_of_one
        self.is_flat = isinstance(first, Real) or getattr(first, "ndim", 2) < 2

    def futures(self, future: Any, names: Sequence[str]) -> Tensor:
        """The known inputs as (histories, horizon, inputs). One future may serve all the histories."""
        data = Data.of(by_name(list(future) if getattr(future, "ndim", 0) == 3 else future, list(names))).check()
        if len(set(data.lengths)) > 1 or len(data.lengths) not in (1, len(self.lengths)):
            raise InputError(f"`future` must have a row for each step ahead of each of {len(self.lengths)} histories")
        return data[:].to(self.steps).unflatten(0, (len(data.lengths), -1)).expand(len(self.lengths), -1, -1)

    def from_latest_steps(
        self, predict: Callable[[Tensor, Tensor | None], Tensor], span: int, futures: Tensor | None
    ) -> Tensor:
        """`predict` takes (runs, steps, columns) and their futures, and gives (answers, runs, horizon, columns)."""
        orders, answers = [], []
        for runs, block in self._blocks(span):
            orders.append(runs)
            answers.append(predict(block, None if futures is None else futures[runs]))
        result = torch.cat(answers, 1)[:, torch.cat(orders).argsort()]
        is_empty = result.isnan().any((0, 2, 3))
        if is_empty.any():
            number = int(is_empty.nonzero()[0])
            raise InputError(f"history {number} has no value in its last {span} steps: give it one, or leave it out")
        result = result if self.is_several else result[:, 0]
        return (result.squeeze(-1) if self.is_flat else result).to(self.data.device)

    def over_all_steps(self, mark: Callable[[Tensor], Tensor]) -> Tensor:
        """`mark` takes (runs, steps, columns), and gives (marks, runs, steps, columns). These are laid end to end."""
        positions, marks = [], []
        for runs, block in self._blocks(int(self.lengths.max())):
            back = torch.arange(block.shape[1], 0, -1)
            is_inside = back <= self.lengths[runs, None]
            positions.append((self.ends[runs, None] - back)[is_inside])
            marks.append(mark(block)[:, is_inside])
        found = torch.cat(marks, 1)
        ordered = torch.empty_like(found)
        ordered[:, torch.cat(positions)] = found
        return ordered.to(self.data.device)

    def _blocks(self, span: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The longest runs come first, so that a block holds little padding."""
        order = self.lengths.argsort(descending=True, stable=True)
        while len(order):
            n_steps = min(int(self.lengths[order[0]]), span)
            size = max(rows_in_block(n_steps, self.steps.device) // self.steps.shape[1], 1)
            runs, order = order[:size], order[size:]
            yield runs, aligned_at_end(self.steps, self.ends[runs], self.lengths[runs], n_steps)
