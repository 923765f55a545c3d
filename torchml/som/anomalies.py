"""Rows that lie far from the bulk of the training rows.

The distance to the nearest unit misses odd rows that were trained on, since they drew a unit to themselves. So a row
is compared with local means: those of the nearest 2%, 10% and 50% of the training rows around each unit, which a few
rows cannot move (after Guibas, Merigot and Morozov 2011). Its score is the geometric mean of the three distances.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from torchml import modes
from torchml.som.batch import sum_rows
from torchml.som.distances import as_lengths, as_points, differences, measurable, paired_distances
from torchml.som.sampling import representative_units
from torchml.som.search import Search, best_units

MASSES = (0.02, 0.1, 0.5)  # the smallest finds a row just off its own cluster, and the largest a small group apart
FEWEST_ROWS = 10  # in a local mean
MOST_UNITS = 512  # that stand for a larger map: the smallest mass still has ten
FENCE = 3  # interquartile ranges above the upper quartile: Tukey's "far out"
FINEST = 0.01  # of the spacing of the units: where they sit on the rows, the distance that is left is only rounding
MOST_FLAGGED = 0.05  # of the training rows: more are a cluster of their own
PLAIN_THRESHOLD = 3.0  # typical distances, where the training rows' spread is not known
LOWEST_THRESHOLD = 1.5  # where nearly all rows score alike


class Anomalies(NamedTuple):
    """What `explain_anomaly` says of each row."""

    score: Tensor  # about 1 for an ordinary row, and NaN for one with nothing to measure
    flagged: Tensor  # whether the score is above the threshold
    shares: Tensor  # (rows, features): each column's part in the score; they add up to 1
    expected: Tensor  # (rows, features): the ordinary values that the row was compared with


class Detector:
    """Scores rows by what a map knows: its scaled weights, their shares, and its survey's units and distances."""

    def __init__(self, known: tuple[Tensor, ...], typical_distance: Tensor, metric: str) -> None:
        self.known = [tensor.clone() for tensor in known]
        self.metric = metric
        weights, shares, surveyed_units, surveyed_distances = self.known
        self.tiny = torch.finfo(weights.dtype).tiny
        counted = ~surveyed_distances.isnan()
        if not counted.any():  # the plain distance to a unit that won rows
            self.means = [weights[shares > 0]]
            self.floor = torch.zeros_like(typical_distance)
            self.typical = typical_distance.clamp(min=self.tiny)
            self.threshold = torch.full_like(typical_distance, PLAIN_THRESHOLD)
            return

        smallest_mass = min(FEWEST_ROWS / int(counted.sum()), MASSES[-1])
        with modes.full_precision():
            self.means = _local_means(weights, shares, [max(mass, smallest_mass) for mass in MASSES], metric)
        # So that a row on one of the means does not score 0 whatever the others say.
        self.floor = typical_distance.maximum(FINEST * _spacing(weights, shares, metric))

        # A surveyed row lies at its own distance from its unit, and the unit at a distance from each mean.
        units = surveyed_units[counted, 0]
        apart = [paired_distances(weights, nearest, metric)[units] for nearest in self._nearest_means(weights, False)]
        scores = self._combined([self._added(each, surveyed_distances[counted]) for each in apart])
        lower, median, upper, rare = scores.quantile(scores.new_tensor([0.25, 0.5, 0.75, 1 - MOST_FLAGGED]))
        fence = upper + FENCE * (upper - lower)
        self.typical = median.clamp(min=self.tiny)
        self.threshold = (fence.maximum(rare) / self.typical).clamp(min=LOWEST_THRESHOLD)

    def is_of(self, known: tuple[Tensor, ...]) -> bool:
        return all(_same(old, new) for old, new in zip(self.known, known, strict=True))

    def score(self, x: Tensor, gaps: bool) -> Tensor:
        return self._score(x, self._nearest_means(x, gaps))

    def explain(self, x: Tensor, gaps: bool) -> Tensor:
        """Side by side: the score, each column's share in it, and the expected row."""
        nearest = self._nearest_means(x, gaps)
        squares = torch.stack([differences(x, means, self.metric).double().square() for means in nearest])
        shares = (squares / (squares.sum(-1, keepdim=True) + as_lengths(self.floor, self.metric) ** 2)).sum(0)
        shares = (shares / shares.sum(-1, keepdim=True)).nan_to_num(0)
        return torch.column_stack([self._score(x, nearest), shares.to(x.dtype), torch.stack(nearest).mean(0)])

    def _score(self, x: Tensor, nearest: list[Tensor]) -> Tensor:
        scores = self._combined([paired_distances(x, means, self.metric) for means in nearest]) / self.typical
        return scores.where(measurable(x, self.metric), torch.nan)

    def _nearest_means(self, x: Tensor, gaps: bool) -> list[Tensor]:
        return [means[Search(means, self.metric, gaps)(x)[:, 0]] for means in self.means]

    def _combined(self, distances: list[Tensor]) -> Tensor:
        return self._added(torch.stack(distances), self.floor).log().mean(0).exp()

    def _added(self, a: Tensor, b: Tensor) -> Tensor:
        """The distance after two steps at right angles. A cosine distance is a square already."""
        return a + b if self.metric == "cosine" else torch.hypot(a, b)


def _spacing(weights: Tensor, shares: Tensor, metric: str) -> Tensor:
    """The median distance from a unit that has rows to the next such unit."""
    units = weights[representative_units(shares, MOST_UNITS)]
    next_units = Search(units, metric)(units, min(2, len(units)))[:, -1]
    return paired_distances(units, units[next_units], metric).quantile(0.5)


def _local_means(weights: Tensor, shares: Tensor, masses: list[float], metric: str) -> list[Tensor]:
    """For each mass, the mean of that share of the rows nearest to each unit. A row counts as its unit."""
    units = representative_units(shares, MOST_UNITS)
    points = weights[units].double()
    node_of = best_units(weights, weights[units], metric).clamp(min=0)
    shares = sum_rows(shares.double()[:, None], node_of[None], len(units))[0, :, 0]
    places = as_points(points, metric)
    places = places - places.mean(0)
    order = torch.cdist(places, places).argsort(dim=1)
    in_order = shares[order]
    nearer = in_order.cumsum(1) - in_order
    means = []
    for mass in masses:
        taken = (mass - nearer).clamp_(min=0).minimum(in_order)
        mixture = torch.zeros_like(taken).scatter_(1, order, taken / taken.sum(1, keepdim=True))
        means.append((mixture @ points).to(weights.dtype))
    return means


def _same(a: Tensor, b: Tensor) -> bool:
    return a.device == b.device and a.dtype == b.dtype and a.nan_to_num(-1).equal(b.nan_to_num(-1))
