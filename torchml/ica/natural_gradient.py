"""Maximum-likelihood ICA by the natural gradient (Amari, Cichocki and Yang 1995)."""

from typing import Any, Self

import torch
from torch import Tensor

from torchml.checks import one_of, positive
from torchml.data import Data
from torchml.ica import online
from torchml.ica.dense import DenseICA, Stage
from torchml.ica.densities import Extended, Sech, signs_from
from torchml.ica.fastica import rough_start
from torchml.ica.flat import flat_stage
from torchml.ica.likelihood import fixed_steps, lbfgs_steps
from torchml.ica.screening import kept_rows, screen
from torchml.learned import empty
from torchml.learner import State, Steps

EVIDENCE_RATE = 0.05  # the weight of a batch in the running evidence for each source's sign
ROWS_TO_SETTLE = 2  # for each feature: fewer whiten badly, or lose a direction, so their whitening is done again
LARGEST_GAIN = 1e3  # of a source over the first whitening, or a dead channel's weights would grow without end


class NaturalGradientICA(DenseICA):
    """Maximum-likelihood ICA (Amari, Cichocki and Yang 1995), which can also follow a stream.

    It minimises `-log|det W| - sum_i E[log p(y_i)]` along the relative gradient `G = E[g(y) y^T] - I`.

    Args:
        n_components: How many sources to find. By default, the rank of the data.
        extended: Choose `g = y + tanh y` or `y - tanh y` for each component, which also separates sub-Gaussian
            sources. Otherwise `g = tanh`.
        tol: Stop when `max|G|` is below this.
        max_iter: The most iterations.
        solver: "lbfgs" preconditions G (Ablin, Cardoso and Gramfort 2018). "fixed" is `W <- W - step_size G W`.
        step_size: Of the "fixed" solver and of `partial_fit`.
        center: Whether to subtract the mean.
        robust: Whether to leave flat stretches and wild rows out of the fit. See `left_out`.
    """

    error_name = "gradient"
    rough_tol = 3e-3
    float32_tol = 1e-6

    def __init__(
        self,
        n_components: int | None = None,
        extended: bool = True,
        tol: float = 1e-5,
        max_iter: int = 1000,
        solver: str = "lbfgs",
        step_size: float = 0.01,
        center: bool = True,
        robust: bool = True,
    ) -> None:
        super().__init__(n_components, center, tol, max_iter, robust)
        self.extended = extended
        self.solver = one_of("solver", solver, ("lbfgs", "fixed"))
        self.step_size = positive("step_size", step_size)
        self.sign_evidence = empty()  # its running mean, for `partial_fit`
        self._waiting: Tensor | None = None  # the first rows of a stream, until there are enough to settle on

    def warm_up(self, white: Data) -> list[Stage]:
        if self.solver == "fixed":
            return []
        samples = super().warm_up(white)
        stages = [rough_start(white, samples), *samples]
        return [*stages, flat_stage(white)] if self.extended else stages

    def main_stages(self, white: Data) -> list[Stage]:
        stages = super().main_stages(white)
        return stages[-1:] if self.solver == "fixed" else stages  # the published rule, to the data's last digit

    def iterate(self, white: Data, state: State, tol: float) -> Steps:
        family = Extended if self.extended else Sech
        if self.solver == "fixed":
            return fixed_steps(white, state, family, self.step_size)
        return lbfgs_steps(white, state, family, tol)

    def steps(self, data: Data, state: State) -> Steps:
        self._waiting = None  # or a later `partial_fit` would start over from those rows
        return super().steps(data, state)

    def advice(self, state: State) -> str:
        if state.get("solver", {}).get("diverged"):
            return f"the loss rose with step_size={self.step_size:g}. Lower it"
        return super().advice(state)

    def partial_fit(self, batch: Any) -> Self:
        """One step of the fixed rule on the next mini-batch of a stream. The first rows also set the whitening.

        The sources keep their order as they are tracked, and have the scale that their density prefers.
        Rows with NaN and stretches that stand still are skipped, and a wild row counts as a merely loud one.
        """
        with self.learning_from(batch) as data:
            x = _moving_rows(data[:])
            if not self.fitted or self._waiting is not None:
                x = self._start_stream(x)
            if len(x):
                self._track(x.to(self.unmixing.dtype))
        return self

    def _start_stream(self, x: Tensor) -> Tensor:
        """Whiten by all the rows so far, and give them. While they are too few for that, give none."""
        if self._waiting is not None:
            x = torch.cat([self._waiting.to(x), x])
        size = self.n_components or x.shape[1]
        if len(x) <= size:
            self._waiting = x.clone()
            return x[:0]
        data = Data.of(x)
        self.whitening.fit_to(kept_rows(data, screen(data, self.robust)))
        self.keep(unmixing=self.whitening.matrix, sign_evidence=empty())
        self._waiting = x.clone() if len(x) <= ROWS_TO_SETTLE * size else None
        return x

    def _track(self, x: Tensor) -> None:
        centred = x - self.whitening.mean
        y = centred @ self.unmixing.T
        evidence = online.sign_evidence(y)
        if len(self.sign_evidence):
            evidence = self.sign_evidence.lerp(evidence, EVIDENCE_RATE)
        signs = signs_from(evidence) if self.extended else None
        unmixing = online.stable_step(self.unmixing, y, self.step_size, signs)
        gains = (unmixing @ self.whitening.colouring).norm(dim=1, keepdim=True)
        unmixing = unmixing * (LARGEST_GAIN / gains).clamp(max=1)
        self.keep(unmixing=unmixing, sign_evidence=evidence, has_converged=False)
        if self.center:
            drift = (centred * online.row_damping(y)).mean(0)
            self.whitening.keep(mean=self.whitening.mean + min(self.step_size, 1) * drift)

    def reset(self) -> None:
        super().reset()
        self._waiting = None


def _moving_rows(x: Tensor) -> Tensor:
    """The rows that have no NaN, and are not inside a stretch of one repeated row."""
    x = x[~x.isnan().any(1)]
    if len(x) < 2:
        return x
    moves = x.diff(dim=0).any(1)
    borders_a_move = torch.cat([moves[:1], moves]) | torch.cat([moves, moves[-1:]])
    return x[borders_a_move]
