"""Choosing which signals LMICA turns together."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# The paper's squares are ruled by the few largest samples. Roots find pairs that gain twice as much.
ACTIVITIES = {"root": lambda x: x.abs().sqrt_(), "square": torch.square}
Direction = Callable[[Tensor, Tensor, Tensor], Tensor]


def recursive_mds(activity: Tensor, direction: Direction, generator: torch.Generator) -> Tensor:
    """An order in which signals that are active together stand side by side, from their (signals, samples) activity a.

    Each section is sorted along the first principal direction of z_i = a_i - mean_j a_j, the mean being over
    the section, and then halved. All the sections of a level are worked on at once.
    """
    order = torch.arange(len(activity), device=activity.device)
    for places, real in _levels(len(activity)):
        members, real = order[places.to(order.device)], real.to(activity)
        start = torch.randn(places.shape, generator=generator).to(activity)
        sections = activity.index_select(0, members.flatten()).view(*members.shape, -1)
        coordinates = direction(sections, real, start).masked_fill(real == 0, torch.inf)
        order = members.gather(1, coordinates.argsort(1))[real > 0]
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
    return torch.cat([pairs, order[None, -2:]]) if len(order) % 2 and len(order) > 1 else pairs


def round_robin(n_signals: int, number: int) -> Tensor:
    """Round `number` of a tournament in which every pair meets once in `sweep_length` rounds."""
    last = sweep_length(n_signals)
    steps = torch.arange(1, last // 2 + 1)
    pairs = torch.stack([number + steps, number - steps], dim=1) % last
    return pairs if n_signals % 2 else torch.cat([pairs, torch.tensor([[number % last, last]])])


def sweep_length(n_signals: int) -> int:
    return n_signals - 1 + n_signals % 2


def _centred(values: Tensor, real: Tensor) -> Tensor:
    return (values - (values * real).sum(-1, keepdim=True) / real.sum(-1, keepdim=True)) * real


@cache
def _levels(n_signals: int) -> list[tuple[Tensor, Tensor]]:
    """For each level, the places of its sections as rows, and which of them are real and not padding.

    Sections are halved at even places, so only the last can end as a section of three.
    """
    levels, sizes = [], [n_signals]
    while True:
        lengths, columns = torch.tensor(sizes)[:, None], torch.arange(max(sizes))
        real = columns < lengths
        levels.append(((lengths.cumsum(0) - lengths + columns) * real, real))
        if max(sizes) <= 3:
            return levels
        halves = [(2 * ((size + 1) // 4), size - 2 * ((size + 1) // 4)) if size > 3 else (size,) for size in sizes]
        sizes = [size for parts in halves for size in parts]
        if max(sizes) == 2:
            return levels
