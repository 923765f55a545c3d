"""What every ICA model offers, and the loop that the dense solvers share."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.ica.whitening import Whitening
from torchml.kernels import product
from torchml.learner import Figure, Learner, State, Steps, View, count, empty, frozen, positive


class ICA(Learner):
    """Sources s = unmixing (x - mean): of unit variance, with positive skew, ordered by variance explained."""

    whitening: Whitening
    unmixing: Tensor

    @property
    def mixing(self) -> Tensor:
        """(features, components): how each source shows in the input. It follows `unmixing` when that is tuned."""
        self.check()
        colouring = self.whitening.colouring.double()
        mixing = torch.linalg.solve(self.unmixing.double() @ colouring, colouring, left=False)
        return mixing.to(self.whitening.colouring.dtype)

    @property
    def explained(self) -> Tensor:
        """Each component's share of the input's variance."""
        power = self.mixing.double().square().sum(0)
        return (power / power.sum()).to(self.whitening.explained) * self.whitening.explained.sum()

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        return product((x - self.whitening.mean).to(self.unmixing.dtype), self.unmixing)

    def inverse(self, sources: Tensor) -> Tensor:
        mixing = self.mixing
        if sources.shape[-1] != mixing.shape[1]:
            raise ValueError(
                f"the model has {mixing.shape[1]} components, but the sources have shape {sources.shape}"
            )
        return product(sources.to(mixing.dtype), mixing) + self.whitening.mean

    def remove(self, x: Tensor, components: Sequence[int]) -> Tensor:
        """`x` without those components. What the model does not explain stays in."""
        mixing, chosen = self.mixing, sorted(set(components))
        for component in chosen:
            if not 0 <= component < mixing.shape[1]:
                raise ValueError(f"there is no component {component}: they are 0 to {mixing.shape[1] - 1}")
        return x - self(x)[..., chosen] @ mixing[:, chosen].T

    def views(self, data: Data) -> dict[str, View]:
        return {"sources": Figure("signals.traces", {"signals": self(data[:1000])[:, :16]})}


class Stage(NamedTuple):
    """A solver's turn on `size` rows, until the number that it reports as `error_name` is below `tol`."""

    iterate: Callable[[Data, State], Steps]
    size: int
    error_name: str
    tol: float
    max_iter: int


class DenseICA(ICA):
    """Whitening, then an iteration on a square matrix W, which `state["weights"]` holds in float64."""

    error_name: str  # of the reported number that `tol` bounds
    rough_tol: float  # ends a turn on a sample

    def __init__(self, n_components: int | None, center: bool, tol: float, max_iter: int) -> None:
        super().__init__()
        self.whitening = Whitening(n_components, center=center)
        self.n_components, self.center = self.whitening.n_components, center
        self.tol = positive("tol", tol)
        self.max_iter = count("max_iter", max_iter)
        self.unmixing = frozen()
        self.has_converged = empty(torch.bool)

    @property
    def n_features(self) -> int:
        return self.unmixing.shape[-1]

    @property
    def converged(self) -> bool:
        return bool(self.has_converged.any())

    def iterate(self, white: Data, state: State) -> Steps:
        """Improve `state["weights"]` once for each `yield`, for as long as that is possible."""
        raise NotImplementedError

    def warm_up(self, white: Data) -> list[Stage]:
        """What runs before `iterate` gets all the rows: rough directions need no more than samples of them."""
        enough = max(40 * white.n_features, 2000)
        sizes = [len(white) // share for share in (64, 16, 4) if len(white) // share >= enough]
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
        while (
            state["error"] >= stage.tol
            and state["iteration"] < state["limit"]
            and (report := next(solver, None))
        ):
            state.update(error=report[stage.error_name], iteration=state["iteration"] + 1)
            self.keep(unmixing=state["weights"] @ self.whitening.matrix.double())
            yield report

    def _start(self, unmixing: Tensor, data: Data) -> Tensor:
        rank = self.whitening.rank
        if len(unmixing) == rank:
            return unmixing @ self.whitening.colouring.double()
        if len(unmixing):
            raise ValueError(
                f"the model has {len(unmixing)} components, but this data has rank {rank}: fit afresh"
            )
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


def arrange(mixing: Tensor, skew: Tensor) -> tuple[Tensor, Tensor]:
    """The order of the components by variance explained and, in that order, the signs for a positive skew."""
    order = mixing.square().sum(0).argsort(descending=True, stable=True)
    return order, torch.where(skew[order] < 0, -1, 1).to(skew)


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
