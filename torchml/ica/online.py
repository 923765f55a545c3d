"""The natural gradient's rule as pure, differentiable functions of a batch. Leading dimensions are batches too."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchml.ica.densities import Extended, Sech

LOUDEST_ROW = 9.0  # the mean square of a row's sources beyond which it counts as if it were only this loud
LARGEST_STEP = 0.5  # of step_size G, in the Frobenius norm: below 1, no step can make W singular


def natural_gradient_step(
    unmixing: Tensor, x: Tensor, step_size: Tensor | float, signs: Tensor | None = None
) -> Tensor:
    """`W + step_size (I - E[g(y) y^T]) W` for `y = W x`, differentiable in all three.

    `x` is (samples, features) and centred. g is tanh or, given `signs` s, the extended `y + s tanh y`.

    >>> natural_gradient_step(torch.eye(2), torch.zeros(5, 2), 0.5)
    tensor([[1.5000, 0.0000],
            [0.0000, 1.5000]])
    """
    return unmixing - step_size * relative_gradient(x @ unmixing.mT, signs) @ unmixing


def stable_step(unmixing: Tensor, y: Tensor, step_size: Tensor | float, signs: Tensor | None = None) -> Tensor:
    """The same step, from the sources y = W x, kept short enough that no batch can throw W far."""
    move = step_size * relative_gradient(y * row_damping(y), signs)
    length = torch.linalg.matrix_norm(move, keepdim=True)
    return unmixing - (move * LARGEST_STEP / length.clamp(min=LARGEST_STEP)) @ unmixing


def relative_gradient(y: Tensor, signs: Tensor | None = None) -> Tensor:
    """G = E[g(y) y^T] - I, for (samples, sources)."""
    density = Sech() if signs is None else Extended(signs)
    identity = torch.eye(y.shape[-1], dtype=y.dtype, device=y.device)
    return density.score(y.mT) @ y / y.shape[-2] - identity


def row_damping(y: Tensor) -> Tensor:
    """A column of factors that shrink the loudest rows of sources to `LOUDEST_ROW`. For the others it is 1."""
    power = y.double().square().mean(-1, keepdim=True)
    return (LOUDEST_ROW / power.clamp(min=LOUDEST_ROW)).sqrt().to(y.dtype)


def sign_evidence(y: Tensor, pooled: Callable[[Tensor], Tensor] = lambda means: means) -> Tensor:
    """E[sech^2 y] E[y^2] - E[y tanh y] of (samples, sources): above 0 for a super-Gaussian source.

    `pooled` turns the means of these rows into those of a larger batch.
    """
    y = y * row_damping(y)
    tanh = y.tanh()
    slope, power, match = pooled(torch.stack([term.mean(-2) for term in (1 - tanh.square(), y.square(), y * tanh)]))
    return slope * power - match
