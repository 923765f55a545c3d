"""k-means on a few thousand weighted points, with all its restarts side by side."""

import torch
from torch import Tensor

from torchml.som.search import best_units

RESTARTS = 16
CANDIDATES = 4  # for each starting centre; the one that lowers the error most is taken
MOST_ITERATIONS = 100
UNREACHED = 1e30  # the squared distance to the nearest centre before there is one
NEVER_ZERO = 1e-300  # chances, since all points may lie on centres already


def k_means(points: Tensor, mass: Tensor, k: int) -> Tensor:
    """The cluster of each point, by Lloyd's iteration from the best of several starts. Values must be near 1."""
    centres = _starting_centres(points, mass, k)
    labels = best_units(points, centres)
    for _ in range(MOST_ITERATIONS):
        members = points.new_zeros(RESTARTS, k, len(points)).scatter_(1, labels[:, None], mass.expand(RESTARTS, 1, -1))
        sizes = members.sum(2, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes, centres)
        previous, labels = labels, best_units(points, centres)
        if previous.equal(labels):
            break
    between = (sizes * centres.square()).sum((1, 2))  # the most variance between clusters is the least within
    return labels[between.argmax()]


def _starting_centres(points: Tensor, mass: Tensor, k: int) -> Tensor:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), as (restarts, k, features)."""
    generator = torch.Generator().manual_seed(0)
    restarts = torch.arange(RESTARTS)
    squares = points.new_full((RESTARTS, len(points)), UNREACHED)
    chosen = []
    for _ in range(k):
        drawn = torch.multinomial(mass * squares + NEVER_ZERO, CANDIDATES, replacement=True, generator=generator)
        to_drawn = torch.cdist(points[drawn.flatten()], points).unflatten(0, drawn.shape)
        squares_if_taken = to_drawn.square().minimum(squares[:, None])
        best = (squares_if_taken @ mass).argmin(1)
        squares = squares_if_taken[restarts, best]
        chosen.append(points[drawn[restarts, best]])
    return torch.stack(chosen, dim=1)
