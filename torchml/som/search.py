"""The search for each row's best-matching units."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from torchml import modes
from torchml.data import block_values
from torchml.kernels import product
from torchml.limits import free_memory
from torchml.som.distances import as_points, distances, measurable

CPU_SCORES = 2**20  # that a thread holds at once: they stay in the cache
SHARE_OF_FREE_MEMORY = 1 / 4  # that the scores may take on a GPU
MOST_GPU_SCORES = 2**28  # more are no faster
CPU_UNITS = 4096  # that are scored together: with more, too few rows fit beside them for a fast product
FEW_SCORES = 2**16  # too few to share out: a batched product always waits for all threads
NARROW = 128  # features, up to which writing the scores costs about as much as computing them
ROWS_IN_A_LANE = 128  # the fewest that repay a thread of their own
ROWS_IN_A_LINE = 16  # of the cache, as float32 scores


class Search:
    """Finds the nearest units of one map or, with weights of (maps, units, features), of each map.

    The nearest unit has the highest score x.w - w.w / 2, so one matrix product compares all rows with all units.

    Args:
        gaps: Whether rows may have NaN cells.
        shared: Whether all maps get the same rows, (rows, features), and not each its own.
        precise: Score in float64. Otherwise it is float32, whatever type the rows have.
    """

    def __init__(
        self, weights: Tensor, metric: str = "euclidean", gaps: bool = False, shared: bool = True, precise: bool = False
    ) -> None:
        self.single = weights.ndim == 2
        weights = weights.detach()
        weights = weights.double() if precise else weights
        self.weights = weights[None] if self.single else weights
        self.metric, self.gaps, self.shared = metric, gaps, shared

        points = as_points(self.weights, metric)
        self.centre = points.mean((0, 1)) if shared else points.mean(1, keepdim=True)  # about it, scores round least
        units = (points - self.centre).to(torch.float64 if precise else torch.float32)
        squares = units.square() if gaps else units.square().sum(-1, keepdim=True)
        self.units = torch.cat([units, squares.mul_(-0.5)], dim=-1)

    def __call__(self, x: Tensor, k: int = 1) -> Tensor:
        """The `k` nearest units of each row, as ([maps,] rows, k). A row with nothing to measure gets -1.

        They are exact: a row whose best scores are closer together than their rounding is scored again in float64.
        """
        x = x.detach()
        with modes.full_precision():
            units = self._exact(x, k)
        if self.gaps or self.metric == "cosine":
            units = units.where(measurable(x, self.metric)[..., None], -1)
        return units[0] if self.single else units

    def lift(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Rows as `rough` takes them. By default they keep their own precision."""
        return lift(as_points(x, self.metric), self.centre, self.gaps, dtype)

    def rough(self, x: Tensor, lifted: Tensor, k: int = 1, runner_up: bool = False) -> tuple[Tensor, Tensor]:
        """The `k` best units and their scores, each as (maps, rows, k). Near ties are left to rounding.

        With `runner_up`, the scores have the next best too.
        """
        n_maps, n_units, _ = self.units.shape
        if x.shape[-2] == 0:  # a process may have no part in a sample
            return x.new_empty(n_maps, 0, k, dtype=torch.long), self.units.new_empty(n_maps, 0, k)
        if self.gaps and self.metric == "cosine":
            return self._by_cosines(x, k)
        rows = lifted.to(self.units.dtype)
        if not rows.is_cpu or n_units <= CPU_UNITS:
            return _best(self.units, rows, k, runner_up)
        return _best_by_parts(self.units, rows, k, runner_up)

    def distances(self, lifted: Tensor, scores: Tensor) -> Tensor:
        """The distances that (maps, rows) of `rough`'s scores stand for."""
        if self.gaps and self.metric == "cosine":
            return -scores
        squares = self._squares(lifted).sub(scores, alpha=2).clamp_(min=0)
        return squares / 2 if self.metric == "cosine" else squares.sqrt_()

    def _exact(self, x: Tensor, k: int) -> Tensor:
        lifted = self.lift(x, self.units.dtype)
        is_in_float64 = self.units.dtype == torch.float64 or (self.gaps and self.metric == "cosine")
        units, scores = self.rough(x, lifted, k, runner_up=not is_in_float64)
        if is_in_float64 or x.shape[-2] == 0:
            return units

        n_features = x.shape[-1]
        float32 = torch.finfo(torch.float32)
        rounding = float32.eps * (2 + n_features**0.5 / 2)  # errors in a sum grow as the root of its length
        sizes = self._squares(lifted)[..., None] - scores[..., :-1]  # (|x|^2 + |x - w|^2) / 2 bounds the terms
        margins = scores[..., :-1] - scores[..., 1:]
        sure = (margins > rounding * sizes + float32.tiny / float32.eps).all(-1)  # nor is one that overflowed
        most_unsure = int((~sure).sum(1).max())
        if most_unsure:
            maps = torch.arange(len(units), device=x.device)[:, None]
            again = sure.byte().topk(most_unsure, largest=False, sorted=False).indices
            units[maps, again] = self._in_float64._exact(x[again] if x.ndim == 2 else x[maps, again], k)
        return units

    @cached_property
    def _in_float64(self) -> "Search":
        return Search(self.weights, self.metric, self.gaps, self.shared, precise=True)

    def _squares(self, lifted: Tensor) -> Tensor:
        return torch.linalg.vector_norm(lifted[..., : self.weights.shape[-1]], dim=-1).square_()

    def _by_cosines(self, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """With gaps, each row sees units of other lengths, so a cosine is no longer one product."""
        size = max(block_values(x.device) // self.weights.shape[:2].numel(), ROWS_IN_A_LINE)
        found = [distances(piece, self.weights, "cosine").topk(k, largest=False) for piece in x.split(size, dim=-2)]
        return _joined([each.indices for each in found]), -_joined([each.values for each in found])


def best_units(x: Tensor, weights: Tensor, metric: str = "euclidean") -> Tensor:
    """The nearest of ([maps,] units, features) to each of ([maps,] rows, features), which have no gaps.

    >>> best_units(torch.tensor([[0.9], [0.2]]), torch.tensor([[0.0], [1.0]]))
    tensor([1, 0])
    """
    return Search(weights, metric, shared=x.ndim == 2)(x)[..., 0]


def lift(x: Tensor, centre: Tensor, gaps: bool, dtype: torch.dtype | None = None) -> Tensor:
    """[x - centre, 1], or with gaps [x - centre, whether each cell is there] and zeros in the gaps.

    One product with such rows gives their scores for all units, and one sum gives a unit's total and its count.
    """
    dtype = dtype or torch.promote_types(x.dtype, centre.dtype)
    if gaps:
        centred = (x - centre).to(dtype)
        seen = ~centred.isnan()
        return torch.cat([centred.nan_to_num_(0), seen], dim=-1)
    if centre.ndim > x.ndim:
        x = x.expand(len(centre), -1, -1)
    n_features = x.shape[-1]
    rows = x.new_empty(*x.shape[:-1], n_features + 1, dtype=dtype)
    torch.sub(x, centre, out=rows[..., :n_features])
    rows[..., n_features].fill_(1)
    return rows


def _best(units: Tensor, rows: Tensor, k: int, runner_up: bool) -> tuple[Tensor, Tensor]:
    """`Search.rough`, for lifted units and rows."""
    pieces = [_highest(scores, k, runner_up) for scores in _scores(units, rows)]
    winners = _side_by_side([winners for winners, _ in pieces], len(units))
    return winners, _side_by_side([scores for _, scores in pieces], len(units))


def _best_by_parts(units: Tensor, rows: Tensor, k: int, runner_up: bool) -> tuple[Tensor, Tensor]:
    """`_best` of a large map: the best among the best of each part of its units."""
    n_units = units.shape[1]
    n_parts = min(math.ceil(n_units / CPU_UNITS), n_units // k)  # each has at least k units
    winners, scores = rows.new_empty(0, dtype=torch.long), rows.new_empty(0)
    first = 0
    for part in units.tensor_split(n_parts, dim=1):
        own_winners, own_scores = _best(part.contiguous(), rows, k, runner_up)
        candidates = torch.cat([winners, own_winners + first], dim=-1)
        ranked = torch.cat([scores[..., :k], own_scores[..., :k]], dim=-1).argsort(descending=True, stable=True)
        winners = candidates.gather(-1, ranked[..., :k])
        scores = torch.cat([scores, own_scores], dim=-1).topk(own_scores.shape[-1]).values
        first += part.shape[1]
    return winners, scores


def _scores(units: Tensor, rows: Tensor) -> Iterator[Tensor]:
    """For one piece of the rows after another, (lanes, units, rows). Each overwrites the one before.

    A lane is a map or, if there is only one, a thread's part of the piece: another core's cache is slow to read.
    """
    n_maps, n_units, width = units.shape
    is_wide = rows.ndim == 2 and width > NARROW
    n_threads = torch.get_num_threads() if rows.is_cpu and n_maps == 1 and not is_wide else 1
    piece_size = _rows_at_once(rows.device, n_maps * n_units, n_threads)
    if is_wide:
        for piece in rows.split(max(piece_size, NARROW)):
            yield product(units.flatten(0, 1), piece).view(n_maps, n_units, -1)
        return

    if n_maps * n_units * rows.shape[-2] <= FEW_SCORES and rows.ndim == 2:
        yield (units.view(-1, width) @ rows.T).view(n_maps, n_units, -1)
        return

    room = rows.new_empty(n_maps * n_units * min(piece_size, rows.shape[-2]))  # one, or the heap fragments
    for piece in rows.split(piece_size, dim=-2) if rows.shape[-2] > piece_size else [rows]:
        for lanes in _in_lanes(piece, n_threads) if n_maps == 1 else [piece.expand(n_maps, -1, -1)]:
            n_lanes, n_rows, _ = lanes.shape
            scores = room[: n_lanes * n_units * n_rows].view(n_lanes, n_units, n_rows)
            yield torch.bmm(units.expand(n_lanes, -1, -1), lanes.mT, out=scores)


def _rows_at_once(device: torch.device, n_scores: int, n_lanes: int) -> int:
    """How many rows of `n_scores` each to score together."""
    if device.type == "cuda":
        budget = min(int(SHARE_OF_FREE_MEMORY * free_memory(device)) // torch.float64.itemsize, MOST_GPU_SCORES)
    else:
        budget = CPU_SCORES * torch.get_num_threads()
    lines = budget // (n_scores * n_lanes * ROWS_IN_A_LINE)
    if lines % 2 == 0:  # strides of a power of 2 collide in the cache
        lines += 1
    return lines * ROWS_IN_A_LINE * n_lanes


def _in_lanes(rows: Tensor, n_threads: int) -> list[Tensor]:
    """One map's rows as (lanes, rows, width), then any that are left over."""
    n_rows, width = rows.shape[-2:]
    n_lanes = max(min(n_threads, n_rows // ROWS_IN_A_LANE), 1)
    n_even = n_rows - n_rows % n_lanes
    if n_even == n_rows:
        return [rows.reshape(n_lanes, n_rows // n_lanes, width)]
    return [rows[..., :n_even, :].reshape(n_lanes, -1, width), rows[..., n_even:, :].reshape(1, -1, width)]


def _highest(scores: Tensor, k: int, runner_up: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The `k` best units in (lanes, units, rows) and their scores, each as (lanes, 1, rows). It spoils `scores`."""
    best, winners = _maximum(scores)
    units, values = [winners], [best]
    for _ in range(k - 1):
        best, winners = _maximum(scores.scatter_(1, winners, -torch.inf))
        units.append(winners)
        values.append(best)
    if runner_up:
        values.append(scores.scatter_(1, winners, -torch.inf).amax(1, keepdim=True))
    return units, values


def _maximum(scores: Tensor) -> tuple[Tensor, Tensor]:
    """`scores.max(1, keepdim=True)`. On the CPU only pooling finds the places with vector instructions: 8x as fast."""
    n_lanes, n_units, n_rows = scores.shape
    if not scores.is_cpu or n_rows < ROWS_IN_A_LINE:
        return scores.max(1, keepdim=True)
    picture = scores.unsqueeze(2).permute(0, 3, 1, 2)  # a pixel for each unit, and a channel for each row
    best, winners = max_pool2d(picture, (n_units, 1), return_indices=True)
    return best.view(n_lanes, 1, n_rows), winners.view(n_lanes, 1, n_rows)


def _side_by_side(pieces: list[list[Tensor]], n_maps: int) -> Tensor:
    """(maps, rows, ranks), from each piece's lanes for each rank."""
    ranks = [_joined([lanes.view(n_maps, -1, 1) for lanes in rank], dim=1) for rank in zip(*pieces, strict=True)]
    return _joined(ranks, dim=2)


def _joined(pieces: list[Tensor], dim: int = 1) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim)
