"""Maximum-likelihood ICA by the natural gradient (Amari, Cichocki and Yang 1995)."""

import math
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml import kernels
from torchml.checks import one_of, positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica import lbfgs
from torchml.ica.contrasts import log_cosh_sum, sum_of_squares
from torchml.ica.dense import DenseICA, Stage
from torchml.ica.fastica import fixed_point_steps
from torchml.kernels import product
from torchml.learned import empty
from torchml.learner import State, Steps

HESSIAN_LIFE = 5  # iterations: it costs a pass of its own, and L-BFGS corrects it meanwhile
# The logarithms of the integrals of 1 / cosh y, exp(-y^2 / 2) / cosh y and exp(-y^2 / 2) cosh y.
LOG_Z, LOG_Z_SUPER, LOG_Z_SUB = math.log(math.pi), 0.619540, (math.log(2 * math.pi) + 1) / 2


def natural_gradient_step(
    unmixing: Tensor, x: Tensor, step_size: Tensor | float, signs: Tensor | None = None
) -> Tensor:
    """W + step_size (I - E[g(y) y^T]) W for y = W x, differentiable in all three.

    `x` is (samples, features) and centred. g is tanh or, given `signs` s, the extended y + s tanh y.

    >>> natural_gradient_step(torch.eye(2), torch.zeros(5, 2), 0.5)
    tensor([[1.5000, 0.0000],
            [0.0000, 1.5000]])
    """
    y = x @ unmixing.mT
    g = y.tanh() if signs is None else y + signs * y.tanh()
    return unmixing + step_size * (unmixing - g.mT @ y @ unmixing / x.shape[-2])


