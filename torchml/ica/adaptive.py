"""ICA that learns each source's density."""

from torchml.data import Data
from torchml.ica.dense import DenseICA, Stage
from torchml.ica.densities import Extended
from torchml.ica.fastica import rough_start
from torchml.ica.learned_density import LearnedDensity
from torchml.ica.likelihood import lbfgs_steps
from torchml.learner import State, Steps

START_TOL = 1e-3  # of the gradient under fixed densities, before they are learned
START_ITERATIONS = 60


class AdaptiveICA(DenseICA):
    """Minimises the sources' mutual information, sum_i H(y_i) - log|det W|, with no assumption about their shapes.

    It is `NaturalGradientICA` with each source's density fitted to that source every few iterations,
    so it also separates skewed sources and those with several peaks.

    Args:
        n_components: How many sources to find. By default, the rank of the data.
        tol: Stop when max|E[g(y) y^T] - I| is below this, for scores that were just fitted.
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
        tol: float = 3e-4,
        max_iter: int = 1000,
        center: bool = True,
        robust: bool = True,
    ) -> None:
        super().__init__(n_components, center, tol, max_iter, robust)

    def warm_up(self, white: Data) -> list[Stage]:
        """A rough fit with the extended densities. Learned ones, started any earlier, end in poorer local minima."""
        samples = [stage._replace(iterate=_extended_steps) for stage in super().warm_up(white)]
        whole = Stage(_extended_steps, len(white), self.error_name, START_TOL, START_ITERATIONS)
        return [rough_start(white, samples), *samples, whole]

    def iterate(self, white: Data, state: State, tol: float) -> Steps:
        return lbfgs_steps(white, state, LearnedDensity, tol)


def _extended_steps(white: Data, state: State, tol: float) -> Steps:
    return lbfgs_steps(white, state, Extended, tol)
