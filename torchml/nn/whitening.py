"""Whitening by the statistics of a batch, or by their running means."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from torchml import checks
from torchml.errors import InputError
from torchml.ica.gradients import differentiable_inverse_root
from torchml.ica.orthogonal import decorrelate, inverse_root
from torchml.ica.whitening import Whitening
from torchml.nn.layer import Layer, is_replay, learned

SILENCE = 1e-3  # of eps times the mean variance: bounds the gain of a feature that has nearly died out
ROUNDING = 1e-13  # of a feature's mean: a smaller spread is what float64 leaves of a constant
ROWS_PER_FEATURE = 2  # with fewer, some directions hardly vary by chance, and new rows would be huge along them
SETTLED = 10**6  # batches or rows: after so many, the start is over


class Moments(NamedTuple):
    """Of a batch, over all ranks. They are in float64."""

    n_rows: Tensor
    mean: Tensor
    covariance: Tensor

    def is_usable(self) -> Tensor:
        """A batch that overflowed, as some do in mixed precision, must teach nothing."""
        return self.covariance.sum().isfinite() & (self.n_rows > 0)


class Decorrelation(Layer):
    """y = matrix (x - mean), with matrix = axes covariance^(-1/2) from running moments. `axes` has orthonormal rows."""

    def __init__(
        self, n_features: int, dim: int, n_components: int | None, momentum: float, eps: float, sync: bool
    ) -> None:
        super().__init__(n_features, dim, momentum, sync)
        self.n_components = checks.count("n_components", n_components) or n_features
        if self.n_components > n_features:
            raise InputError(f"n_components must be at most n_features={n_features}, not {n_components}")
        self.eps = checks.positive("eps", eps)
        self.n_rows = nn.Buffer(torch.tensor(0))
        self.mean = learned(torch.zeros(n_features))
        self.covariance = learned(torch.eye(n_features))
        self.axes = learned(torch.eye(self.n_components, n_features))
        self.matrix = learned(torch.eye(self.n_components, n_features))

    @classmethod
    def _of(cls, mean: Tensor, matrix: Tensor, colouring: Tensor, dim: int, **options: object) -> Self:
        """The layer that gives matrix (x - mean), for data whose covariance is colouring colouring^T."""
        layer = cls(len(mean), dim, n_components=len(matrix), **options).to(mean)  # type: ignore[arg-type]
        directions, spreads, _ = torch.linalg.svd(colouring.double(), full_matrices=False)
        root = (directions * spreads) @ directions.T
        layer.mean.copy_(mean)
        layer.covariance.copy_(root @ root)
        layer.axes.copy_(decorrelate(matrix.detach().double() @ root))
        layer.matrix.copy_(matrix.detach())
        layer.n_batches.fill_(SETTLED)
        layer.n_rows.fill_(SETTLED)
        return layer

    def forward(self, x: Tensor) -> Tensor:
        """`x` with `n_components` outputs in place of its features. In `train()` the layer also learns from it."""
        rows, positions = self.rows_of(x)
        with torch.autocast(x.device.type, enabled=False):
            outputs = self.learn(rows) if self.training else self.fixed(rows)
        return self.like(x, outputs, positions)

    def learn(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def fixed(self, rows: Tensor) -> Tensor:
        """The matrix is copied, because the next batch changes it in place, perhaps before the backward pass."""
        return (rows - self.mean.to(rows.dtype)) @ self.matrix.to(rows.dtype, copy=True).T

    def moments(self, rows: Tensor) -> tuple[Moments, Tensor]:
        """Also the rows about their mean."""
        own_sums = rows.sum(0, dtype=torch.float64)  # so that a constant feature becomes exactly 0
        sums = self.total(torch.cat([own_sums, own_sums.new_full((1,), rows.shape[0])]))
        n_rows = sums[-1].detach()
        mean = sums[:-1] / n_rows.clamp(min=1)
        centred = rows - mean.to(rows.dtype)
        covariance = self.total((centred.T @ centred).double()) / n_rows.clamp(min=1)
        return Moments(n_rows, mean, covariance), centred

    def ridged(self, mean: Tensor, covariance: Tensor) -> Tensor:
        """Safely positive. The ridge follows each feature's own scale, and a constant one gets the others' scale."""
        covariance = covariance.where(covariance.sum().isfinite(), 0)
        variances = covariance.diagonal()
        varies = variances > (ROUNDING * mean).square()
        typical = variances.mean().where(varies.any(), 1)
        ridge = self.eps * (variances + SILENCE * typical)
        return covariance + torch.diag(ridge.where(varies, typical))

    @torch.no_grad()
    def track(self, batch: Moments, momentum: Tensor | float) -> Tensor:
        """Add the batch to the running moments, in which the first batches count equally. Gives covariance^(-1/2)."""
        is_usable = batch.is_usable()
        share = (1 / (self.n_batches + 1).double()).clamp(min=momentum)
        mean, covariance = self.mean.double(), self.covariance.double()
        shift = batch.mean - mean
        pooled = covariance.lerp(batch.covariance, share) + share * (1 - share) * shift.outer(shift)
        covariance = pooled.where(is_usable, covariance)
        mean = (mean + share * shift).where(is_usable, mean)
        self.mean.copy_(mean)
        self.covariance.copy_(covariance)
        self.n_batches.add_(is_usable.long())
        self.n_rows.add_(batch.n_rows.where(is_usable, 0).long())
        if self.n_components < self.n_features:
            self._follow_principal_axes(covariance)
        knows_correlations = self.n_rows >= ROWS_PER_FEATURE * self.n_components
        trusted = covariance.where(knows_correlations, covariance.diagonal().diag())
        return inverse_root(self.ridged(mean, trusted))

    def _follow_principal_axes(self, covariance: Tensor) -> None:
        """The smallest turn that brings the axes into the principal subspace, so that each output keeps its meaning."""
        principal = torch.linalg.eigh(covariance).eigenvectors[:, -self.n_components :]
        left, _, right = torch.linalg.svd(self.axes.double() @ principal)
        self.axes.copy_(left @ right @ principal.T)


class WhiteningLayer(Decorrelation):
    """Batch normalisation that also removes correlations: `y = C^(-1/2) (x - mean)` (Huang et al. 2018).

    In `train()` the mean and C are the batch's, and the gradient passes through them. `eval()` uses running ones.

    Args:
        n_features: The size of the input along `dim`. A batch should have several times as many rows.
        dim: Where the features are: 1 for pictures.
        n_components: Keep only this many principal directions.
        momentum: The share of the running moments that each batch replaces.
        eps: The share by which each variance is raised.
        sync: In a distributed job, the batch is that of all ranks. Each must then call the layer in turn.

    >>> y = WhiteningLayer(2)(torch.randn(100, 2) @ torch.tensor([[1.0, 3.0], [0.0, 2.0]]))
    >>> torch.allclose(y.T @ y / 100, torch.eye(2), atol=1e-3)
    True
    """

    def __init__(
        self,
        n_features: int,
        dim: int = -1,
        *,
        n_components: int | None = None,
        momentum: float = 0.1,
        eps: float = 1e-5,
        sync: bool = True,
    ) -> None:
        super().__init__(n_features, dim, n_components, momentum, eps, sync)

    @classmethod
    def from_learner(cls, whitening: Whitening, dim: int = -1, **options: object) -> Self:
        """A layer that in `eval()` gives what a fitted `Whitening` does, and in `train()` goes on from there."""
        if not isinstance(whitening, Whitening):
            raise InputError(f"a WhiteningLayer starts from a Whitening, not from a {type(whitening).__name__}")
        whitening.check()
        return cls._of(whitening.mean, whitening.matrix, whitening.colouring, dim, **options)

    def learn(self, rows: Tensor) -> Tensor:
        batch, centred = self.moments(rows)
        if not is_replay():
            running_root = self.track(batch, self.momentum)
            self.matrix.copy_(self.axes.double() @ running_root)
        axes = self.axes.to(torch.float64, copy=True)
        matrix = axes @ differentiable_inverse_root(self.ridged(batch.mean, batch.covariance))
        return centred @ matrix.to(rows.dtype).T
