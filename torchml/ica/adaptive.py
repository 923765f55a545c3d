"""ICA that learns each source's density."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.data import Data
from torchml.ica.dense import DenseICA, Stage
from torchml.ica.densities import Extended
from torchml.ica.flat import flat_stage
from torchml.ica.learned_density import LearnedDensity
from torchml.ica.likelihood import lbfgs_steps
from torchml.ica.orthogonal import moved
from torchml.learner import State, Steps

START_ANGLE = 0.3  # radians: about how far the seed turns each source from its channel
START_TOL = 1e-3  # of the gradient under fixed densities, before they are learned
START_ITERATIONS = 60


class AdaptiveICA(DenseICA):
    """The ICA that separates best, since it assumes nothing about the shapes of the sources.

    It minimises their mutual information, `sum_i H(y_i) - log|det W|`.
    It is `NaturalGradientICA` with each source's density fitted to that source every few iterations,
    so it also separates skewed sources and those with several peaks.

    Args:
        n_components: How many sources to find. By default, the rank of the data.
        tol: Stop when `max|E[g(y) y^T] - I|` is below this, for scores that were just fitted.
            It counts as 1 / rows if it is less than that.
        max_iter: The most iterations.
        center: Whether to subtract the mean.
        robust: Whether to leave flat stretches and wild rows out of the fit. See `left_out`.
    """

    error_name = "gradient"
    rough_tol = 3e-3
    float32_tol = 1e-6

    def __init__(
        self,
        n_components: int | None = None,
        tol: float = 2e-4,
        max_iter: int = 1000,
        center: bool = True,
        robust: bool = True,
    ) -> None:
        super().__init__(n_components, center, tol, max_iter, robust)

    def tolerance(self, n_rows: int) -> float:
        """A row that crosses into the next cell of a histogram makes the gradient jump by nearly its own share."""
        return max(self.tol, 1 / n_rows)

    def first_weights(self, noise: Tensor) -> Tensor:
        """Near the white signals that are most like the channels. On EEG, a random start ends in poorer minima."""
        rank = len(noise)
        channels = normalize(self.whitening.colouring.double(), dim=1)
        evenly = torch.arange(rank, device=noise.device) * len(channels) // rank
        left, _, right = torch.linalg.svd(channels[evenly])
        return moved(left @ right, START_ANGLE * (noise - noise.T) / (2 * rank) ** 0.5)

    def warm_up(self, white: Data) -> list[Stage]:
        """A rough fit with the extended densities. It is cheaper, and keeps sub-Gaussian sources apart."""
        samples = [stage._replace(iterate=_extended_steps) for stage in super().warm_up(white)]
        whole = Stage(_extended_steps, len(white), self.error_name, START_TOL, START_ITERATIONS)
        return [*samples, whole, flat_stage(white)]

    def iterate(self, white: Data, state: State, tol: float) -> Steps:
        return lbfgs_steps(white, state, LearnedDensity, tol)


def _extended_steps(white: Data, state: State, tol: float) -> Steps:
    return lbfgs_steps(white, state, Extended, tol)
