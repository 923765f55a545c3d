"""The global model: for each series, a mean of autoregressions that differ in lags and differencing."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.forecast.dedicated.windows import Windows, choose_shares, ridge

PENALTIES = (1e-4, 0.1, 1, 4, 16, 64, 256)  # in rows of data
MOST_ROWS, MOST_LAGS, AVERAGED = 8000, 400, 10
LEAST_MERIT = 0.05  # of the best trial's
FREE, FORBIDDEN = 1e-9, 1e20  # penalties of the bias


class Autoregression(NamedTuple):
    """Each fold's linear forecast of each series from its own past, with the oldest step first."""

    weights: Tensor  # (folds, series, span, reach)
    bias: Tensor  # (folds, reach, series)

    @property
    def span(self) -> int:
        return self.weights.shape[2]

    def __call__(self, history: Tensor, fold: int) -> Tensor:
        return linear_forecast(history, self.weights[fold], self.bias[fold])


def linear_forecast(history: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return torch.einsum("...td,dth->...hd", history[..., -weights.shape[1] :, :], weights) + bias


def fit_autoregression(windows: Windows, periods: Sequence[int], reach: int) -> Autoregression:
    """Choose and fit by held-out error. Differences deal with trends, and lags near periods with cycles."""
    differences = [(), (1,), *([(periods[-1],), (1, periods[-1])] if periods else [])]
    # Largest first, so that each trial fits in the memory that the last one freed.
    lag_sets = sorted(dict.fromkeys(_lag_sets(periods, reach)), key=len, reverse=True)
    settings = [
        (gaps, lags)
        for lags, gaps in product(lag_sets, differences)
        if max(lags, default=-1) + sum(gaps) < windows.longest and len(lags) <= MOST_LAGS
    ]
    # One table for all: errors that each trial kept between its large temporaries would fragment the heap.
    errors = windows.values.new_empty(windows.values.shape[1], len(settings), len(windows.held_out) * reach)
    trials = [_Trial(windows, gaps, lags, reach, errors[:, number]) for number, (gaps, lags) in enumerate(settings)]
    # Half goes to all by their own error: on a short series, the best few are the best by luck.
    evidence = (len(windows.held_out) / reach**0.5) ** 0.5
    merit = (-evidence * (torch.linalg.vector_norm(errors, dim=2).square() + 1e-300).log()).softmax(1)
    merit = merit.where(merit > LEAST_MERIT * merit.amax(1, keepdim=True), 0)
    shares = (choose_shares(errors, AVERAGED) + merit / merit.sum(1, keepdim=True)) / 2

    chosen = shares.any(0).nonzero()[:, 0].tolist()
    span = max(trials[number].span for number in chosen)
    terms = [shares[:, number, None, None] * trials[number].on_levels(span) for number in chosen]
    weights = torch.stack(terms).sum(0)  # (folds, series, lags and then the bias, reach)
    return Autoregression(weights[:, :, :-1].flip(2), weights[:, :, -1].mT)


def _lag_sets(periods: Sequence[int], reach: int) -> Iterator[tuple[int, ...]]:
    for recent in (0, 1, 2, 4, 8, 16, 32, 64, 128):
        yield tuple(range(recent))
    for used in range(1, len(periods) + 1):
        for recent, cycles in ((1, 1), (2, 2), (4, 3), (8, 2), (16, 1), (16, 3), (32, 2)):
            if recent <= periods[used - 1]:
                # Whole cycles ago: the steps that are to be forecast, and those that led up to them.
                ago = [period * cycle for period in periods[:used] for cycle in range(1, cycles + 1)]
                around = (range(max(lag - reach - recent // 4, 0), lag + recent) for lag in ago)
                yield tuple(sorted(set(range(recent)).union(*around)))


class _Trial:
    """For each series, a ridge regression of its differences at `gaps` on their `lags`, at the best penalty.

    It writes its held-out errors into `out`.
    """

    def __init__(self, windows: Windows, gaps: tuple[int, ...], lags: tuple[int, ...], reach: int, out: Tensor) -> None:
        self.lags = torch.tensor(lags, dtype=torch.long, device=windows.device)
        self.span = max(max(lags, default=-1) + sum(gaps) + 1, 1)
        self.taps = torch.ones(1, dtype=torch.float64)  # the differencing filter, w(t) = sum_k taps[k] x(t - k)
        changes = windows.values
        for gap in gaps:
            self.taps = pad(self.taps, (0, gap)) - pad(self.taps, (gap, 0))
            changes = changes - changes.roll(gap, 0)
        steps = torch.arange(reach)
        within = pad(self.taps, (0, reach))[(steps - steps[:, None]).abs()].triu()
        self.integrate = torch.linalg.solve_triangular(within, torch.eye(reach).to(within), upper=True).to(changes)

        def inputs(origins: Tensor) -> Tensor:
            return pad(windows.past(origins, self.lags, changes).movedim(2, 0), (0, 1), value=1)

        def targets(origins: Tensor) -> Tensor:
            return windows.future(origins, reach, changes).movedim(2, 0)

        rows = windows.rows(self.span, reach, MOST_ROWS)
        y = targets(rows.origins)
        variances = y.var((1, 2), correction=0) + 1e-20
        penalties = (y.new_tensor(PENALTIES)[:, None] * variances)[..., None].repeat(1, 1, len(lags) + 1)
        penalties[..., -1] = FREE if len(gaps) < 2 else FORBIDDEN  # twice summed, a drift would be a parabola
        solutions = ridge(inputs(rows.origins), y[None], rows.weights, rows.counts, penalties)

        x, y = inputs(windows.held_out), targets(windows.held_out)

        def errors(solution: Tensor) -> Tensor:
            """Of (folds, series, inputs, reach). All the penalties' at once would be large temporaries."""
            misses = [y[:, fold] - x[:, fold] @ each for fold, each in zip(windows.folds, solution, strict=False)]
            return (torch.cat(misses, 1) @ self.integrate).where(windows.known[:, :reach], 0).flatten(1)

        best = torch.stack([torch.linalg.vector_norm(errors(each), dim=1) for each in solutions.unbind(1)]).argmin(0)
        self.solution = solutions[:, best, torch.arange(len(best), device=best.device)]
        out.copy_(errors(self.solution))

    def on_levels(self, span: int) -> Tensor:
        """The same forecast as weights on the undifferenced lags 0 to `span` - 1, and a bias."""
        folds, n_series, _, reach = self.solution.shape
        weights = self.solution.new_zeros(folds, n_series, span + 1, reach)
        weights[:, :, -1] = self.solution[:, :, -1]
        for gap, tap in enumerate(self.taps.tolist()):
            if tap:
                weights[:, :, self.lags + gap] += tap * self.solution[:, :, :-1]
                steps = torch.arange(min(gap, reach), device=weights.device)  # that reach back into the known past
                weights[:, :, gap - 1 - steps, steps] -= tap
        return weights @ self.integrate
