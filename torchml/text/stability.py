"""How many categories a corpus supports: the number on which two halves of it agree best."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.text.components import separate
from torchml.text.lsi import Matrix, singular_directions
from torchml.text.mixture import winners

# Each range of numbers is tried only if the one before it ends near its best.
RANGES = (
    (*range(2, 13), 14, 16, 18, 20, 24, 30),
    (36, 44, 52, 64, 80, 100),
    (125, 160, 200, 250, 320, 400),
)
NEAR_BEST = 0.9
SPLITS = 3
HALF = 4000  # the most documents in a half
DOCUMENTS_PER_CATEGORY = 10  # at least
CLEAR = 0.4  # the least agreement that makes a number worth suggesting
OVERVIEW = 10  # the most categories when no number is clear


def stabilities(x: Matrix, generator: torch.Generator) -> dict[int, float]:
    """For each number of categories that was tried, the adjusted Rand index between the halves' categories."""
    most = max(len(x) // DOCUMENTS_PER_CATEGORY, 2)
    stability: dict[int, float] = {}
    for numbers in RANGES:
        sizes = [size for size in numbers if size <= most]
        if not sizes:
            break
        splits = [_agreements(x, sizes, split, generator) for split in range(SPLITS)]
        stability |= {size: sum(split[size] for split in splits) / SPLITS for size in sizes}
        merits = _merits(stability)
        if not is_clear(stability) or merits[sizes[-1]] < NEAR_BEST * max(merits.values()):
            break
    return stability


def suggest(stability: dict[int, float]) -> int:
    """The most stable number. If none is clear, the best of those that give an overview."""
    merits = _merits(stability)
    sizes = [size for size in merits if is_clear(stability) or size <= OVERVIEW]
    return max(sizes, key=merits.__getitem__)


def is_clear(stability: dict[int, float]) -> bool:
    """Whether the halves agree well enough on any number."""
    return max(_merits(stability).values()) >= CLEAR


def _merits(stability: dict[int, float]) -> dict[int, float]:
    """The agreements on k categories, after a discount of 1/k: a corpus nearly always halves the same way."""
    return {size: agreement * (1 - 1 / size) for size, agreement in stability.items()}


def _agreements(x: Matrix, sizes: list[int], seed: int, generator: torch.Generator) -> dict[int, float]:
    from sklearn.metrics import adjusted_rand_score  # it takes a second to import, and only this search needs it

    sample = x[torch.randperm(len(x), generator=generator)[: 2 * HALF].to(x.device)]
    groupings = []
    for rows in torch.arange(len(sample), device=x.device).chunk(2):
        half = sample[rows]
        directions = singular_directions(half, sizes[-1], generator)
        points = half @ directions
        possible = [size for size in sizes if size <= directions.shape[1]]
        groupings.append({size: _grouping(sample, half, points[:, :size], seed) for size in possible})
    first, second = groupings
    agreements = dict.fromkeys(sizes, 0.0)
    for size in first.keys() & second.keys():
        agreements[size] = float(adjusted_rand_score(first[size].cpu(), second[size].cpu()))
    return agreements


def _grouping(sample: Matrix, half: Matrix, points: Tensor, seed: int) -> Tensor:
    """The category of each document of `sample`, among the independent components of `half`."""
    units = normalize(points)
    groups = winners(separate(units, seed)(units))
    centroids = normalize(half.T @ groups, dim=0)
    return (sample @ centroids).argmax(1)
