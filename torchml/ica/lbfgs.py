"""The L-BFGS direction (Nocedal 1980)."""

from collections.abc import Callable

from torch import Tensor

MEMORY = 7  # pairs: more do not shorten a fit
Memory = list[list[Tensor]]  # pairs of a move and the change in gradient that it brought, with <move, change> = 1


def remember(memory: Memory, move: Tensor, change: Tensor, curvature: float) -> Memory:
    """The last few pairs. One whose `curvature`, <move, change>, is not upward would spoil the direction."""
    if curvature <= 0:
        return memory
    pair = [move.flatten() / curvature**0.5, change.flatten() / curvature**0.5]
    return [*memory, pair][-MEMORY:]


def direction(gradient: Tensor, memory: Memory, precondition: Callable[[Tensor], Tensor]) -> Tensor:
    """-H^(-1) gradient, where H starts as the preconditioner's matrix and is corrected by each pair."""
    q = gradient.flatten().clone()
    alphas = []
    for move, change in reversed(memory):
        alphas.append(move.dot(q))
        q.addcmul_(change, alphas[-1], value=-1)
    r = precondition(q.view_as(gradient)).flatten()
    for (move, change), alpha in zip(memory, reversed(alphas), strict=True):
        r.addcmul_(move, alpha - change.dot(r))
    return -r.view_as(gradient)