class Moments(NamedTuple):
    """The means over white data from which the loss and gradient at W follow, for any choice of densities."""

    weights: Tensor
    tanh_y: Tensor  # E[tanh(y) y^T]
    log_cosh: Tensor
    sech2: Tensor

    @classmethod
    def at(cls, weights: Tensor, white: Data) -> "Moments":
        narrow = weights.to(white.dtype)

        def sums(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            y = product(narrow, z)
            t = kernels.tanh(y)
            return product(t, z.T), sum_of_squares(t), log_cosh_sum(y, t)

        tanh_z, tanh2, log_cosh = (total / len(white) for total in white.reduce(sums))
        return cls(weights, tanh_z @ weights.T, log_cosh, 1 - tanh2)

    def signs(self) -> Tensor:
        """+1 for super-Gaussian components and -1 for sub-Gaussian (Lee, Girolami and Sejnowski 1999)."""
        return (self.sech2 * sum_of_squares(self.weights) - self.tanh_y.diagonal()).sign()

    def loss(self, signs: Tensor | None) -> Tensor:
        """-log|det W| - sum_i E[log p(y_i)]."""
        if signs is None:
            surprise = self.log_cosh + LOG_Z
        else:
            log_z = torch.where(signs < 0, LOG_Z_SUB, LOG_Z_SUPER)
            surprise = sum_of_squares(self.weights) / 2 + signs * self.log_cosh + log_z
        return surprise.sum() - torch.linalg.slogdet(self.weights).logabsdet

    def gradient(self, signs: Tensor | None) -> Tensor:
        """The relative gradient E[g(y) y^T] - I."""
        moment = self.tanh_y if signs is None else self.weights @ self.weights.T + signs[:, None] * self.tanh_y
        return moment - torch.eye(len(moment), dtype=moment.dtype, device=moment.device)


class NaturalGradientICA(DenseICA):
    """Minimises -log|det W| - sum_i E[log p(y_i)] along the relative gradient G = E[g(y) y^T] - I.

    Args:
        n_components: How many sources to find. By default, the rank of the data.
        extended: Choose g = y + tanh y or y - tanh y for each component, which also separates sub-Gaussian
            sources. Otherwise g = tanh.
        tol: Stop when max|G| is below this.
        max_iter: The most iterations.
        solver: "lbfgs" preconditions G (Ablin, Cardoso and Gramfort 2018). "fixed" is W <- W - step_size G W.
        step_size: Of the "fixed" solver and of `partial_fit`.
        center: Whether to subtract the mean.
    """

    error_name = "gradient"
    rough_tol = 3e-3

    def __init__(
        self,
        n_components: int | None = None,
        extended: bool = True,
        tol: float = 1e-5,
        max_iter: int = 1000,
        solver: str = "lbfgs",
        step_size: float = 0.01,
        center: bool = True,
    ) -> None:
        super().__init__(n_components, center, tol, max_iter)
        self.extended = extended
        self.solver = one_of("solver", solver, ("lbfgs", "fixed"))
        self.step_size = positive("step_size", step_size)
        self.sign_evidence = empty()  # its running mean, for `partial_fit`

    def warm_up(self, white: Data) -> list[Stage]:
        if self.solver == "fixed":
            return []
        # From a random start, FastICA's iteration finds the rough directions in the fewest passes.
        samples = super().warm_up(white)
        size = samples[0].size if samples else len(white)
        return [Stage(fixed_point_steps, size, "change", 1e-3, 15), *samples]

    def iterate(self, white: Data, state: State) -> Steps:
        search = self._lbfgs_step if self.solver == "lbfgs" else self._fixed_step
        solver = state["solver"]
        here: Moments | None = Moments.at(state["weights"], white)
        assert here is not None
        while True:
            signs = here.signs() if self.extended else None
            if (here := search(here, signs, white, solver)) is None:
                return
            state["weights"] = here.weights
            gradient = here.gradient(here.signs() if self.extended else None)
            loss, largest = torch.stack([here.loss(signs), gradient.abs().max()]).tolist()
            yield {"loss": loss, "gradient": largest}

    def _fixed_step(self, here: Moments, signs: Tensor | None, white: Data, solver: State) -> Moments | None:
        there = Moments.at(here.weights - self.step_size * here.gradient(signs) @ here.weights, white)
        solver["diverged"] = not there.loss(signs) <= here.loss(signs) + 1e-3
        return None if solver["diverged"] else there

    def _lbfgs_step(self, here: Moments, signs: Tensor | None, white: Data, solver: State) -> Moments | None:
        if "memory" not in solver or (signs is not None and not signs.equal(solver["signs"])):
            solver.update(memory=[], signs=signs, age=0)  # other densities are another loss
        if solver["age"] % HESSIAN_LIFE == 0:
            solver["hessian"] = _hessian(here.weights, signs, white)
        solver["age"] += 1
        loss, gradient = here.loss(signs), here.gradient(signs)
        memory: lbfgs.Memory
        for memory in (solver["memory"], []):
            move = lbfgs.direction(gradient, memory, partial(_solve_blocks, solver["hessian"]))
            for _ in range(10):
                there = Moments.at(here.weights + move @ here.weights, white)
                rise, new_gradient = there.loss(signs) - loss, there.gradient(signs)
                # Near the optimum float32 cannot tell the losses apart, but the slopes at both ends can.
                if (rise < 0) | ((rise < 1e-6) & (((gradient + new_gradient) * move).sum() < 0)):
                    solver["memory"] = lbfgs.remember(memory, move, new_gradient - gradient)
                    return there
                move = move / 2
        return None

    def advice(self, state: State) -> str:
        if state.get("solver", {}).get("diverged"):
            return f"the loss rose with step_size={self.step_size:g}. Lower it"
        return super().advice(state)

    @torch.no_grad()
    def partial_fit(self, batch: Any) -> "NaturalGradientICA":
        """One step of the fixed rule on the next mini-batch of a stream. The first batch also sets the whitening.

        The sources keep their order as they are tracked, and have the scale that their density prefers.
        """
        data = self.read(batch)
        if not self.fitted:
            self.to(data.device, data.dtype).whitening.fit_to(data)
            self.keep(unmixing=self.whitening.matrix)
        x = data[:].to(self.unmixing) - self.whitening.mean
        y = x @ self.unmixing.T
        evidence = (1 - y.tanh() ** 2).mean(0) * y.square().mean(0) - (y * y.tanh()).mean(0)
        evidence = self.sign_evidence.lerp(evidence, 0.05) if len(self.sign_evidence) else evidence
        new = natural_gradient_step(self.unmixing, x, self.step_size, evidence.sign() if self.extended else None)
        if not new.isfinite().all():
            raise InputError(f"the weights overflowed with step_size={self.step_size:g}: lower it")
        self.whitening.keep(mean=self.whitening.mean + self.center * min(self.step_size, 1) * x.mean(0))
        self.keep(unmixing=new, sign_evidence=evidence, has_converged=False)
        return self


def _hessian(weights: Tensor, signs: Tensor | None, white: Data) -> Tensor:
    """h_ij = E[g'(y_i) y_j^2], raised until each block [[h_ij, 1], [1, h_ji]] is safely positive."""
    narrow = weights.to(white.dtype)

    def sums(z: Tensor) -> tuple[Tensor, Tensor]:
        y = product(narrow, z)
        tanh2, y2 = kernels.tanh(y).square_(), y.square_()
        return product(tanh2, y2), y2.sum(1)

    tanh2_y2, y2 = (total / len(white) for total in white.reduce(sums))
    h = y2 - tanh2_y2 if signs is None else y2 + signs[:, None] * (y2 - tanh2_y2)
    smallest = (h + h.T - ((h - h.T).square() + 4).sqrt()) / 2
    return h + (0.01 - smallest).clamp(min=0).fill_diagonal_(0)


def _solve_blocks(h: Tensor, gradient: Tensor) -> Tensor:
    """Solve h_ij D_ij + D_ji = G_ij for D."""
    solution = (gradient * h.T - gradient.T) / (h * h.T - 1)
    return solution.diagonal_scatter(gradient.diagonal() / (h.diagonal() + 1))
