"""The global model: for each series, a mean of autoregressions that differ in lags and differencing."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.forecast.windows import Windows, choose_shares, ridge

PENALTIES = (1e-4, 0.1, 1, 4, 16, 64, 256)  # in rows of data
MOST_ROWS, MOST_LAGS, AVERAGED = 8000, 400, 10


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
    fits = [_fit_one(windows, series[:, None], periods, reach) for series in windows.values.T.contiguous()]
    span = max(weights.shape[1] for weights in fits) - 1
    weights = torch.stack([pad(fit[:, :-1], (0, 0, 0, span + 1 - fit.shape[1])) for fit in fits], 1)
    return Autoregression(weights.flip(2), torch.stack([fit[:, -1] for fit in fits], 2))


def _fit_one(windows: Windows, series: Tensor, periods: Sequence[int], reach: int) -> Tensor:
    """(folds, lags and then the bias, reach)."""
    truth = windows.future(windows.held_out, reach, series)[..., 0]
    differences = [(), (1,), *([(periods[-1],), (1, periods[-1])] if periods else [])]
    trials = []
    # Largest first, so that each trial fits in the memory that the last one freed.
    for lags, gaps in product(sorted(dict.fromkeys(_lag_sets(periods, reach)), key=len, reverse=True), differences):
        if max(lags, default=-1) + sum(gaps) < windows.longest and len(lags) <= MOST_LAGS:
            trials.append(_Trial(windows, series, gaps, lags, truth))
    errors = torch.stack([trial.errors.flatten() for trial in trials])
    # Half goes to all by their own error: on a short series, the best few are the best by luck.
    merit = (-((len(truth) / reach**0.5) ** 0.5) * (errors.square().sum(1) + 1e-300).log()).softmax(0)
    merit *= merit > 0.05 * merit.max()
    shares = choose_shares(errors, AVERAGED) + merit / merit.sum()
    chosen = [(share / 2, trial) for share, trial in zip(shares, trials, strict=True) if share]
    span = max(trial.span for _, trial in chosen)
    return torch.stack([share * trial.on_levels(span) for share, trial in chosen]).sum(0)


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
    """A ridge regression of the differenced series on its `lags`, at the best penalty."""

    def __init__(
        self, windows: Windows, series: Tensor, gaps: tuple[int, ...], lags: tuple[int, ...], truth: Tensor
    ) -> None:
        reach = truth.shape[1]
        self.lags = torch.tensor(lags, dtype=torch.long, device=windows.device)
        self.span = max(max(lags, default=-1) + sum(gaps) + 1, 1)
        self.taps = series.new_ones(1)  # the differencing filter, w(t) = sum_k taps[k] x(t - k)
        changes = series
        for gap in gaps:
            self.taps = pad(self.taps, (0, gap)) - pad(self.taps, (gap, 0))
            changes = changes - changes.roll(gap, 0)
        steps = torch.arange(reach, device=windows.device)
        within = pad(self.taps, (0, reach))[(steps - steps[:, None]).abs()].triu()
        self.integrate = torch.linalg.solve_triangular(within, torch.eye(reach).to(within), upper=True)

        def inputs(origins: Tensor) -> Tensor:
            return pad(windows.past(origins, self.lags, changes)[..., 0], (0, 1), value=1)

        rows = windows.rows(self.span, reach, MOST_ROWS)
        targets = windows.future(rows.origins, reach, changes)[None, ..., 0]
        penalties = series.new_tensor(PENALTIES)[:, None].repeat(1, len(lags) + 1)
        penalties *= targets.var(correction=0) + 1e-20
        penalties[:, -1] = 1e-9 if len(gaps) < 2 else 1e20  # twice summed, a drift would be a parabola
        solutions = ridge(inputs(rows.origins), targets, rows.weights, rows.counts, penalties)

        x, y = inputs(windows.held_out), windows.future(windows.held_out, reach, changes)[..., 0]
        misses = [y[fold] - x[fold] @ solution for fold, solution in zip(windows.folds, solutions, strict=False)]
        errors = torch.cat(misses, 1) @ self.integrate * windows.known[:, :reach]
        best = errors.square().sum((1, 2)).argmin()
        self.errors, self.solution = errors[best].clone(), solutions[:, best].clone()

    def on_levels(self, span: int) -> Tensor:
        """The same forecast as weights on the undifferenced lags 0 to `span` - 1, and a bias."""
        folds, _, reach = self.solution.shape
        weights = self.solution.new_zeros(folds, span + 1, reach)
        weights[:, -1] = self.solution[:, -1]
        for (gap,) in self.taps.nonzero().tolist():
            weights[:, self.lags + gap] += self.taps[gap] * self.solution[:, :-1]
            steps = torch.arange(min(gap, reach), device=weights.device)  # that reach back into the known past
            weights[:, gap - 1 - steps, steps] -= self.taps[gap]
        return weights @ self.integrate
