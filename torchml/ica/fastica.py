"""FastICA (Hyvärinen 1999)."""

import torch
from torch import Tensor

from torchml.checks import one_of
from torchml.data import Data
from torchml.ica.contrasts import CONTRASTS
from torchml.ica.dense import DenseICA, inverse_root
from torchml.kernels import product
from torchml.learner import State, Steps

MOMENTUM = 0.8
SETTLED = 0.02


class FastICA(DenseICA):
    """The symmetric fixed-point iteration W <- decorrelate(E[g(Wz) z^T] - diag(E[g'(Wz)]) W) on white data z.

    Args:
        n_components: How many sources to find. By default, the rank of the data.
        contrast: G, whose derivative is g: "logcosh", "exp", "cube", or "skew" for asymmetric sources.
        tol: Stop when an iteration leaves 1 - |<w_new, w>| below this for every row, as scikit-learn does.
        max_iter: The most iterations.
        center: Whether to subtract the mean.
    """

    error_name = "change"
    rough_tol = 3e-3

    def __init__(
        self,
        n_components: int | None = None,
        contrast: str = "logcosh",
        tol: float = 1e-4,
        max_iter: int = 1000,
        center: bool = True,
    ) -> None:
        super().__init__(n_components, center, tol, max_iter)
        self.contrast = one_of("contrast", contrast, CONTRASTS)

    def iterate(self, white: Data, state: State) -> Steps:
        return fixed_point_steps(white, state, self.contrast)


def fixed_point_steps(white: Data, state: State, contrast: str = "logcosh") -> Steps:
    """The iteration with momentum, which keeps its fixed points and halves the steps along flat valleys."""
    solver = state["solver"]
    while True:
        here = solver.get("ahead", state["weights"])
        new = fixed_point(white, here, contrast)
        change = (1 - (new * here).sum(1, keepdim=True)).abs()
        velocity = here - solver.get("behind", here)
        # A row coasts only once it has settled on a direction, and for as long as the iteration agrees with it.
        coasts = (change < SETTLED) & (((new - here) * velocity).sum(1, keepdim=True) > 0)
        push = MOMENTUM * coasts * velocity
        ahead = new + push
        # A Newton-Schulz step is the cheaper way to decorrelate, but it diverges far from an orthogonal matrix.
        ahead = decorrelate(ahead) if push.norm() > 0.5 else 1.5 * ahead - 0.5 * ahead @ ahead.T @ ahead
        solver.update(behind=here, ahead=ahead / ahead.norm(dim=1, keepdim=True))
        state["weights"] = new
        yield {"change": change.max().item()}


def fixed_point(white: Data, weights: Tensor, contrast: str = "logcosh") -> Tensor:
    """One iteration. Its rows keep the signs of the rows of `weights`."""
    narrow = weights.to(white.dtype)

    def moments(z: Tensor) -> tuple[Tensor, Tensor]:
        g, slope = CONTRASTS[contrast].score(product(narrow, z))
        return product(g, z.T), slope

    correlation, slope = white.reduce(moments)
    new = decorrelate((correlation - slope[:, None] * weights) / len(white))
    return new * torch.where((new * weights).sum(1, keepdim=True) < 0, -1, 1)


def decorrelate(weights: Tensor) -> Tensor:
    """The nearest orthogonal matrix, (W W^T)^(-1/2) W."""
    return inverse_root(weights @ weights.T) @ weights
