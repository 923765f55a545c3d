"""A density for each source that is learned from it.

The surprise is -log p(y) = sum_k c_k F_k(y) + log Z, where the F_k are u = asinh y and a few
log cosh(a (u - b)) / a. So the score is a sum of smooth steps, much as in Pham and Garat (1997), and the far tails are
power laws. The c_k maximise the likelihood, which is concave in them. Refitting them and moving the weights thus
lower one loss, which bounds the sources' mutual information from above, up to a constant.

Both the fit and the passes go through a fine table of y, so a pass costs the same however many F_k there are.
"""

from functools import cache
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchml.data import Data
from torchml.ica.contrasts import log_cosh
from torchml.ica.densities import Density, Point
from torchml.ica.passes import means
from torchml.rows import moved

# The steepness a and the centre b of each step, for sources with E|y| = 1. They are wider where samples are fewer.
MIDDLE = [(1.0, 0.0), (5.0, 0.0), (15.0, 0.0)]
SIDE = [(4.0, 0.3), (4.0, 0.6), (4.0, 0.9), (4.0, 1.2), (4.0, 1.5), (3.0, 1.9), (2.0, 2.4), (1.5, 3.2)]
STEPS = MIDDLE + SIDE + [(steepness, -centre) for steepness, centre in SIDE]
RIDGE_ROWS = 0.1  # the penalty on each c_k^2 / 2, in rows: few rows give a smooth density
LEAST_RIDGE = 3e-6  # keeps the density of a source with few distinct values smooth

FIRST_NEWTON_STEPS = 8
NEWTON_STEPS = 2  # for each refit
LENGTHS = (1.0, 0.5, 0.15, 0.03, 0.003, 0.0)  # of a Newton step, of which each source takes its best
LOWEST_LOG_SHARE = -100.0  # below it come denormal numbers, which are slow

CELLS = 1024  # of the table, which is even in y / (|y| + KNEE) and so reaches to infinity
KNEE = 4.0
HALF = CELLS / 2 - 1e-3  # so that the largest y still falls inside the outermost cell


class Basis(NamedTuple):
    """Each F_k and its first two derivatives, along a new last dimension."""

    values: Tensor
    scores: Tensor
    slopes: Tensor

    @classmethod
    def at(cls, y: Tensor) -> "Basis":
        steepness, centres = y.new_tensor(STEPS).T
        y = y[..., None]
        u = y.asinh()
        du = (1 + y.square()).rsqrt()
        inner = steepness * (u - centres)
        values = torch.cat([u, log_cosh(inner) / steepness], dim=-1)
        first = torch.cat([torch.ones_like(u), inner.tanh()], dim=-1)  # with respect to u
        second = torch.cat([torch.zeros_like(u), steepness * (1 - inner.tanh().square())], dim=-1)
        return cls(values, first * du, (second - first * y * du) * du.square())


class Table(NamedTuple):
    """The basis at the centre of each cell."""

    centres: Tensor
    log_widths: Tensor
    values: Tensor
    scores: Tensor
    slopes: Tensor
    products: Tensor  # F F^T, flattened

    def log_masses(self, coefficients: Tensor) -> Tensor:
        """The logarithm of the mass in each cell, before the division by Z."""
        masses = self.log_widths - coefficients @ self.values.T
        return masses.maximum(masses.amax(-1, keepdim=True) + LOWEST_LOG_SHARE)

    def log_z(self, coefficients: Tensor) -> Tensor:
        return self.log_masses(coefficients).logsumexp(-1)


