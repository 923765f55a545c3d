"""The loop that FastICA, natural-gradient ICA and adaptive ICA share."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.checks import count, positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica import format1
from torchml.ica.base import LinearICA, arrange
from torchml.ica.orthogonal import inverse_root
from torchml.ica.passes import means, working_copy
from torchml.kernels import product
from torchml.learner import State, Steps

SAMPLE_SHARES = (64, 16, 4)  # the samples hold one row in so many
SAMPLE_VALUES = 2**25  # in the largest sample, which is held in memory
FEWEST_ROWS = 2000  # in a sample, and at least so many for each signal, or its directions are mostly noise
FEWEST_ROWS_A_SIGNAL = 40
ROUGH_ITERATIONS = 15  # on a sample: later ones only fit its noise


class Stage(NamedTuple):
    """A solver's turn on `size` rows of `dtype`, until the number that it reports as `error_name` is below `tol`."""

    iterate: Callable[[Data, State, float], Steps]
    size: int
    error_name: str
    tol: float
    max_iter: int
    dtype: torch.dtype = torch.float32


class DenseICA(LinearICA):
    """Whitening, then an iteration on a square matrix W, which `state["weights"]` holds in float64.

    White data needs few digits, so the passes are in float32 for as long as that makes progress.
    """

    error_name: str  # of the reported number that `tol` bounds
    rough_tol: float  # ends a turn on a sample
    float32_tol: float  # the smallest that is asked of float32 passes when the data has more digits

    def __init__(self, n_components: int | None, center: bool, tol: float, max_iter: int, robust: bool) -> None:
        super().__init__()
        self.n_components = self.whitening.n_components = count("n_components", n_components)
        self.center = self.whitening.center = center
        self.tol = positive("tol", tol)
        self.max_iter = count("max_iter", max_iter)
        self.robust = robust

    def iterate(self, white: Data, state: State, tol: float) -> Steps:
        """Improve `state["weights"]` once for each `yield`, for as long as that is possible."""
        raise NotImplementedError

    def first_weights(self, noise: Tensor) -> Tensor:
        """An orthogonal W to start from, given a matrix of standard normal noise."""
        return torch.linalg.qr(noise).Q

    def tolerance(self, n_rows: int) -> float:
        """The error below which a fit on so many rows has converged."""
        return self.tol

    def warm_up(self, white: Data) -> list[Stage]:
        """What runs before `iterate` gets all the rows: rough directions need no more than samples of them."""
        enough = max(FEWEST_ROWS_A_SIGNAL * white.n_features, FEWEST_ROWS)
        whole = min(len(white), min(SAMPLE_SHARES) * SAMPLE_VALUES // white.n_features)
        sizes = [whole // share for share in SAMPLE_SHARES if whole // share >= enough]
        return [Stage(self.iterate, size, self.error_name, self.rough_tol, ROUGH_ITERATIONS) for size in sizes]

    def main_stages(self, white: Data) -> list[Stage]:
        """The turns on all the rows. Each runs only if the one before it has not reached `tol`."""
        tol = self.tolerance(len(white))
        exact = Stage(self.iterate, len(white), self.error_name, tol, self.max_iter, white.dtype)
        if white.dtype == torch.float32:
            return [exact]
        return [exact._replace(tol=max(tol, self.float32_tol), dtype=torch.float32), exact]

    def steps(self, data: Data, state: State) -> Steps:
        data = self.usable_rows(data, state)
        before = self.unmixing.double()
        for _ in self.whitening.learn(data, state.setdefault("whitening", {})):
            state.update(weights=self._start(before, data), warm=self.fitted, stage=-1, iteration=0)
        white = data.map(self.whitening)
        rough = [] if state["warm"] else self.warm_up(white)
        tol = self.tolerance(len(white))
        copy = None
        for number, stage in enumerate([*rough, *self.main_stages(white)]):
            if number < state["stage"]:
                continue
            if number > state["stage"]:
                self._begin(number, stage, state, is_rough=number < len(rough))
            if copy is None or copy.dtype != stage.dtype:
                copy = working_copy(white, stage.dtype)
            yield from self._run(stage, copy, state)
            if number >= len(rough) and (state["error"] < tol or state["iteration"] >= self.max_iter):
                break
        assert copy is not None
        self._finish(copy, state)

    def cut_short(self, state: State) -> bool:
        state["iteration"] = self.max_iter
        return True

    def _start(self, unmixing: Tensor, data: Data) -> Tensor:
        rank = self.whitening.rank
        if len(unmixing) == rank:
            return unmixing @ self.whitening.colouring.double()
        if len(unmixing):
            raise InputError(f"the model has {len(unmixing)} components, but this data has rank {rank}: fit afresh")
        noise = torch.randn(rank, rank, generator=data.generator(), dtype=torch.float64)
        return self.first_weights(noise.to(data.device))

    def _begin(self, number: int, stage: Stage, state: State, is_rough: bool) -> None:
        allowed = self.max_iter // 2 if is_rough else self.max_iter  # half are kept for all the rows
        limit = min(state["iteration"] + stage.max_iter, allowed)
        state.update(stage=number, solver={}, error=math.inf, limit=limit)

    def _run(self, stage: Stage, white: Data, state: State) -> Steps:
        rows = white if stage.size == len(white) else _white_sample(white, stage.size)
        solver = stage.iterate(rows, state, stage.tol)
        while state["error"] >= stage.tol and state["iteration"] < state["limit"]:
            report = next(solver, None)
            if report is None:
                return
            state.update(error=report[stage.error_name], iteration=state["iteration"] + 1)
            matrix = self.whitening.matrix
            self.keep(unmixing=state["weights"].to(matrix.dtype) @ matrix)
            yield report

    def _finish(self, white: Data, state: State) -> None:
        weights = normalize(state["weights"], dim=1)
        (skew,) = means(white, weights, lambda y, _: [y.pow_(3).sum(1)])
        mixing = torch.linalg.solve(weights, self.whitening.colouring.double(), left=False)
        order, signs = arrange(mixing, skew)
        unmixing = (signs[:, None] * weights[order]) @ self.whitening.matrix.double()
        self.keep(unmixing=unmixing, has_converged=state["error"] < self.tolerance(len(white)))
        if not self.converged:
            warnings.warn(f"{type(self).__name__} did not converge: {self.advice(state)}", stacklevel=1)

    def advice(self, state: State) -> str:
        return (
            f"after {state['iteration']} iterations the {self.error_name} is {state['error']:.2g}, above "
            f"tol={self.tol:g}. Raise max_iter or tol, or ask for fewer components if some are Gaussian"
        )

    def migrate_state(self, state: State) -> None:
        format1.migrate_dense_state(state)


def _white_sample(white: Data, size: int) -> Data:
    """A sample that is itself white, by the smallest change. The solvers take E[z z^T] = I for granted."""
    sample = white.sample(size, size).hold()
    (moment,) = sample.reduce(lambda z: (z.T @ z,))
    correction = inverse_root(moment / size).to(white.dtype)
    return sample.map(lambda z: product(z, correction)).hold()
