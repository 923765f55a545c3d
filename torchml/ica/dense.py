"""The loop that FastICA and natural-gradient ICA share."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.checks import count, positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.base import LinearICA, arrange
from torchml.ica.whitening import Whitening
from torchml.kernels import product
from torchml.learner import State, Steps

SAMPLE_VALUES = 2**25  # in the largest sample, which is held in memory


class Stage(NamedTuple):
    """A solver's turn on `size` rows, until the number that it reports as `error_name` is below `tol`."""

    iterate: Callable[[Data, State], Steps]
    size: int
    error_name: str
    tol: float
    max_iter: int


class DenseICA(LinearICA):
    """Whitening, then an iteration on a square matrix W, which `state["weights"]` holds in float64."""

    error_name: str  # of the reported number that `tol` bounds
    rough_tol: float  # ends a turn on a sample

    def __init__(self, n_components: int | None, center: bool, tol: float, max_iter: int) -> None:
        super().__init__()
        self.whitening = Whitening(n_components, center=center)
        self.n_components, self.center = self.whitening.n_components, center
        self.tol = positive("tol", tol)
        self.max_iter = count("max_iter", max_iter)

    def iterate(self, white: Data, state: State) -> Steps:
        """Improve `state["weights"]` once for each `yield`, for as long as that is possible."""
        raise NotImplementedError

    def warm_up(self, white: Data) -> list[Stage]:
        """What runs before `iterate` gets all the rows: rough directions need no more than samples of them."""
        enough, whole = max(40 * white.n_features, 2000), min(len(white), 4 * SAMPLE_VALUES // white.n_features)
        sizes = [whole // share for share in (64, 16, 4) if whole // share >= enough]
        return [Stage(self.iterate, size, self.error_name, self.rough_tol, 15) for size in sizes]

    def steps(self, data: Data, state: State) -> Steps:
        before = self.unmixing.double()
        for _ in self.whitening.learn(data, state.setdefault("whitening", {})):
            state.update(weights=self._start(before, data), warm=self.fitted, stage=-1, iteration=0)
        white = data.map(self.whitening).hold()
        stages = [] if state["warm"] else self.warm_up(white)
        stages.append(Stage(self.iterate, len(white), self.error_name, self.tol, self.max_iter))
        for number, stage in enumerate(stages):
            if number > state["stage"]:
                allowed = self.max_iter if stage is stages[-1] else self.max_iter // 2
                limit = min(state["iteration"] + stage.max_iter, allowed)
                state.update(stage=number, solver={}, error=math.inf, limit=limit)
            if number == state["stage"]:
                yield from self._run(stage, white, state)
        self._finish(white, state)

    def _run(self, stage: Stage, white: Data, state: State) -> Steps:
        solver = stage.iterate(white if stage.size == len(white) else _white_sample(white, stage.size), state)
        while state["error"] >= stage.tol and state["iteration"] < state["limit"] and (report := next(solver, None)):
            state.update(error=report[stage.error_name], iteration=state["iteration"] + 1)
            self.keep(unmixing=state["weights"] @ self.whitening.matrix.double())
            yield report

    def _start(self, unmixing: Tensor, data: Data) -> Tensor:
        rank = self.whitening.rank
        if len(unmixing) == rank:
            return unmixing @ self.whitening.colouring.double()
        if len(unmixing):
            raise InputError(f"the model has {len(unmixing)} components, but this data has rank {rank}: fit afresh")
        noise = torch.randn(rank, rank, generator=data.generator(), dtype=torch.float64)
        return torch.linalg.qr(noise).Q.to(data.device)

    def _finish(self, white: Data, state: State) -> None:
        weights = state["weights"] / state["weights"].norm(dim=1, keepdim=True)
        narrow = weights.to(white.dtype)
        (skew,) = white.reduce(lambda z: (product(z, narrow).pow_(3).sum(0),))
        order, signs = arrange(self.whitening.colouring.double() @ torch.linalg.inv(weights), skew)
        unmixing = (signs[:, None] * weights[order]) @ self.whitening.matrix.double()
        self.keep(unmixing=unmixing, has_converged=state["error"] < self.tol)
        if not self.converged:
            warnings.warn(f"{type(self).__name__} did not converge: {self.advice(state)}", stacklevel=1)

    def advice(self, state: State) -> str:
        return (
            f"after {state['iteration']} iterations the {self.error_name} is {state['error']:.2g}, above "
            f"tol={self.tol:g}. Raise max_iter or tol, or ask for fewer components if some are Gaussian"
        )


def inverse_root(matrix: Tensor) -> Tensor:
    """C^(-1/2) of a symmetric, positive matrix C."""
    values, vectors = torch.linalg.eigh(matrix)
    floor = values[-1] * 1e-14 + torch.finfo(values.dtype).tiny
    return (vectors * values.maximum(floor).rsqrt()) @ vectors.T


def _white_sample(white: Data, size: int) -> Data:
    """A sample that is itself white, by the smallest change. The solvers take E[z z^T] = I for granted."""
    sample = white.sample(size, size).hold()
    (moment,) = sample.reduce(lambda z: (z.T @ z,))
    correction = inverse_root(moment / size).to(white.dtype)
    return sample.map(lambda z: product(z, correction)).hold()
