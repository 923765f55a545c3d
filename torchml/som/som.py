"""The self-organizing map (Kohonen 1982), and how it learns from a stream."""

import math
from typing import Any, Self

import torch
from torch import Tensor

from torchml.data import Data
from torchml.learned import empty
from torchml.learner import State, Steps
from torchml.som import format1, sampling
from torchml.som.batch import as_shares, running_move, sum_by_winner
from torchml.som.map import Map
from torchml.som.search import Search
from torchml.som.training import SURVEY_ROWS, survey

STREAM_EPOCH = 20  # rows for each unit that `partial_fit` counts as an epoch, and remembers
START_ROWS = 500  # of a stream: enough for its principal plane and its columns' scales
PIECES_PER_EPOCH = 4  # a larger batch is learned in pieces, between which the winners change


class SOM(Map):
    """A self-organizing map: a sheet of units, fitted so that similar rows land on nearby units.

    It learns by the batch rule `w_i = sum_n h(i, c_n) x_n / sum_n h(i, c_n)`, where `c_n` is the unit nearest to
    row n, and h falls with distance on the lattice. NaN cells are left out, and so are a few wild rows that lie ten
    times as far out as all others.

    Args:
        shape: (rows, columns), or the length of a chain. By default it is chosen from the data.
        topology: "rectangular", "hexagonal", "triangular" or "random".
        epochs: The radius shrinks over these. Each costs about one pass over the rows, or less.
        wrap: Join opposite edges, into a torus or a ring.
        lattice_distance: "euclidean", "manhattan", "chebyshev" or "hops".
        neighbourhood: h is "gaussian" with the radius as its sigma, or a "bubble" of 1 within the radius.
        radius: In the first epoch. By default a sixth of the longer side from a "pca" start, 0.4 of it from
            another, and at least 2; for a bubble, half of it.
        final_radius: In the last. By default 1/28 of the width; for a bubble, the winner alone.
        metric: The distance in the data, "euclidean" or "cosine".
        init: "pca", "sample", or the starting weights.
        standardize: Measure each column in its standard deviations. `weights` stay in the data's own units.
        subsample: Above 2,000 rows, make an epoch up to two updates, on as many rows and units as the radius needs.
        seed: Tells apart maps that are fitted with one seed: it varies a "sample" start and a random lattice.

    >>> import torchml
    >>> som = torchml.fit(SOM((1, 2)), torch.tensor([[0.0], [0.1], [5.0]]))
    >>> som.predict([[0.2], [4.0]])
    tensor([0, 1])
    """

    def _declare(self) -> None:
        self.rows_seen = empty(torch.long)
        self.first_rows = empty()  # of a stream, until there are enough to start from

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        super().migrate(tensors)
        format1.add_empty(tensors, "first_rows")

    def steps(self, data: Data, state: State) -> Steps:
        yield from super().steps(data, state)
        self.settle()

    def settle(self) -> None:
        """Count the schedule as done, so that `partial_fit` goes on at the final radius."""
        self.keep(rows_seen=STREAM_EPOCH * len(self.weights) * self.epochs, first_rows=torch.empty(0))

    def partial_fit(self, batch: Any) -> Self:
        """Learn from the next mini-batch of a stream: the batch rule on sums that slowly forget.

        The size of the batches does not matter. Until 500 rows have come, the map keeps them and starts afresh.
        """
        with self.learning_from(batch) as data:
            is_starting = not self.fitted or len(self.first_rows) > 0
            if is_starting:
                data = self._start_stream(data)
            vectors = self._vectors(data)
            size = max(STREAM_EPOCH * len(self.weights) // PIECES_PER_EPOCH, START_ROWS)
            n_pieces = math.ceil(len(data) / size)
            shuffled = torch.randperm(len(data), generator=data.generator())  # the batch may be sorted, or periodic
            for piece in shuffled.tensor_split(n_pieces):
                self._learn_piece(vectors[piece.sort().values], data.gaps)
        return self

    def _start_stream(self, batch: Data) -> Data:
        """Start from all the rows so far, and give those that count."""
        data = batch
        if len(self.first_rows):
            rows = torch.cat([self.first_rows, self.prepare(batch[:])])
            data = Data.of(rows).named(batch.columns).check(gaps=True)
        starts_again = len(data) < START_ROWS
        self.keep(first_rows=data[:] if starts_again else torch.empty(0))
        if starts_again and data.gaps:  # a column whose first value is yet to come is zero until then
            rows = data[:]
            data = Data.of(rows.masked_fill(rows.isnan().all(0), 0)).check(gaps=True)
        positions = sampling.rows_that_count(data, self.standardize)
        if positions is not None:
            data = data.select(positions)
        self._begin([self.settings], data, START_ROWS)
        self.keep(rows_seen=0, shares=torch.zeros(len(self.weights)), typical_distance=torch.empty(0))
        self.keep(surveyed_units=torch.empty(0, 2), surveyed_distances=torch.empty(0))
        return data

    def _learn_piece(self, x: Tensor, gaps: bool) -> None:
        weights = self._scaled_weights()
        search = Search(weights, self.metric, gaps, precise=self._needs_float64(weights, self.metric))
        x = x[self._survey_stream(search, x)]
        if len(x) == 0:
            return

        rows_seen = int(self.rows_seen)
        memory = STREAM_EPOCH * len(self.weights)
        progress = min((rows_seen + len(x)) / (memory * max(self.epochs, 1)), 1)
        kernels = [self.settings.schedule(self.lattice.shape).at(progress)]
        totals = sum_by_winner(search, Data.of(x))
        earlier_hits = self.shares.double() * min(rows_seen, memory)
        self.keep(weights=self.weights + running_move(weights, totals, earlier_hits, kernels) * self.scale)
        self.keep(shares=as_shares(earlier_hits + totals.hits[0]), rows_seen=rows_seen + len(x))

    def _survey_stream(self, search: Search, x: Tensor) -> Tensor:
        """Add the rows to the survey, which keeps the latest. Gives whether each is one to learn from.

        Wild rows are surveyed too, so that a stream that has moved for good is soon followed.
        """
        units, found = survey(search, x)
        units = torch.cat([self.surveyed_units.view(-1, 2), units[0]])
        surveyed = torch.cat([self.surveyed_distances, found[0]])
        is_ordinary = surveyed <= sampling.wild_limit(surveyed.nan_to_num(0))
        typical = surveyed.where(is_ordinary, torch.nan)[-SURVEY_ROWS:].nanmean().nan_to_num(0)
        self.keep(surveyed_units=units[-SURVEY_ROWS:], surveyed_distances=surveyed[-SURVEY_ROWS:])
        self.keep(typical_distance=typical)
        return is_ordinary[-len(x) :]
