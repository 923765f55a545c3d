"""Clusters of a map's units: groups that are compact, and that few rows join to each other.

Units are linked by the rows that have them as first and second winners (Tasdemir and Merenyi 2009), and by being
near. A random walk on those links stays long within a cluster, whatever its shape (Coifman and Lafon 2006).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from torchml import modes
from torchml.errors import InputError
from torchml.som.kmeans import k_means
from torchml.som.sampling import representative_units
from torchml.som.search import best_units

MOST_CLUSTERS = 30  # that are considered when no number is given
MOST_UNITS = 1024  # that stand for a larger map, since the walk's eigenvectors cost their cube
UNITS_PER_CLUSTER = 3  # the fewest, on average, that show a cluster
REACH = 1.5  # the link to a unit falls by e for each 1.5 average units' worth of rows that are nearer
JUMP = 0.15  # of a link that each row gives to all the others, so that a stray unit is no cluster
CLEAR = 1.3  # the growth in decay that shows a number of clusters: within one cloud of rows it is mostly less
CLEAR_TWO = 1.5  # the first modes of a cloud lie further apart
FEWEST_SEGMENTS = 3  # two would only be the ends of the main direction
NEARLY_AS_COMPACT = 0.95  # of the best silhouette. The fewest that reach it are taken, as it creeps up with the number.
MODES_PER_CLUSTER, SPARE_MODES = 3, 10  # of the walk; later ones have died away


@modes.learning()
def cluster(
    points: Tensor, shares: Tensor, pairs: Tensor, k: int | None, most: int = MOST_CLUSTERS, segment: bool = False
) -> Tensor:
    """A cluster for each unit, numbered from the one with the most rows.

    Args:
        points: (units, features).
        shares: Of the rows that each unit wins.
        pairs: (rows, 2): the first and second winners of some rows. Without any, this is k-means.
        k: The number of clusters, or None to choose it.
        most: The largest number that may be chosen.
        segment: Where no number is clear, choose the one that cuts the rows into the most compact segments.
    """
    points, shares = points.double(), shares.double()
    points = points - points.mean(0)
    points = points / points.abs().max().clamp(min=torch.finfo(points.dtype).tiny)
    n_distinct = len(points[shares > 0].unique(dim=0))
    if k is not None and k > n_distinct:
        raise InputError(f"{k} clusters were asked for, but only {n_distinct} different units have rows: ask for fewer")
    if k == 1 or n_distinct < 2:
        return torch.zeros(len(points), dtype=torch.long)

    nodes = representative_units(shares, max(MOST_UNITS, UNITS_PER_CLUSTER * (k or 0)))
    node_of = best_units(points, points[nodes])
    mass = shares.new_zeros(len(nodes)).index_add_(0, node_of, shares)
    has_rows = mass > 0  # of equal units, the first took them all
    nodes, mass, node_of = nodes[has_rows], mass[has_rows], (has_rows.cumsum(0) - 1)[node_of]
    walk = Walk(_links(points[nodes], mass, node_of[pairs]))
    if k is None:
        most = min(most, len(nodes) // UNITS_PER_CLUSTER)
        k = walk.likeliest_count(most)
        if segment and most >= FEWEST_SEGMENTS and not walk.shows(k):
            k = _most_compact_count(points[nodes], mass, most)
    if len(pairs) == 0 or k >= len(nodes):
        labels = k_means(points, shares, k)
    else:
        labels = _best_partition(points[nodes], mass, walk, k)[node_of]
    sizes = shares.new_zeros(k).index_add_(0, labels, shares)
    return sizes.argsort(descending=True, stable=True).argsort()[labels]


class Walk:
    """A random walk along symmetric `links`, and its modes from the slowest to die away."""

    def __init__(self, links: Tensor) -> None:
        self.links = links
        roots = links.sum(1).sqrt()
        eigenvalues, eigenvectors = torch.linalg.eigh(links / roots[:, None] / roots)
        self.decays = 1 - eigenvalues.flip(0)  # the share of each mode that a step loses; the first is 0
        self.modes = eigenvectors.flip(1) / roots[:, None]

    def likeliest_count(self, most: int) -> int:
        """k clusters give k slow modes, so take the k after which the decay grows by the largest factor."""
        if most <= 2:
            return 2
        factors = self.decays[2 : most + 1] / self.decays[1:most]
        return 2 + int(factors.argmax())

    def shows(self, k: int) -> bool:
        needed = CLEAR_TWO if k == 2 else CLEAR
        return bool(self.decays[k] > needed * self.decays[k - 1])

    def places(self, k: int) -> Tensor:
        """Where a walk from each node has got to when the first mode beyond k clusters has halved, as a direction."""
        kept = (1 - self.decays / 2).clamp(min=torch.finfo(self.decays.dtype).tiny)  # it rests every other step
        n_steps = math.log(1 / 2) / kept[k].log()
        slow = slice(1, 1 + MODES_PER_CLUSTER * k + SPARE_MODES)
        return normalize(self.modes[:, slow] * kept[slow] ** n_steps)

    def escape(self, members: Tensor) -> Tensor:
        """The chance that a step leaves its cluster, averaged over the clusters of (nodes, clusters)."""
        flows = members.T @ self.links @ members
        return 1 - (flows.diagonal() / flows.sum(1)).mean()


def _links(points: Tensor, mass: Tensor, pairs: Tensor) -> Tensor:
    """(nodes, nodes): each row gives one link to its second winner, and one that is spread over the units near it."""
    order = torch.cdist(points, points).fill_diagonal_(-1).argsort(dim=1)[:, 1:]
    in_order = mass[order]
    nearer = (in_order.cumsum(1) - in_order / 2) / mass.mean()
    nearness = (in_order.log() - nearer / REACH).softmax(1)
    links = mass.new_zeros(len(mass), len(mass)).scatter_(1, order, mass[:, None] * nearness)
    links.index_put_(tuple(pairs.T), mass.sum() / max(len(pairs), 1), accumulate=True)
    links = links + links.T
    return links + JUMP * mass[:, None] * mass / mass.sum()


def _most_compact_count(points: Tensor, mass: Tensor, most: int) -> int:
    """By the mean of 1 - a / b, where a and b are the distances to the two nearest centres of k-means."""
    silhouettes = {}
    for k in range(FEWEST_SEGMENTS, most + 1):
        members = one_hot(k_means(points, mass, k), k).to(mass)
        distances = torch.cdist(points, _centres(points, mass, members)).nan_to_num(torch.inf)  # NaN is an empty one
        a, b = distances.topk(2, largest=False).values.T
        silhouettes[k] = (mass @ (1 - a / b)).item()
    return min(k for k, own in silhouettes.items() if own >= NEARLY_AS_COMPACT * max(silhouettes.values()))


def _centres(points: Tensor, mass: Tensor, members: Tensor) -> Tensor:
    return (members.T * mass) @ points / (members.T @ mass)[:, None]


def _best_partition(points: Tensor, mass: Tensor, walk: Walk, k: int) -> Tensor:
    """k-means on the walk's places, on the points, and on both. The best has the least spread times escape.

    The walk follows long, curved clusters, but also cuts along the steps of a column of whole numbers.
    """
    points = points - mass @ points / mass.sum()
    points = points / (mass @ points.square().sum(1) / mass.sum()).sqrt()  # as large as the places
    places = walk.places(k)

    def cost(labels: Tensor) -> float:
        members = one_hot(labels, k).to(mass)
        centres = _centres(points, mass, members)
        spread = mass @ (points - centres[labels]).square().sum(1)
        return (spread * walk.escape(members)).nan_to_num(torch.inf).item()  # NaN is an empty cluster

    views = points, torch.cat([points, places], dim=1), places
    return min((k_means(view, mass, k) for view in views), key=cost)
