"""Minimising -log|det W| - sum_i E[log p(y_i)] along the relative gradient G = E[g(y) y^T] - I, for any densities."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.ica import hessian, lbfgs
from torchml.ica.densities import Density, Point
from torchml.ica.orthogonal import moved
from torchml.learner import State, Steps

LARGEST_MOVE = 0.5  # radians: a pair's loss repeats every quarter turn, so no model of it holds further
LINE_TRIALS = 10
LOSS_RESOLUTION = 1e-5  # of float32 passes: a smaller change of the loss is read from the slopes at both ends
ALLOWED_RISE = 1e-3  # of the loss in a fixed step, before it counts as diverging


class Step(NamedTuple):
    """A move that was tried, with all the numbers about it, which are read from the device at once."""

    there: Point
    move: Tensor
    change: Tensor  # of the gradient
    loss: float
    largest_gradient: float
    largest_move: float
    first_slope: float  # of the loss along the move
    last_slope: float


def lbfgs_steps(white: Data, state: State, family: type[Density], tol: float) -> Steps:
    """Preconditioned L-BFGS, between refits of the densities. It ends when `white`'s precision allows no progress.

    A gradient below `tol` is reported only under densities that were fitted at that very point.
    """
    solver = state["solver"]

    def adopt(density: Density, here: Point, h: Tensor) -> tuple[Density, Point]:
        solver.update(density=density.parameters, hessian=hessian.made_positive(h), age=0)
        return density, here

    if solver:  # a resumed fit
        density = family(solver["density"])
        here = density.measure(state["weights"], white)
    else:
        density, here = adopt(*family.fit(state["weights"], white))
        solver["memory"] = []
    while True:
        step = _search(density, here, white, solver)
        is_stuck = step is None or step.largest_move < torch.finfo(white.dtype).eps
        if step is not None:
            here = step.there
            report = {"loss": step.loss, "gradient": step.largest_gradient}
            solver["age"] += 1
        if is_stuck or report["gradient"] < tol:
            density, here = adopt(*density.refit(here, white))
            report = _report(here)
        elif solver["age"] >= density.life:
            density, here = adopt(*density.refit(here, white))
        state["weights"] = here.weights
        yield report
        if is_stuck:
            return


def fixed_steps(white: Data, state: State, family: type[Density], step_size: float) -> Steps:
    """W <- W - step_size G W, for as long as the loss does not rise."""
    density, here, _ = family.fit(state["weights"], white)
    while True:
        there = density.measure(here.weights - step_size * here.gradient() @ here.weights, white)
        if not there.loss() <= here.loss() + ALLOWED_RISE:  # NaN fails too
            state["solver"]["diverged"] = True
            return
        here = there
        if density.parameters.numel():
            density, here, _ = density.refit(here, white)
        state["weights"] = here.weights
        yield _report(here)


def _report(here: Point) -> dict[str, float]:
    loss, largest = torch.stack([here.loss(), here.gradient().abs().max()]).tolist()
    return {"loss": loss, "gradient": largest}


def _search(density: Density, here: Point, white: Data, solver: State) -> Step | None:
    """A step that lowers the loss: along the L-BFGS direction or, failing that, the preconditioned gradient."""
    precondition = partial(hessian.solve_blocks, solver["hessian"])
    memories: list[lbfgs.Memory] = [solver["memory"], []] if solver["memory"] else [[]]
    for memory in memories:
        move = lbfgs.direction(here.gradient(), memory, precondition)
        move = move * (LARGEST_MOVE / move.abs().max()).clamp(max=1)
        for _ in range(LINE_TRIALS):
            step, rise = _try(density, here, move, white)
            if rise < 0:
                solver["memory"] = lbfgs.remember(memory, move, step.change, step.last_slope - step.first_slope)
                return step
            move = move * _shortening(step.first_slope, rise)
    return None


def _try(density: Density, here: Point, move: Tensor, white: Data) -> tuple[Step, float]:
    """The step, and how much the loss rises by it."""
    there = density.measure(moved(here.weights, move), white)
    before, after = here.gradient(), there.gradient()
    numbers = [there.loss(), after.abs().max(), move.abs().max(), (before * move).sum(), (after * move).sum()]
    first_loss, *read = torch.stack([here.loss(), *numbers]).tolist()
    step = Step(there, move, after - before, *read)
    rise = step.loss - first_loss
    if abs(rise) < LOSS_RESOLUTION:
        rise = (step.first_slope + step.last_slope) / 2
    return step, rise


def _shortening(slope: float, rise: float) -> float:
    """Where a parabola with that first slope and rise is lowest, kept between a tenth and half of the move."""
    if slope >= 0 or not math.isfinite(rise):
        return 0.1
    return min(max(slope / (2 * (slope - rise)), 0.1), 0.5)
