"""ICA that follows a changing input."""

from typing import Self

import torch
from torch import Tensor

from torchml.errors import InputError
from torchml.ica import online
from torchml.ica.base import ICA
from torchml.ica.densities import signs_from
from torchml.ica.orthogonal import moved, polish
from torchml.nn.layer import learned
from torchml.nn.whitening import Decorrelation

# The fewest rows that the running means should rest on, however small the batches are.
FEWEST_ROWS, ROWS_PER_SOURCE = 2000, 100
HEAD_START = 10  # the first batches turn by this over their number, so that small ones find the sources soon
LEAST_CURVATURE = 0.1  # nearly Gaussian pairs are flatter than this, and a Newton step would spin them
LARGEST_TURN = 0.5  # radians in a batch, for any source


class ICALayer(Decorrelation):
    """Independent sources `y = W (x - mean)` of unit variance, with `W = Q C^(-1/2)`.

    In `train()`, each batch moves the running mean and covariance C, and turns the rotation Q by the natural gradient
    `G = E[g(y) y^T] - I` of the extended densities. Each pair's angle `G_ij - G_ji` is divided by its curvature, so
    that all pairs settle at the pace of `momentum`. The sources keep their order. The gradient takes W as a constant.

    Args:
        n_features: The size of the input along `dim`.
        dim: Where the features are: 1 for pictures.
        n_components: Separate only this many principal directions.
        momentum: The layer remembers about 1 / momentum batches, or more if they are small.
        eps: The share by which each variance is raised.
        sync: In a distributed job, learn from the batches of all ranks. Each must then call the layer in turn.

    >>> ICALayer(3, dim=1)(torch.rand(8, 3, 5, 5)).shape
    torch.Size([8, 3, 5, 5])
    """

    def __init__(
        self,
        n_features: int,
        dim: int = -1,
        *,
        n_components: int | None = None,
        momentum: float = 0.2,
        eps: float = 1e-5,
        sync: bool = True,
    ) -> None:
        super().__init__(n_features, dim, n_components, momentum, eps, sync)
        self.sign_evidence = learned(torch.zeros(self.n_components))

    @classmethod
    def from_learner(cls, ica: ICA, dim: int = -1, **options: object) -> Self:
        """A layer that in `eval()` gives what a fitted ICA does, and in `train()` goes on from there."""
        if not isinstance(ica, ICA):
            raise InputError(f"an ICALayer starts from an ICA, not from a {type(ica).__name__}")
        ica.check()
        return cls._of(ica.whitening.mean, ica.unmixing, ica.whitening.colouring, dim, **options)

    @property
    def unmixing(self) -> Tensor:
        """W, as (components, features)."""
        return self.matrix

    def learn(self, rows: Tensor) -> Tensor:
        if self.is_new_batch(rows):
            self._follow(rows)
        return self.fixed(rows)

    @torch.no_grad()
    def _follow(self, rows: Tensor) -> None:
        batch, _ = self.moments(rows)
        rows_to_remember = FEWEST_ROWS + ROWS_PER_SOURCE * self.n_components
        momentum = (batch.n_rows / rows_to_remember).clamp(max=self.momentum)
        root = self.track(batch, momentum)
        self.matrix.copy_(self.axes.double() @ root)
        pace = (HEAD_START / self.n_batches.double()).clamp(min=momentum).clamp(max=self.momentum)
        turn = self._turn(self.fixed(rows), batch.n_rows, pace)
        axes = polish(moved(self.axes.double(), turn))  # polished, or rounding would add up
        self.axes.copy_(axes)
        self.matrix.copy_(axes @ root)

    def _turn(self, y: Tensor, n_rows: Tensor, pace: Tensor) -> Tensor:
        """An antisymmetric matrix of angles."""

        def over_ranks(own_mean: Tensor) -> Tensor:
            return self.total(own_mean.double().nan_to_num(0, 0, 0) * (y.shape[0] / n_rows.clamp(min=1)))

        evidence = self.sign_evidence.double().lerp(online.sign_evidence(y, over_ranks), pace)
        self.sign_evidence.copy_(evidence)
        signs = signs_from(evidence).to(y.dtype)
        gradient = over_ranks(online.relative_gradient(y * online.row_damping(y), signs))
        curvature = (evidence.abs()[:, None] + evidence.abs()).clamp(min=LEAST_CURVATURE)
        turn = pace * (gradient.T - gradient) / curvature
        largest = torch.linalg.vector_norm(turn, dim=1).max()
        return turn * LARGEST_TURN / largest.clamp(min=LARGEST_TURN)