class LearnedDensity(Density):
    """The parameters are each source's coefficients c_k.

    They take up any change of a source's scale, so the gradient's diagonal is given as zero.
    """

    def __init__(self, parameters: Tensor) -> None:
        super().__init__(parameters)
        table = _table(parameters.device)
        self.log_z = table.log_z(parameters)[:, None]
        # Within a cell the score is its tangent at the centre, and the surprise is that line's integral.
        scores = parameters @ table.scores.T
        slopes = parameters @ table.slopes.T
        intercepts = scores - slopes * table.centres
        levels = self.log_z + parameters @ table.values.T - table.centres * (intercepts + scores) / 2
        self.pieces = torch.stack([levels, intercepts, slopes])

    def surprise(self, y: Tensor) -> Tensor:
        return self._weigh(Basis.at(y).values) + self.log_z

    def score(self, y: Tensor) -> Tensor:
        return self._weigh(Basis.at(y).scores)

    def slope(self, y: Tensor) -> Tensor:
        return self._weigh(Basis.at(y).slopes)

    def _weigh(self, functions: Tensor) -> Tensor:
        return (functions * self.parameters[:, None]).sum(-1)

    def measure(self, weights: Tensor, white: Data) -> Point:
        point, _ = self._measure(weights, white, with_curvature=False)
        return point

    def _measure(self, weights: Tensor, white: Data, with_curvature: bool) -> tuple[Point, list[Tensor]]:
        pieces = self.pieces.to(white.dtype)

        def sums(y: Tensor, z: Tensor) -> list[Tensor]:
            cells = _cells(y)
            level, intercept, slope = (piece.gather(1, cells) for piece in pieces)
            curvature = [slope @ y.square().T] if with_curvature else []
            score = torch.addcmul(intercept, slope, y, out=slope)
            surprise = level.addcmul_(intercept.add_(score), y, value=0.5)
            return [score @ z, surprise.sum(1), *curvature]

        score_z, surprise, *curvature = means(white, weights, sums)
        return Point(weights, (score_z @ weights.T).fill_diagonal_(1), surprise), curvature

    @classmethod
    def fit(cls, weights: Tensor, white: Data) -> tuple[Self, Point, Tensor]:
        (magnitudes,) = means(white, weights, lambda y, _: [y.abs_().sum(1)])
        start = weights.new_zeros(len(weights), 1 + len(STEPS))
        start[:, 1] = 4  # the first step alone is then a bell of about the right width
        return cls._improve(start, weights / magnitudes[:, None], white, FIRST_NEWTON_STEPS)

    def refit(self, here: Point, white: Data) -> tuple[Self, Point, Tensor]:
        return self._improve(self.parameters, here.weights, white, NEWTON_STEPS)

    @classmethod
    def _improve(cls, coefficients: Tensor, weights: Tensor, white: Data, n_steps: int) -> tuple[Self, Point, Tensor]:
        table = _table(white.device)
        (shares,) = means(white, weights, lambda y, _: [_histograms(y)])
        ridge = max(RIDGE_ROWS / len(white), LEAST_RIDGE)
        for _ in range(n_steps):
            coefficients = _newton_step(coefficients, shares @ table.values, table, ridge)
        density = cls(coefficients)
        here, (curvature,) = density._measure(weights, white, with_curvature=True)
        return density, here, curvature


def _newton_step(coefficients: Tensor, observed: Tensor, table: Table, ridge: float) -> Tensor:
    """Toward the minimum of c . E[F] + log Z + ridge |c|^2 / 2, where the density's means of F are the `observed`."""
    n_sources, size = coefficients.shape
    shares = table.log_masses(coefficients).softmax(1)
    expected = shares @ table.values
    hessian = (shares @ table.products).view(-1, size, size) - expected[:, :, None] * expected[:, None]
    hessian.diagonal(dim1=1, dim2=2).add_(ridge)
    step = torch.linalg.solve_ex(hessian, observed - expected + ridge * coefficients).result
    trials = torch.stack([coefficients - length * step for length in LENGTHS])
    losses = (trials * (observed + ridge * trials / 2)).sum(-1) + table.log_z(trials)
    return trials[losses.argmin(0), torch.arange(n_sources, device=trials.device)]


@cache
def _table_on_cpu() -> Table:
    squashed = (torch.arange(CELLS, dtype=torch.float64) + 0.5 - CELLS / 2) / HALF
    centres = KNEE * squashed / (1 - squashed.abs())
    widths = (centres.abs() + KNEE).square() / (KNEE * HALF)
    basis = Basis.at(centres)
    return Table(centres, widths.log(), *basis, (basis.values[:, :, None] * basis.values[:, None]).flatten(1))


def _table(device: torch.device) -> Table:
    return Table(*(moved(each, device) for each in _table_on_cpu()))


def _cells(y: Tensor) -> Tensor:
    spread = y.abs().add_(KNEE)
    return torch.addcdiv(y.new_full((), CELLS / 2), y, spread, value=HALF, out=spread).long()


def _histograms(y: Tensor) -> Tensor:
    """How many of each signal's samples lie in each cell. Whole numbers add up alike in any order."""
    cells = _cells(y)
    return cells.new_zeros(len(y), CELLS).scatter_add_(1, cells, cells.new_ones(()).expand_as(cells))
