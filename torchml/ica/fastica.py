"""FastICA (Hyvärinen 1999)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.checks import one_of
from torchml.data import Data
from torchml.ica.contrasts import CONTRASTS
from torchml.ica.dense import ROUGH_ITERATIONS, DenseICA, Stage
from torchml.ica.orthogonal import decorrelate, decorrelate_by_newton, polish
from torchml.learner import State, Steps

MOMENTUM = 0.8
SETTLED = 0.02  # the turn below which a row has found its direction
LARGEST_PUSH = 0.5  # in the spectral norm: `polish` diverges far from an orthogonal matrix
POLISHES = 3
START_TOL = 1e-3  # of the turn, when another solver takes over


class FastICA(DenseICA):
    """The quickest ICA (Hyvärinen 1999). Its sources are exactly uncorrelated.

    It whitens the data to z, and repeats `W <- decorrelate(E[g(Wz) z^T] - diag(E[g'(Wz)]) W)`.

    Args:
        n_components: How many sources to find. By default, the rank of the data.
        contrast: G, whose derivative is g: "logcosh", "exp", "cube", or "skew" for asymmetric sources.
        tol: Stop when an iteration turns every row by less than this, in `1 - |cos angle|`, as scikit-learn does.
        max_iter: The most iterations.
        center: Whether to subtract the mean.
        robust: Whether to leave flat stretches and wild rows out of the fit. See `left_out`.
    """

    error_name = "turn"
    rough_tol = 3e-3
    float32_tol = 1e-8

    def __init__(
        self,
        n_components: int | None = None,
        contrast: str = "logcosh",
        tol: float = 1e-4,
        max_iter: int = 1000,
        center: bool = True,
        robust: bool = True,
    ) -> None:
        super().__init__(n_components, center, tol, max_iter, robust)
        self.contrast = one_of("contrast", contrast, CONTRASTS)

    def iterate(self, white: Data, state: State, tol: float) -> Steps:
        return fixed_point_steps(white, state, self.contrast)


def rough_start(white: Data, samples: list[Stage]) -> Stage:
    """A first stage for other solvers. From a random start, it finds the directions in the fewest passes."""
    size = samples[0].size if samples else len(white)

    def iterate(rows: Data, state: State, tol: float) -> Steps:
        return fixed_point_steps(rows, state)

    return Stage(iterate, size, FastICA.error_name, START_TOL, ROUGH_ITERATIONS)


def fixed_point_steps(white: Data, state: State, contrast: str = "logcosh") -> Steps:
    """The iteration with two changes that keep its fixed points.

    A row that has settled on a direction coasts, which halves the steps along flat valleys. A row that turns back
    goes only half way, which ends the swinging of nearly Gaussian sources between two places.
    """
    solver = state["solver"]
    while True:
        here = solver.get("ahead", state["weights"])
        new = fixed_point(white, here, contrast)
        turns = (1 - _row_products(new, here)).abs()
        velocity = here - solver.get("behind", here)
        agreement = _row_products(new - here, velocity)
        push = torch.where((turns < SETTLED) & (agreement > 0), MOMENTUM * velocity, 0)
        push = torch.where(agreement < 0, (here - new) / 2, push)
        solver.update(behind=here, ahead=_pushed(new, push, white.dtype))
        state["weights"] = new
        yield {"turn": turns.max().item()}


def fixed_point(white: Data, weights: Tensor, contrast: str = "logcosh") -> Tensor:
    """One iteration. Its rows keep the signs of the rows of `weights`."""
    correlation, slope = CONTRASTS[contrast].moments(white, weights)
    new = correlation - slope[:, None] * weights
    new = decorrelate(new) if new.is_cpu else decorrelate_by_newton(new)
    return torch.where(_row_products(new, weights) < 0, -new, new)


def _pushed(weights: Tensor, push: Tensor, dtype: torch.dtype) -> Tensor:
    """Orthogonal `weights`, moved by `push` and made orthogonal again without a second eigendecomposition."""
    push = push * (LARGEST_PUSH / _spectral_norm(push)).clamp(max=1)
    ahead = (weights + push).to(dtype)
    for _ in range(POLISHES):
        ahead = polish(ahead)
    return normalize(ahead.double(), dim=1)


def _spectral_norm(matrix: Tensor) -> Tensor:
    """A close estimate, by three steps of power iteration."""
    vector = matrix.sum(0)
    for _ in range(3):
        vector = normalize(matrix @ vector @ matrix, dim=0)
    return torch.linalg.vector_norm(matrix @ vector)


def _row_products(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)
