"""A series as pairs of past and future, and the folds that validate in time order."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data

CUTS = (0.55, 0.7, 0.85)  # each fold trains on this share of the series, and is tested up to the next cut
FEWEST_HELD_OUT, MOST_HELD_OUT, HELD_OUT_VALUES = 200, 6000, 400_000
FEWEST_TO_TRAIN = 10  # steps
WORST_ERROR = 1e100  # whose square is still finite


def length_needed(horizon: int) -> int:
    """The shortest series that leaves something to train on and a whole horizon to test on."""
    return horizon + max(horizon, FEWEST_TO_TRAIN)


class Rows(NamedTuple):
    """Origins to train on, in time order. Fold f may use the first `counts[f]`; the last fold has all."""

    origins: Tensor
    weights: Tensor
    counts: list[int]


class Windows:
    """An origin is the last step that a forecast may see. Sequences count as following one another.

    Args:
        values: (steps, series), scaled.
        data: Gives the sequences' lengths, the steps' weights and the seed.
        horizon: How far ahead the folds are tested.
    """

    def __init__(self, values: Tensor, data: Data, horizon: int) -> None:
        self.values, self.data, self.horizon = values, data, horizon
        self.device = values.device
        lengths = torch.tensor(data.lengths, device=self.device)
        steps = torch.arange(len(values), device=self.device)
        self.left = (lengths.cumsum(0) - 1).repeat_interleave(lengths) - steps
        self.seen = lengths.repeat_interleave(lengths) - self.left
        self.weights = torch.ones_like(values[:, 0]) if data.weights is None else data.weights.to(values)

        observed = steps[self.weights > 0]
        first = max(min(CUTS[0], 1 - (horizon + 2) / len(observed)), 0)
        self.cuts = [int(observed[int(len(observed) * cut)]) for cut in (first, *CUTS[1:])] + [len(values)]
        shortest = min(n for n in data.lengths if 2 * n >= len(values) / len(lengths))  # scraps aside
        self.longest = max(min(3 * self.cuts[0] // 4, shortest // 2), 1)  # past that a model may ask for

        testable = observed[(observed >= self.cuts[0] - 1)]
        testable = testable[(self.seen[testable] >= self.longest) & (self.left[testable] > 0)]
        limit = min(max(HELD_OUT_VALUES // (horizon * values.shape[1]), FEWEST_HELD_OUT), MOST_HELD_OUT)
        self.held_out = self.some(testable, limit)
        edges = torch.searchsorted(self.held_out, torch.tensor(self.cuts, device=self.device) - 1).tolist()
        self.folds = [slice(start, stop) for start, stop in pairwise(edges)]
        self.truth = self.future(self.held_out, horizon)
        self.known = self.future_weights(self.held_out, horizon) > 0

    def past(self, origins: Tensor, lags: Tensor, values: Tensor | None = None) -> Tensor:
        """(origins, *lags, series): the values `lags` steps before each origin."""
        values = self.values if values is None else values
        steps = (origins[:, None] - lags.flatten()).clamp_(0, len(values) - 1)
        return values.index_select(0, steps.flatten()).view(len(origins), *lags.shape, values.shape[1])

    def history(self, origins: Tensor, span: int) -> Tensor:
        """(origins, span, series): the steps up to each origin, oldest first."""
        return self.values.unfold(0, span, 1).index_select(0, origins - span + 1).mT

    def future(self, origins: Tensor, reach: int, values: Tensor | None = None) -> Tensor:
        return self.past(origins, -torch.arange(1, reach + 1, device=self.device), values)

    def future_weights(self, origins: Tensor, reach: int) -> Tensor:
        inside = torch.arange(reach, device=self.device) < self.left[origins, None]
        return self.future(origins, reach, self.weights[:, None])[..., 0].where(inside, 0)

    def rows(self, span: int, reach: int, limit: int) -> Rows:
        """At most `limit` origins with `span` steps of past and `reach` of future."""
        usable = (self.seen >= span) & (self.left >= reach) & (self.weights > 0)
        origins = self.some(usable.nonzero()[:, 0], limit)
        total = self.weights.cumsum(0)
        weights = (total[origins + reach] - total[origins]) / reach
        ends = torch.tensor(self.cuts, device=self.device)
        return Rows(origins, weights, torch.searchsorted(origins + reach, ends).tolist())

    def errors(self, forecasts: Tensor) -> Tensor:
        """The misses of (..., held-out origins, reach, series), and 0 where the truth is not known."""
        reach = forecasts.shape[-2]
        misses = (self.truth[:, :reach] - forecasts).nan_to_num(WORST_ERROR).clamp(-WORST_ERROR, WORST_ERROR)
        return misses.where(self.known[:, :reach, None], 0)

    def some(self, origins: Tensor, limit: int) -> Tensor:
        if len(origins) <= limit:
            return origins
        # At random, because an even stride would meet a cycle at the same few phases.
        return origins[torch.randperm(len(origins), generator=self.data.generator(0))[:limit].sort().values]


def ridge(x: Tensor, y: Tensor, weights: Tensor, counts: Sequence[int], penalties: Tensor) -> Tensor:
    """B = (X'WX + diag(penalty))^-1 X'WY on the first `counts[f]` rows, for each fold f and penalty.

    `x` is (..., rows, inputs), `y` is (folds or 1, ..., rows, outputs) and `penalties` is (penalties, ..., inputs).
    The result is (folds, penalties, ..., inputs, outputs). Each fold adds its new rows to the sums of the last.
    """
    weighted = (x * weights[:, None]).mT
    gram, solutions = x.new_zeros(*x.shape[:-2], x.shape[-1], x.shape[-1]), []
    for (start, stop), target in zip(pairwise([0, *counts]), y.expand(len(counts), *y.shape[1:]), strict=True):
        gram += weighted[..., start:stop] @ x[..., start:stop, :]
        systems = gram.expand(len(penalties), *gram.shape).clone()
        rounding = 1e-13 * gram.diagonal(dim1=-2, dim2=-1)
        systems.diagonal(dim1=-2, dim2=-1).add_(penalties + rounding)
        factors = torch.linalg.cholesky_ex(systems).L
        half = torch.linalg.solve_triangular(factors, weighted[..., :stop] @ target[..., :stop, :], upper=False)
        solutions.append(torch.linalg.solve_triangular(factors.mT, half, upper=True))
    return torch.stack(solutions)


def choose_shares(errors: Tensor, rounds: int) -> Tensor:
    """Weights whose mean of `errors` (columns, candidates, errors) is least, for each column (Caruana et al. 2004).

    Each round adds the candidate that helps most, perhaps one that is already in. Equal parts overfit
    the held-out errors far less than free weights do.
    """
    products = errors @ errors.mT
    picks = torch.zeros_like(products[:, 0])
    candidates = torch.arange(errors.shape[1], device=errors.device)
    for _ in range(rounds):
        growth = 2 * (products @ picks[..., None])[..., 0] + products.diagonal(dim1=1, dim2=2)
        picks += (candidates == growth.argmin(1, keepdim=True)).to(picks.dtype)
    return picks / rounds
