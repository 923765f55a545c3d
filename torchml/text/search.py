"""From term weights to a linear classifier, by the paper's recipe or the refined one."""

from collections.abc import Callable, Generator

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from torchml.errors import InputError
from torchml.ica.base import ICA
from torchml.limits import require_memory
from torchml.text.lsi import Matrix, singular_directions
from torchml.text.mixture import Mixture

SURPLUS = 2  # components for each category: a large class takes several, and a small one comes late in the SVD

Search = Generator[dict[str, float], None, tuple[Tensor, Tensor]]  # steps, and then the weights and bias


def find(x: Matrix, size: int, recipe: str, separate: Callable[[Tensor], ICA], generator: torch.Generator) -> Search:
    """`size` categories. `separate` fits an ICA."""
    width = size if recipe == "paper" else max(min(SURPLUS * size + 8, len(x) // 2), size)
    require_memory(40 * sum(x.shape) * width, f"finding {size:,} categories", "ask for fewer")
    directions = singular_directions(x, width, generator)
    require_documents(directions.shape[1], size)
    points = x @ directions
    if recipe == "paper":
        ica = separate(points)
        require_documents(len(ica.unmixing) + 1, size, spare=1)  # centring takes a direction
        return directions @ ica.unmixing.T, -ica.unmixing @ ica.whitening.mean
    units = normalize(points)
    sources = separate(units)(units)
    require_documents(sources.shape[1], size)
    groups = one_hot(sources.argmax(1), sources.shape[1]).to(x.dtype)
    mixture = Mixture(x, groups)
    return (yield from settle(mixture, mixture.reduce(groups, size)))


def settle(mixture: Mixture, members: Tensor) -> Search:
    for refined, change in mixture.refine(members):
        members = refined
        yield {"change": change}
    return mixture.classifier(members)


def require_documents(available: int, size: int, spare: int = 0) -> None:
    if available < size + spare:
        raise InputError(
            f"{size} categories need at least {size + spare} documents that differ in their words, and these "
            f"amount to {available}: give more documents, or ask for fewer categories"
        )
