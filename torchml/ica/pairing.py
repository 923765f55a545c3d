"""Choosing which signals LMICA turns together."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from torchml.rows import moved

# The paper's squares are ruled by the few largest samples. Roots find pairs that gain twice as much.
ACTIVITIES = {"root": lambda x: x.abs().sqrt_(), "square": torch.square}
SMALLEST_SECTION = 3  # signals, which cannot be halved into pairs
Direction = Callable[[Tensor, Tensor, Tensor], Tensor]


def recursive_mds(activity: Tensor, direction: Direction, generator: torch.Generator) -> Tensor:
    """An order in which signals that are active together stand side by side, from their (signals, samples) activity a.

    Each section is sorted along the first principal direction of z_i = a_i - mean_j a_j, the mean being over
    the section, and then halved. All the sections of a level are worked on at once.
    """
    order = torch.arange(len(activity), device=activity.device)
    for level in _levels(len(activity)):
        places, real, real_places = (moved(each, activity.device) for each in level)
        members = order[places]
        real = real.to(activity.dtype)
        start = moved(torch.randn(places.shape, generator=generator), activity.device).to(activity.dtype)
        sections = activity.index_select(0, members.flatten()).view(*members.shape, -1)
        coordinates = direction(sections, real, start).masked_fill(real == 0, torch.inf)
        order = members.gather(1, coordinates.argsort(1)).flatten()[real_places]
    return order


def power_iteration(activity: Tensor, real: Tensor, y: Tensor, iterations: int = 3) -> Tensor:
    """y <- z z^T y for each of (sections, signals, samples). Centring y does what centring the activity would."""
    y = _centred(y, real)
    for _ in range(iterations):
        y = _centred((y[:, None] @ activity @ activity.mT)[:, 0], real)
        y = torch.nn.functional.normalize(y, dim=1)
    return y


def past(activity: Tensor, real: Tensor, y: Tensor) -> Tensor:
    """The same direction by PAST (Yang 1995), one sample at a time. beta sums the squares of alpha."""
    y, beta = torch.nn.functional.normalize(_centred(y, real), dim=1), 1.0
    for z in _centred(activity.permute(2, 0, 1), real):
        alpha = (y * z).sum(1, keepdim=True)
        beta = beta + alpha**2
        y = y + alpha / beta * (z - alpha * y)
    return y


def neighbours(order: Tensor) -> Tensor:
    """Pairs along an order. With an odd number, the last three give two pairs that are turned one after the other."""
    pairs = order[: len(order) // 2 * 2].view(-1, 2)
    if len(order) % 2 == 0 or len(order) == 1:
        return pairs
    return torch.cat([pairs, order[None, -2:]])


def round_robin(n_signals: int, number: int) -> Tensor:
    """Round `number` of a tournament in which every pair meets once in `sweep_length` rounds."""
    last = sweep_length(n_signals)
    steps = torch.arange(1, last // 2 + 1)
    pairs = torch.stack([number + steps, number - steps], dim=1) % last
    return pairs if n_signals % 2 else torch.cat([pairs, torch.tensor([[number % last, last]])])


def sweep_length(n_signals: int) -> int:
    return n_signals if n_signals % 2 else n_signals - 1


def _centred(values: Tensor, real: Tensor) -> Tensor:
    return (values - (values * real).sum(-1, keepdim=True) / real.sum(-1, keepdim=True)) * real


@cache
def _levels(n_signals: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each level, the places of its sections as rows, and which are real and not padding: a mask and positions."""
    levels = []
    sizes = [n_signals]
    while True:
        lengths = torch.tensor(sizes)[:, None]
        columns = torch.arange(max(sizes))
        real = columns < lengths
        places = torch.where(real, lengths.cumsum(0) - lengths + columns, 0)
        levels.append((places, real, real.flatten().nonzero().flatten()))
        if max(sizes) <= SMALLEST_SECTION:
            return levels
        sizes = [half for size in sizes for half in _halves(size)]
        if max(sizes) == 2:  # a pair needs no order
            return levels


def _halves(size: int) -> list[int]:
    """Sections are halved at even places, so only the last can end as a section of three."""
    if size <= SMALLEST_SECTION:
        return [size]
    first = 2 * ((size + 1) // 4)
    return [first, size - first]
