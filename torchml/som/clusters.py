"""Clusters of a map's units (Vesanto and Alhoniemi 2000)."""

import torch
from torch import Tensor

from torchml.errors import InputError
from torchml.som.search import best_units

RESTARTS = 16
MOST_CLUSTERS = 10  # that are tried when no number is given


def cluster(points: Tensor, mass: Tensor, pairs: Tensor, k: int | None, most: int) -> Tensor:
    """k-means on points that count by their `mass`. Clusters are numbered from the heaviest."""
    points, mass = (points - points.mean(0)).double(), mass.double()
    points = points / points.abs().max().clamp(min=1e-300)
    n_distinct = len(points[mass > 0].unique(dim=0))
    if k is not None and k > n_distinct:
        raise InputError(f"{k} clusters were asked for, but only {n_distinct} different units have rows: ask for fewer")
    choices = [k] if k else range(2, min(most, n_distinct // 2) + 1) or [min(n_distinct, 2)]
    found = [_k_means(points, mass, choice) for choice in choices]
    labels = found[0][0] if len(found) == 1 else min(found, key=lambda each: _overlap(points, mass, *each))[0]
    return labels.bincount(mass).argsort(descending=True, stable=True).argsort()[labels]


def _k_means(points: Tensor, mass: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Lloyd's iteration from several k-means++ starts at once. The labels and centres of the best."""
    generator, restarts = torch.Generator().manual_seed(0), torch.arange(RESTARTS)
    nearest, chosen = points.new_full((RESTARTS, len(points)), 1e30), []
    for _ in range(k):  # of four random points, the one that lowers the error most
        drawn = torch.multinomial((mass * nearest).cpu() + 1e-300, 4, replacement=True, generator=generator)
        after = torch.cdist(points[drawn], points[None]).square().minimum(nearest[:, None])
        best = (after @ mass).argmin(1).cpu()
        nearest = after[restarts, best]
        chosen.append(points[drawn[restarts, best]])
    centres, labels = torch.stack(chosen, dim=1), None
    for _ in range(100):
        previous, labels = labels, best_units(points, centres)
        members = points.new_zeros(RESTARTS, k, len(points)).scatter_(1, labels[:, None], mass.expand(RESTARTS, 1, -1))
        sizes = members.sum(2, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes, centres)
        if previous is not None and previous.equal(labels):
            break
    assert labels is not None
    best = (sizes * centres.square()).sum((1, 2)).argmax()  # the most variance between clusters is the least within
    return labels[best], centres[best]


def _overlap(points: Tensor, mass: Tensor, labels: Tensor, centres: Tensor) -> float:
    """The Davies-Bouldin index: how far each cluster and its most similar one spread, for the distance between them."""
    k = len(centres)
    spread = labels.bincount(mass * (points - centres[labels]).norm(dim=1), k) / labels.bincount(mass, k)
    ratios = (spread[:, None] + spread) / torch.cdist(centres, centres)
    return ratios.fill_diagonal_(0).amax(1).mean().nan_to_num(torch.inf).item()
