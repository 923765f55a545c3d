"""From documents to a linear classifier, by the paper's recipe or the refined one."""

from collections.abc import Callable, Generator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.errors import InputError
from torchml.ica.base import ICA
from torchml.limits import require_memory
from torchml.text import reduction
from torchml.text.documents import Documents, Linear
from torchml.text.lsi import singular_directions
from torchml.text.mixture import Mixture, winners

SURPLUS, SPARE = 2, 8  # components for each category, and besides: a small class comes late in the SVD
GROUP_STEPS = 2  # of EM on ICA's groups
BYTES_PER_CELL = 40  # for each component and each document or term: some ten float32 working copies

Separate = Callable[[Tensor], ICA]
Search = Generator[dict[str, float], None, Linear]  # steps, and then the classifier


def as_published(documents: Documents, size: int, separate: Separate, generator: torch.Generator) -> Search:
    """Each of `size` independent components is a category."""
    directions = _directions(documents, size, size, generator)
    ica = separate(documents.main @ directions)
    require_documents(len(ica.unmixing) + 1, size, spare=1)  # centring takes a direction
    yield {}
    return Linear(documents.from_main(directions @ ica.unmixing.T), -ica.unmixing @ ica.whitening.mean)


def refined(documents: Documents, size: int, separate: Separate, generator: torch.Generator) -> Search:
    """More components than categories, reduced to `size` and sharpened."""
    points = coordinates(documents, size, generator)
    mixture, groups = small_groups(documents, points, separate)
    require_documents(groups.shape[1], size)
    return (yield from settle(mixture, reduction.reduce(mixture, groups, size)))


def coordinates(documents: Documents, size: int, generator: torch.Generator) -> Tensor:
    """The documents as unit vectors along enough singular directions to tell `size` categories apart."""
    width = max(min(SURPLUS * size + SPARE, len(documents) // 2), size)
    return normalize(documents.main @ _directions(documents, width, size, generator))


def small_groups(documents: Documents, points: Tensor, separate: Separate) -> tuple[Mixture, Tensor]:
    """A group for each independent component of `points`."""
    groups = winners(separate(points)(points))
    mixture = Mixture(documents, groups)
    for _ in range(GROUP_STEPS):
        groups = mixture.step(groups)
    return mixture, groups


def settle(mixture: Mixture, members: Tensor, n_kept: int | None = None) -> Search:
    for new, share_moved in mixture.refine(members, n_kept):
        members = new
        yield {"share_moved": share_moved}
    return mixture.classifier(members)


def require_documents(available: int, size: int, spare: int = 0) -> None:
    if available < size + spare:
        raise InputError(
            f"{size} categories need at least {size + spare} documents that differ in their words, and these "
            f"amount to {available}: give more documents, or ask for fewer categories"
        )


def _directions(documents: Documents, width: int, size: int, generator: torch.Generator) -> Tensor:
    n_cells = (len(documents) + documents.words.shape[1]) * width
    require_memory(BYTES_PER_CELL * n_cells, f"finding {size:,} categories", "ask for fewer")
    return singular_directions(documents.main, width, generator)
