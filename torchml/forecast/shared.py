"""One linear model and a few recurrent maps of local linear models, which all series share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from torchml.data import Data
from torchml.forecast.history import TINY, History, nested, shortest
from torchml.forecast.smoothing import Smoothed
from torchml.learned import Learned, frozen
from torchml.som.recurrent import leaky_average
from torchml.som.som import SOM

FEWEST_LAGS, MOST_LAGS = 16, 400
LONGEST_LEAD = 56  # a window covers twice the horizon, and the models see the smoothed forecast, up to this far
SHORTEST_SHAPE = 4  # steps
FEWEST_MEASURED = 72  # steps over which a series' scale and roughness are taken
SPREAD_SHARE = 0.1  # in the scale, for a series that repeats itself exactly
RESOLUTION = 1e-6  # of the level
SMOOTHEST = 1e-3  # of the scale
LARGEST_INPUT = 30.0  # scales
SOFTNESS = 0.2  # a unit that is this much further than the winner has 1/e of its weight
MAP_ROWS = 3000  # enough to place a few dozen units
FINAL_RADIUS = 0.2  # narrow: the units should cover the windows, and order matters little
OVERSHOOT = 1.3  # of a step of the robust regression, whose curvature is an upper bound


class Description(NamedTuple):
    """A history without its level and scale, so that it can be compared with any other series'."""

    inputs: Tensor  # (rows, inputs), for the linear models
    view: Tensor  # (rows, features), for the maps


class Lessons(NamedTuple):
    """What the models should have added to the smoothed forecasts, in scales."""

    inputs: Tensor
    targets: Tensor  # (rows, horizon)
    weights: Tensor  # (rows, horizon), 0 where the truth is not known
    tolerances: Tensor  # (rows, 1): errors below this count as squares, and larger ones by their size

    def of(self, rows: Tensor) -> "Lessons":
        return Lessons(*(each[rows] for each in self))


