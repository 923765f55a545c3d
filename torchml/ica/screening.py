"""Finding the rows of a recording that an ICA should not learn from."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.gauge import Gauge, quantile
from torchml.ica.spans import REASONS, Span, covered, outside, runs
from torchml.ica.wild import wild_rows

SAMPLE_ROWS = 1024  # show what the bulk of the data is like
FEWEST_ROWS = 32  # below this there is no bulk to judge by
STILL = 0.03  # of the usual step from row to row: a filter leaves ripples in a flat stretch
SHORTEST_FLAT = 16  # rows
# Beyond these shares of the rows, standing still is the signals' nature, as with square waves or sparse sources.
MOST_FLAT = 1 / 3
MOST_BRIEFLY_STILL = 0.05


def screen(data: Data, robust: bool = True) -> list[Span]:
    """The stretches to leave out, in order. Every process finds the same, whatever the seed.

    They are "missing" (a row with NaN), "excluded" (a weight of zero) and, if `robust`, "flat" (all channels
    stand still) and "wild" (a glitch or a corrupted stretch).

    >>> x = torch.randn(500, 3, generator=torch.Generator().manual_seed(0))
    >>> x[7, 1], x[100:120], x[300] = torch.nan, 0, 9999
    >>> [tuple(span) for span in screen(Data.of(x))]
    [(7, 8, 'missing'), (100, 120, 'flat'), (300, 301, 'wild')]
    """
    missing = _missing(data)
    excluded = _excluded(data) & ~missing
    masks = [missing, excluded]
    usable = ~(missing | excluded)
    if robust and usable.count_nonzero() >= FEWEST_ROWS:
        masks += _flat_and_wild(data, usable)
    spans = []
    for reason, mask in zip(REASONS, masks, strict=False):
        starts, stops = runs(mask)
        spans += [Span(start, stop, reason) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    return sorted(spans)


def kept_rows(data: Data, spans: list[Span]) -> Data:
    """The rows outside the spans, without weights."""
    data = data.annotated(None, None)
    if not spans:
        return data
    positions = outside(spans, len(data)).nonzero().flatten()
    if not len(positions):
        raise InputError("every row has a NaN or a weight of zero: drop the columns that are empty, or fill them in")
    return data.select(positions)


def _missing(data: Data) -> Tensor:
    def of_block(rows: slice) -> Tensor:
        block = data[rows]
        return block.isnan().any(1) if block.sum().isnan() else block.new_zeros(len(block))

    return _for_each_row(data, of_block, 1)[:, 0] > 0


def _excluded(data: Data) -> Tensor:
    if data.weights is None:
        return torch.zeros(len(data), dtype=torch.bool)
    weights = data.weights.cpu()
    excluded = weights == 0
    if not (excluded | (weights == weights.max())).all():
        raise InputError("an ICA's weights only say which rows to use: give 0 to leave a row out, and 1 to the others")
    return excluded


def _flat_and_wild(data: Data, usable: Tensor) -> list[Tensor]:
    sampled = _sample_of(data, usable)
    gauge = Gauge.of(data[sampled])

    def of_block(rows: slice) -> Tensor:
        first = max(rows.start - 1, 0)  # a step needs the row before
        points = gauge.place(data[first : rows.stop])
        steps = torch.linalg.vector_norm(points.diff(dim=0), dim=1)
        if rows.start == 0:
            steps = torch.cat([steps.new_full((1,), torch.inf), steps])
        distances = torch.linalg.vector_norm(points[rows.start - first :], dim=1)
        return torch.stack([distances, steps], dim=1)

    distances, steps = _for_each_row(data, of_block, 2).nan_to_num_(nan=torch.inf).T
    flat = _flat(steps, usable, quantile(steps[sampled], 0.5))
    usable = usable & ~flat
    wild = wild_rows(data, gauge, distances.masked_fill_(~usable, 0), sampled[usable[sampled]])
    return [flat, wild & usable]


def _sample_of(data: Data, usable: Tensor) -> Tensor:
    """Positions of usable rows, the same for any seed. A list of them all would take 8 bytes for each row."""
    if usable.all():
        return data.seeded(0).draw(SAMPLE_ROWS)
    positions = usable.nonzero().flatten()
    return positions[Data.of(positions).draw(SAMPLE_ROWS)]


def _flat(steps: Tensor, usable: Tensor, usual_step: Tensor) -> Tensor:
    is_still = (steps <= STILL * usual_step) & usable
    starts, stops = runs(is_still)
    is_long = stops - starts >= SHORTEST_FLAT
    flat = covered(starts[is_long] - 1, stops[is_long], len(steps)) & usable  # with the row that it repeats
    n_usable = usable.count_nonzero()
    n_briefly_still = (is_still & ~flat).count_nonzero()
    if flat.count_nonzero() > MOST_FLAT * n_usable or n_briefly_still > MOST_BRIEFLY_STILL * n_usable:
        return torch.zeros_like(flat)
    return flat


def _for_each_row(data: Data, of_block: Callable[[slice], Tensor], width: int) -> Tensor:
    """`width` numbers for each row of all the processes, on the CPU."""
    numbers = torch.zeros(len(data), width, dtype=torch.float32, device=data.device)
    for rows in data.slices():
        if rows.stop > rows.start:
            numbers[rows] = of_block(rows).view(-1, width)
    (numbers,) = data.processes.total(numbers)
    return numbers.cpu()
