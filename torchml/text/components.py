"""Independent components of documents, and how many of them a corpus supports."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.data import Data
from torchml.ica.base import ICA
from torchml.ica.fastica import FastICA
from torchml.ica.natural_gradient import NaturalGradientICA
from torchml.text.lsi import Matrix, singular_directions

METHODS = {"fastica": FastICA, "natural-gradient": NaturalGradientICA}
# A document belongs to few categories, so sources are skewed. Centring would leave k classes k - 1 directions.
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "refined": {
        "fastica": {"contrast": "skew", "center": False, "tol": 1e-3, "max_iter": 40},
        "natural-gradient": {"extended": False, "center": False, "tol": 1e-2, "max_iter": 40},
    },
    "paper": {
        "fastica": {"contrast": "logcosh", "tol": 0.3, "max_iter": 150},
        "natural-gradient": {"extended": False, "solver": "fixed", "step_size": 0.01, "max_iter": 100},
    },
}
SIZES = (*range(2, 13), 14, 16, 18, 20, 24, 30)  # the numbers of categories that can be suggested
SPLITS = 3
HALF = 4000  # the most documents in a half


def separate(points: Tensor, seed: int, method: str = "fastica", recipe: str = "refined") -> ICA:
    """ICA, fitted on documents' coordinates along the singular directions."""
    ica = METHODS[method](**SETTINGS[recipe][method])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* did not converge")  # both recipes stop early by design
        ica.fit_to(Data.of(points).seeded(seed))
    return ica


def stabilities(x: Matrix, generator: torch.Generator) -> dict[int, float]:
    """For each number of categories, how well two halves of the corpus agree on them: the adjusted Rand index."""
    sizes = [size for size in SIZES if size <= max(len(x) // 10, 2)]
    agreement = dict.fromkeys(sizes, 0.0)
    for split in range(SPLITS):
        rows = torch.randperm(len(x), generator=generator)[: 2 * HALF].to(x.device)
        halves, both = rows.chunk(2), x[rows]
        points = [both @ singular_directions(x[half], sizes[-1], generator) for half in halves]
        own = torch.arange(len(rows), device=x.device).chunk(2)
        for size in sizes:
            if all(each.shape[1] >= size for each in points):
                units = [normalize(each[:, :size]) for each in points]
                groups = [separate(z[half], split)(z).argmax(1) for z, half in zip(units, own, strict=True)]
                agreement[size] += adjusted_rand_index(*groups) / SPLITS
    return agreement


def suggest(stability: dict[int, float]) -> int:
    """The most stable number k, after a discount of 1/k: a corpus nearly always halves the same way."""
    return max(stability, key=lambda size: stability[size] * (1 - 1 / size))


def adjusted_rand_index(first: Tensor, second: Tensor) -> float:
    """1 for the same grouping and 0 for chance (Hubert and Arabie 1985)."""

    def pairs(groups: Tensor) -> int:
        sizes = groups.bincount()
        return int((sizes * (sizes - 1)).sum())

    a, b, both = pairs(first), pairs(second), pairs(first * (second.max() + 1) + second)
    chance = a * b / (len(first) * (len(first) - 1))
    return (both - chance) / max((a + b) / 2 - chance, 1e-9)