def default_window(periods: Sequence[float], horizon: int) -> int:
    """Three short cycles, or a long and a short one, in whole cycles."""
    cycle = max(shortest(periods), SHORTEST_SHAPE)
    steps = max(3 * cycle, max(nested(periods), default=0) + cycle, 2 * min(horizon, LONGEST_LEAD), FEWEST_LAGS)
    return min(cycle * min(math.ceil(steps / cycle), max(MOST_LAGS // cycle, 1)), MOST_LAGS)


def steps_measured(periods: Sequence[float]) -> int:
    return max(FEWEST_MEASURED, 3 * shortest(periods), max(nested(periods), default=0) + shortest(periods))


def scale_of(history: History, periods: Sequence[float]) -> Tensor:
    """(rows, 1): about the error of the seasonal naive forecast. It is the unit of all that series share."""
    period = shortest(periods)
    recent = history.last(steps_measured(periods))
    level = recent.last(period).mean()
    changes = recent.differences(period)
    change = torch.where(changes.lengths > 0, changes.size(), recent.differences(1).size())
    return change + SPREAD_SHARE * recent.minus(level).size() + RESOLUTION * level.abs() + TINY


class Shared(Learned):
    """The correction to the smoothed forecast, in scales: x B + mean over the maps of sum_i g_i(m) x B_i.

    x is the latest window beside the smoothed forecast. m is how rough the series is at each lag, beside the leaky
    average of its cycles, so a unit gathers the series, hours and seasons that one linear model suits.
    """

    def __init__(self, periods: Sequence[float], window: int, sizes: Sequence[int], leak: float, blend: bool) -> None:
        super().__init__()
        self.periods, self.window, self.sizes, self.leak, self.blend = periods, window, list(sizes), leak, blend
        self.weights = frozen()  # (inputs, horizon)
        self.prototypes = frozen()  # (units of all maps, features)
        self.coefficients = frozen()  # (units of all maps, inputs, horizon)

    def forward(self, description: Description, maps: bool = True) -> Tensor:
        inputs, view = (each.to(self.weights.dtype) for each in description)
        correction = inputs @ self.weights
        if not (maps and self.sizes):
            return correction
        gates = torch.cat([self._gate(each) for each in self._distances(view)], 1) / len(self.sizes)
        answers = torch.einsum("ni,uih->nuh", inputs, self.coefficients)
        return correction + (gates[..., None] * answers).sum(1)

    def describe(self, history: History, smoothed: Smoothed, scale: Tensor) -> Description:
        period = shortest(self.periods)
        level = history.last(period).mean()
        window = (_repeated_back(history.last(self.window), period) - level) / scale
        lead = (smoothed.damped[:, :LONGEST_LEAD] - level) / scale
        disagreement = (smoothed.theta - smoothed.damped).mean(1, keepdim=True) / scale
        inputs = torch.cat([window, lead, disagreement], 1).clamp(-LARGEST_INPUT, LARGEST_INPUT)

        cycle = min(max(period, SHORTEST_SHAPE), self.window)
        cycles = window[:, self.window % cycle :].unflatten(1, (-1, cycle))
        usual = leaky_average(cycles, self.leak)[:, -1]
        shape = normalize(usual - usual.mean(1, keepdim=True), dim=1, eps=SMOOTHEST)
        view = torch.cat([self._roughness(history, level, scale), shape], 1)
        return Description(pad(inputs, (0, 1), value=1), view)

    def place(self, view: Tensor, data: Data) -> None:
        """A batch recurrent SOM is a SOM of the leaky averages. `data` gives the seed."""
        sample = Data.of(view).seeded(data.seed).sample(MAP_ROWS)
        maps = [SOM(lattice(size), init="sample", final_radius=FINAL_RADIUS, seed=size) for size in self.sizes]
        self.keep(prototypes=torch.cat([view[:0], *(som.fit_to(sample).weights for som in maps)]))

    def solve(self, lessons: Lessons, view: Tensor, penalty: float, linear: bool) -> None:
        """Fit the linear model, then each unit's model on what that leaves of the rows that the unit wins."""
        weights = robust_ridge(lessons, penalty, n_steps=6)
        weights = weights if linear else torch.zeros_like(weights)
        residuals = lessons._replace(targets=lessons.targets - lessons.inputs @ weights)
        coefficients = []
        for distances in self._distances(view.to(self.prototypes.dtype)) if self.sizes else []:
            winners, order = distances.argmin(1).sort(stable=True)
            edges = torch.searchsorted(winners, torch.arange(1, distances.shape[1], device=winners.device))
            for rows in order.tensor_split(edges.tolist()):
                coefficients.append(robust_ridge(residuals.of(rows), penalty, n_steps=3)[None])
        self.keep(weights=weights, coefficients=torch.cat([weights[None][:0], *coefficients]))

    def _roughness(self, history: History, level: Tensor, scale: Tensor) -> Tensor:
        recent = history.last(steps_measured(self.periods))
        period = shortest(self.periods)
        changes = recent.differences(period)
        sizes = [recent.minus(level), changes.minus(changes.mean()), changes.differences(1)]
        sizes += [recent.differences(lag) for lag in sorted({1, *nested(self.periods)})]
        logarithms = (torch.cat([each.size() for each in sizes], 1) / scale + SMOOTHEST).log()
        return logarithms - logarithms.mean(1, keepdim=True)

    def _distances(self, view: Tensor) -> tuple[Tensor, ...]:
        """Squared, to the units of each map."""
        lengths = view.square().sum(1, keepdim=True) + self.prototypes.square().sum(1)
        return (lengths - 2 * view @ self.prototypes.T).clamp(min=0).split(self.sizes, 1)

    def _gate(self, distances: Tensor) -> Tensor:
        nearest = distances.amin(1, keepdim=True)
        softness = SOFTNESS * nearest + 1e-4 if self.blend else 1e-9
        return ((nearest - distances) / softness).clamp(min=-30).softmax(1)  # no slow denormal numbers


def robust_ridge(lessons: Lessons, penalty: float, n_steps: int) -> Tensor:
    """B that about minimises sum w rho(y - x B) + penalty |B|^2 / 2, where rho'(e) = e / (|e| + tolerance).

    Each step of the horizon has its own weights, so the gradient is exact for each, and one curvature serves all.
    """
    x, targets, weights, tolerances = lessons
    solution, errors = x.new_zeros(x.shape[1], targets.shape[1]), targets
    for step in range(n_steps):
        pulls = weights / (errors.abs() + tolerances)
        if 2 * step < n_steps:  # later it hardly changes
            typical = pulls.sum(1) / (weights > 0).sum(1).clamp(min=1)
            curvature = ((x * ((pulls.amax(1) + typical) / 2)[:, None]).T @ x).double()
            curvature.diagonal().mul_(1 + 1e-5).add_(penalty)  # above the rounding of float32 sums
            factor = torch.linalg.cholesky_ex(curvature).L
        gradient = x.T @ (pulls * errors) - penalty * solution
        solution = solution + OVERSHOOT * torch.cholesky_solve(gradient.double(), factor).to(x.dtype)
        errors = targets - x @ solution
    return solution


def lattice(units: int) -> tuple[int, int]:
    """The squarest shape with this many units."""
    height = max(side for side in range(1, math.isqrt(units) + 1) if units % side == 0)
    return height, units // height


def _repeated_back(window: History, period: int) -> Tensor:
    """Before a short series begins, its first cycle repeats."""
    n_steps = window.values.shape[1]
    steps = torch.arange(n_steps, device=window.values.device)
    first = n_steps - window.lengths
    places = torch.where(steps < first, first + (steps - first) % period, steps)
    return window.values.gather(1, places.clamp(max=n_steps - 1))
