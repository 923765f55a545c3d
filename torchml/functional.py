"""ICA as a function, for use inside a network."""

import warnings
from typing import Any

import torch
from torch import Tensor

from torchml import checks
from torchml.data import block_values
from torchml.errors import InputError
from torchml.ica.base import arrange
from torchml.ica.contrasts import sum_of_squares
from torchml.ica.gradients import Balance, differentiable_inverse_root
from torchml.ica.orthogonal import decorrelate

# A problem that has not settled after so many iterations may be going round in a cycle, which half steps break. It is
# also much farther from its solution than its last step, so in float64, which can, it must get closer.
QUICK_ITERATIONS = 12
SLOW_TOL = 1e-10
TEMPORARIES = 2  # of a block of problems, which must stay in the cache together
REDUNDANT = 1e-12  # of the largest variance: along a direction with less, float32 holds only its own rounding
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-6}  # radians: the second is fine enough for `gradcheck`


def ica(x: Tensor, tol: float | None = None, max_iter: int = 500) -> Tensor:
    """FastICA's unmixing matrices W, (..., features, features), for many problems (..., samples, features) at once.

    The sources (x - mean) W^T have unit variance and positive skew, and are ordered by the variance that they explain.
    W is differentiable in `x`. The gradient comes from the equations that the solution satisfies, so its memory does
    not grow with the iterations. It does grow as features^4, which suits up to about 64 features. For each feature
    that is constant, or a combination of the others, one of the last sources is zero.

    Args:
        tol: Stop when no entry of the rotation changes by more. By default 1e-4, or 1e-6 in float64.
        max_iter: The most iterations. A problem that needs more brings a warning, and its gradient is approximate.

    >>> mixing = torch.tensor([[1.0, 0.5], [0.2, 1.0]])
    >>> ica(torch.rand(7, 1000, 2) @ mixing.T).shape
    torch.Size([7, 2, 2])
    """
    if checks.tensor(x).ndim < 2 or not x.shape[-2] > x.shape[-1] > 0 or not x.is_floating_point():
        given = f"{x.dtype} of shape {tuple(x.shape)}"
        raise InputError(f"x must be floats of shape (..., samples, features), with more samples, not {given}")
    dtype = torch.promote_types(x.dtype, torch.float32)
    tol = checks.positive("tol", tol) or TOLERANCES[dtype]
    with torch.autocast(x.device.type, enabled=False):
        # Whitening is in float64 and by the correlations, so that neither scales nor offsets cost precision.
        signals = x.mT.clone(memory_format=torch.contiguous_format).double()
        signals.sub_(x.mT[..., :1].detach())  # a constant is now exactly 0, however its mean would round
        centred = signals.sub_(signals.mean(-1, keepdim=True))
        covariance = centred @ centred.mT / x.shape[-2]
        variances = covariance.diagonal(dim1=-2, dim2=-1)[..., None, :]
        scales = variances.where(variances > 0, 1).rsqrt()
        correlation = (covariance * scales * scales.mT).nan_to_num(0, 0, 0)  # so that NaN spoils only its own problem
        whitening = differentiable_inverse_root(_of_full_rank(correlation)) * scales
        white = (whitening @ centred).to(dtype)

        rotation = _Rotation.apply(white, tol, checks.count("max_iter", max_iter))
        unmixing = rotation.double() @ whitening
        sources = rotation.detach().float() @ white.detach().float()
        mixing = (covariance @ unmixing.mT).detach()
        order, signs = arrange(mixing, sources.pow(3).sum(-1))
        arranged = signs[..., None] * unmixing.take_along_dim(order[..., None], dim=-2)
        return arranged.where(mixing.isfinite(), torch.nan).to(dtype)


def _of_full_rank(correlation: Tensor) -> Tensor:
    """With variance 1 along the directions that have none, so that whitening does not blow their rounding up."""
    variances, directions = torch.linalg.eigh(correlation.detach())
    is_redundant = variances <= REDUNDANT * variances[..., -1:]
    redundant = directions.where(is_redundant[..., None, :], 0)
    return correlation + redundant @ redundant.mT


class _Rotation(torch.autograd.Function):
    """The rotation Q that makes white signals, (..., signals, samples), independent."""

    @staticmethod
    def forward(white: Tensor, tol: float, max_iter: int) -> Tensor:
        n_signals, n_samples = white.shape[-2:]
        problems = white.reshape(-1, n_signals, n_samples)
        rotation, has_converged = _iterate(problems, tol, max_iter)
        if not has_converged:
            advice = "raise max_iter, unless their sources are Gaussian"
            warnings.warn(f"some ICA problems did not converge: {advice}", stacklevel=1)
        return rotation.view(*white.shape[:-1], n_signals).to(white.dtype, copy=True)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.save_for_backward(inputs[0], output)
        context.save_for_forward(inputs[0], output)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        white, rotation = context.saved_tensors
        with torch.autocast(white.device.type, enabled=False):
            return rotation.mT @ Balance(rotation @ white).gradient_for(gradient @ rotation.mT), None, None

    @staticmethod
    def jvp(context: Any, change: Tensor, *_: None) -> Tensor:
        white, rotation = context.saved_tensors
        return Balance(rotation @ white).turn_for(rotation @ change) @ rotation

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], white: Tensor, tol: float, max_iter: int) -> tuple[Tensor, int]:
        return _Rotation.apply(white.movedim(dims[0], 0), tol, max_iter), 0


def _iterate(white: Tensor, tol: float, max_iter: int) -> tuple[Tensor, bool]:
    """FastICA on (problems, signals, samples), and whether all converged. A problem drops out once it has."""
    solved = torch.eye(white.shape[1], dtype=torch.float64, device=white.device).repeat(len(white), 1, 1)
    unsettled = torch.arange(len(white), device=white.device)
    for iteration in range(max_iter):
        if not len(unsettled):
            break
        rotation = solved[unsettled]
        size = max(block_values(white.device) // (TEMPORARIES * white[0].numel()), 1)
        step = torch.cat(list(map(_fixed_point, white.split(size), rotation.split(size))))
        new = decorrelate(step.where(step.isfinite(), rotation))
        new = torch.where((new * rotation).sum(-1, keepdim=True) < 0, -new, new)
        solved[unsettled] = new if iteration < QUICK_ITERATIONS else decorrelate(new + rotation)
        if iteration == QUICK_ITERATIONS and white.dtype == torch.float64 and tol <= TOLERANCES[torch.float64]:
            tol = min(tol, SLOW_TOL)
        moving = ((new - rotation).abs().amax((1, 2)) > tol).nonzero()[:, 0]
        if len(moving) < len(unsettled):
            unsettled, white = unsettled[moving], white.index_select(0, moving)
    return solved, len(unsettled) == 0


def _fixed_point(white: Tensor, rotation: Tensor) -> Tensor:
    """E[g(y) z^T] - E[g'(y)] Q for y = Q z. g(y) = tanh y = 2 t for t = sigmoid(2 y) - 1/2, which is far quicker."""
    t = ((2 * rotation).to(white.dtype) @ white).sigmoid_().sub_(0.5)
    slope = 1 - 4 * sum_of_squares(t) / white.shape[-1]
    return 2 * (t @ white.mT) / white.shape[-1] - slope[..., None] * rotation
