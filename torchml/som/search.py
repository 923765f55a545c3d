"""Distances from rows to units, and the search for each row's best-matching units."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.data import block_values
from torchml.kernels import product

METRICS = ("euclidean", "cosine")
CPU_SCORES = 2**21 - 2**17  # that a thread holds at once
NARROW = 128  # features, up to which writing the scores costs more than computing them


def distances(x: Tensor, weights: Tensor, metric: str = "euclidean") -> Tensor:
    """From (..., rows, features) to (..., units, features), in float64. NaN cells are left out.

    A row with nothing to measure, all NaN or under the cosine all zero, is NaN from every unit.
    """
    x, weights, seen = x.double(), weights.double(), ~x.isnan()
    if metric == "euclidean":  # the expansion below cancels least about the units' own centre
        centre = weights.detach().mean(-2, keepdim=True)
        x, weights = x - centre, weights - centre
    x = x.where(seen, 0)
    xx, ww = x.square().sum(-1, keepdim=True), seen.double() @ weights.square().mT
    if metric == "euclidean":
        return (xx + ww - 2 * x @ weights.mT).clamp(min=1e-200).sqrt().where(seen.any(-1, keepdim=True), torch.nan)
    return (1 - x @ weights.mT * (xx * ww).clamp(min=1e-200).rsqrt()).clamp(min=0).where(xx > 0, torch.nan)


def brute_force(x: Tensor, weights: Tensor, metric: str, k: int) -> tuple[Tensor, Tensor]:
    """The `k` nearest units, or -1, and the distance to the first. For a few rows it is the fastest way."""
    values, nearest = distances(x, weights, metric).topk(k, largest=False)
    return nearest.masked_fill(values.isnan(), -1), values[..., 0]


def paired_distances(x: Tensor, y: Tensor, metric: str = "euclidean") -> Tensor:
    """From each row of `x` to the same row of `y`, over the cells that `x` has."""
    seen = x == x
    x, y = x.where(seen, 0), y.where(seen, 0)
    if metric == "cosine":
        return (_directions(x) - _directions(y)).square().sum(-1).nan_to_num(2) / 2
    return torch.linalg.vector_norm(x - y, dim=-1)


def lift(x: Tensor, centre: Tensor, gaps: bool) -> Tensor:
    """[x - centre, 1], or with gaps [x - centre, whether each cell is there] and zeros in the gaps.

    One product with such rows gives their distances to all units, and one sum gives a unit's total and its count.
    """
    n_features = x.shape[-1]
    rows = x.new_empty(*np.broadcast_shapes(x.shape, centre.shape)[:-1], n_features + (n_features if gaps else 1))
    torch.sub(x, centre, out=rows[..., :n_features])
    rows[..., n_features:] = x == x if gaps else 1
    return rows.nan_to_num_(0) if gaps else rows


class Search:
    """Finds the nearest units of one map or, with weights of (maps, units, features), of each map.

    Scores 2 x.w - w.w come from one product, as (units, rows). torch's `amax` is ten times faster than its
    `argmax`, so the units stand in groups: the maximum of each group tells which to look into. A row whose best
    scores are closer together than their rounding is measured again in float64, so the winners are exact.
    """

    def __init__(self, weights: Tensor, metric: str = "euclidean", gaps: bool = False, shared: bool = True) -> None:
        """`shared` says that all maps get the same rows, (rows, features), and not each its own."""
        self.single = weights.ndim == 2
        self.weights, self.metric, self.gaps = weights[None] if self.single else weights, metric, gaps
        units = _directions(self.weights).nan_to_num(0) if metric == "cosine" else self.weights
        self.centre = units.mean((0, 1)) if shared else units.mean(1, keepdim=True)
        units = units - self.centre
        squares = units.square() if gaps else units.square().sum(-1, keepdim=True)
        n_units, n_features = units.shape[1:]
        self.group_size = min(
            range(math.isqrt(n_units // 4) + 1, math.isqrt(n_units // 2) + 3), key=lambda m: -n_units % m
        )
        self.units = pad(torch.cat([2 * units, -squares], dim=-1), (0, 0, 0, -n_units % self.group_size))
        self.units[:, n_units:, n_features:] = torch.finfo(units.dtype).min / (2 * n_features)  # the padding never wins
        self.rounding = torch.finfo(units.dtype).eps * (2 + n_features**0.5 / 2)

    def __call__(self, x: Tensor, k: int = 1) -> Tensor:
        """The `k` nearest units of each row, as ([maps,] rows, k). A row with nothing to measure gets -1."""
        units, _ = self.find(x, self.lift(x), k)
        return units[0] if self.single else units

    def lift(self, x: Tensor) -> Tensor:
        return lift(_directions(x) if self.metric == "cosine" else x, self.centre, self.gaps)

    @torch.no_grad()
    def find(self, x: Tensor, rows: Tensor, k: int = 1, exact: bool = True) -> tuple[Tensor, Tensor]:
        """The units, (maps, rows, k), and the rough distance to the first.

        Unless `exact`, near ties are left to rounding where that is far below the typical distance.
        """
        squares = torch.linalg.vector_norm(rows[..., : x.shape[-1]], dim=-1).square()
        units, best, unsure = self._in_lanes(rows, squares, k)
        found = (squares - best).clamp_(min=0).sqrt_()
        if not exact:
            unsure &= self.rounding * squares > 1e-3 * found.nanmean(1, keepdim=True).square()
        if self.metric == "cosine":
            found = found.square_() / 2
            # With gaps, a cosine is no longer a distance between fixed unit vectors.
            unsure |= (rows[..., x.shape[-1] :].amin(-1) == 0) | found.isnan()
        elif self.gaps:
            unsure |= rows[..., x.shape[-1] :].amax(-1) == 0
        if most := int(unsure.sum(1).max()):
            self._settle(x, unsure.byte().topk(most, sorted=False).indices, units, found)
        return units, found

    def _in_lanes(self, rows: Tensor, squares: Tensor, k: int) -> list[Tensor]:
        """Each thread takes its rows as if they were another map's: scores from another core are slow to read."""
        n_rows, lanes = rows.shape[-2], torch.get_num_threads()
        if not (rows.is_cpu and len(self.units) == 1 and rows.shape[-1] <= NARROW and n_rows >= 256 * lanes):
            return self._in_pieces(rows, squares, k)
        if spare := -n_rows % lanes:
            rows, squares = pad(rows, (0, 0, 0, spare)), pad(squares, (0, spare))
        found = self._in_pieces(rows.reshape(lanes, -1, rows.shape[-1]), squares.reshape(lanes, -1), k)
        return [part.flatten(0, 1)[None, :n_rows] for part in found]

    def _in_pieces(self, rows: Tensor, squares: Tensor, k: int) -> list[Tensor]:
        n_scores = self.units.shape[1] * max(len(self.units), rows.shape[:-2].numel())
        budget = CPU_SCORES * min(torch.get_num_threads(), 4) if rows.is_cpu else 4 * block_values(rows.device)
        size = (budget // n_scores // 32 | 1) * 32  # a power of 2 is slow
        room = rows.new_empty(n_scores * min(size, rows.shape[-2]))  # one for all pieces, or the heap fragments
        pieces = zip(rows.split(size, dim=-2), squares.split(size, dim=-1), strict=True)
        parts = zip(*(self.compare(*piece, k, room) for piece in pieces), strict=True)
        return [torch.cat(part, dim=1) for part in parts]

    def compare(self, rows: Tensor, squares: Tensor, k: int, room: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The best units by their scores, the first score, and whether rounding may have changed the order."""
        n_maps = max(len(self.units), rows.shape[:-2].numel())
        if rows.ndim == 2 and rows.shape[1] > NARROW:
            scores = product(self.units.flatten(0, 1), rows)
        else:
            shape = n_maps, self.units.shape[1], rows.shape[-2]
            scores = room[: math.prod(shape)].view(shape)
            torch.bmm(self.units.expand(n_maps, -1, -1), rows.expand(n_maps, -1, -1).mT, out=scores)
        scores = scores.view(n_maps, self.units.shape[1] // self.group_size, self.group_size, rows.shape[-2])
        units: list[Tensor] = []
        for _ in range(k):
            if units:
                scores.flatten(1, 2).scatter_(1, units[-1][:, None], -torch.inf)
            maxima = scores.amax(2)
            top = maxima.amax(1, keepdim=True)
            enough = top.add(top - 2 * squares[..., None, :], alpha=self.rounding)
            group, n_groups = _first_above(maxima, enough)
            members = scores.gather(1, group[:, None, None].expand(-1, 1, self.group_size, -1))[:, 0]
            member, n_members = _first_above(members, enough)
            if not units:
                best, unsure = top[:, 0], n_groups * n_members != 1
            else:
                unsure |= n_groups * n_members != 1
            # A row of NaN reaches no bar, and must not point into the padding.
            units.append(member.add_(group, alpha=self.group_size).clamp_(max=self.weights.shape[1] - 1))
        return torch.stack(units, dim=-1), best, unsure

    def _settle(self, x: Tensor, chosen: Tensor, units: Tensor, found: Tensor) -> None:
        maps = torch.arange(len(chosen), device=x.device)[:, None]
        x = x[chosen] if x.ndim == 2 else x[maps, chosen]
        if x.dtype != torch.float64:
            units[maps, chosen], exact = self._in_float64.find(
                x.double(), self._in_float64.lift(x.double()), units.shape[-1], exact=False
            )
            found[maps, chosen] = exact.to(found)
            return
        size = max(block_values(x.device) // self.weights[..., 0].numel(), 16)
        for part, rows in zip(chosen.split(size, dim=1), x.split(size, dim=1), strict=True):
            units[maps, part], found[maps, part] = brute_force(rows, self.weights, self.metric, units.shape[-1])

    @cached_property
    def _in_float64(self) -> "Search":
        return Search(self.weights.double(), self.metric, self.gaps)


@torch.no_grad()
def best_units(x: Tensor, weights: Tensor, metric: str = "euclidean") -> Tensor:
    """The nearest of ([maps,] units, features) to each of ([maps,] rows, features), which have no gaps.

    >>> best_units(torch.tensor([[0.9], [0.2]]), torch.tensor([[0.0], [1.0]]))
    tensor([1, 0])
    """
    return Search(weights, metric, shared=x.ndim == 2)(x)[..., 0]


def _first_above(scores: Tensor, bar: Tensor) -> tuple[Tensor, Tensor]:
    """Along the second dimension: the first place that reaches the bar, and how many do. It overwrites `scores`."""
    above, last = scores.ge_(bar), scores.shape[1] - 1
    n_above = above.sum(1)
    countdown = torch.arange(last, -1, -1, dtype=scores.dtype, device=scores.device)
    return (last - above.mul_(countdown[:, None]).amax(1)).long(), n_above


def _directions(x: Tensor) -> Tensor:
    return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True)
