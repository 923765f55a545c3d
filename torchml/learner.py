"""The contract between a method and training."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from torchml import checks, modes
from torchml.data import Data
from torchml.errors import InputError, NotFittedError
from torchml.learned import Learned, decode, empty, encode, frozen, restored_on_failure
from torchml.sources import by_name

__all__ = ["Embedding", "Figure", "Learner", "State", "Steps", "View", "Watcher", "empty", "frozen"]

State = dict[str, Any]  # tensors, numbers, strings, and lists and dicts of them
Steps = Iterator[dict[str, float]]


class Figure(NamedTuple):
    """A picture for TensorBoard: a function of `torchml.plots`, such as "signals.traces", and its arguments."""

    plot: str
    arguments: dict[str, Any]


class Embedding(NamedTuple):
    """Points for TensorBoard's projector. Thumbnails are (points, 3, side, side) in [0, 1]."""

    vectors: Tensor
    labels: Sequence[Any] | None = None
    thumbnails: Tensor | None = None


View = Figure | Embedding | str


class Watcher(Protocol):
    """Adds a caller's own measures to TensorBoard, such as a score against known sources."""

    def numbers(self, step: int) -> dict[str, float]:
        """Asked after every step."""

    def views(self) -> dict[str, View]:
        """Asked as often as there is time to draw."""


class Learner(Learned):
    """A module that learns by reducing over the data and updating, with no optimiser.

    A subclass stores each argument of `__init__` under its own name, declares what it learns as empty
    tensors (`frozen()` or `empty()`), and fills them in `steps` with `keep`.
    """

    takes_gaps = False  # NaN cells
    takes_weights = False
    takes_labels = False
    needs_labels = False  # so a DataLoader's second item is the labels, whatever it holds
    splits = True  # over several processes
    warm_starts = True

    def __init__(self) -> None:
        super().__init__()
        self.column_names = empty(torch.uint8)

    # What a method provides

    @property
    def n_features(self) -> int:
        """The width of the input, read from the shape of a learned tensor: 0 before fitting."""
        raise NotImplementedError

    def steps(self, data: Data, state: State) -> Steps:
        """The algorithm. Each `yield` reports the numbers of one step.

        At a `yield`, the module and `state` hold all that a restart needs. A module that is fitted
        while `state` is empty is being warm-started.
        """
        raise InputError(f"a {type(self).__name__} cannot be fitted")

    def cut_short(self, state: State) -> bool:
        """Change `state` so that `steps` skips the remaining updates and does what follows them, if it can."""
        return False

    def measures(self, data: Data) -> dict[str, float]:
        """How well the fitted model does on left-out rows. One process calls this, with all of them."""
        return {}

    def views(self, data: Data) -> dict[str, View]:
        """What TensorBoard shows of the fitted model. One process calls this: read `data`, never reduce it."""
        return {}

    def migrate_state(self, state: State) -> None:
        """Bring the `state` of a format-1 checkpoint up to date, in place. The tensors are already loaded."""

    def read(self, inputs: Any) -> Data:
        """What `fit` or `predict` was given, as checked rows. A DataFrame's columns are matched by name."""
        data = Data.of(by_name(inputs, self.columns)).check(self.takes_gaps)
        if self.fitted:
            self.check(data[:1])
        return data

    # Ways to run it

    def learn(self, data: Data, state: State) -> Steps:
        """Run `steps`, unless `state` says they have ended. A stage whose steps count is `yield from part.learn()`."""
        if state.get("ended"):
            return
        self._keep_columns(data)
        yield from self.steps(data, state)
        state["ended"] = True

    def fit_to(self, data: Data) -> Self:
        """Learn from `data` here and now, without Lightning. This is how one learner fits another."""
        with modes.learning():
            self.to(data.device, data.dtype)
            for _ in self.learn(data, {}):
                pass
        return self

    @contextmanager
    def learning_from(self, batch: Any) -> Iterator[Data]:
        """The frame of a `partial_fit`: the batch's rows, on the module's device. A failure changes nothing."""
        with modes.learning(), restored_on_failure(self):
            data = self.read(batch)
            if not self.fitted:
                self.to(data.device, data.dtype)
                self._keep_columns(data)
            yield data.to(self.device)

    def evaluate(self, function: Callable[[Tensor], Tensor], inputs: Any, context: int = 0) -> Tensor:
        """`function` of each row of whatever `fit` takes, in blocks on the module's device."""
        self.check()
        with torch.no_grad(), modes.full_precision():
            data = self.read(inputs)
            answers = data.to(self.device).map(function, context).collect()
        return answers.to(data.device)

    def check(self, x: Tensor | None = None) -> None:
        """Raise an error if the module is not fitted, or `x` is not a tensor with its number of features."""
        if not self.fitted:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call torchml.fit(model, data) first")
        if x is None:
            return
        shape = tuple(checks.tensor(x).shape)
        if shape[-1:] != (self.n_features,):
            raise InputError(f"the model was fitted on {self.n_features} features, but the data has shape {shape}")

    def unfitted(self) -> Self:
        """A new module with the same arguments."""
        return type(self)(**self.arguments)

    def reset(self) -> None:
        """Forget all that was learned."""
        if any(tensor.numel() for tensor in self.state_dict().values()):
            self.load_state_dict(self.unfitted().state_dict())

    # What it knows of itself

    @property
    def fitted(self) -> bool:
        return self.n_features > 0

    @property
    def device(self) -> torch.device:
        return self.column_names.device

    @property
    def columns(self) -> list[str]:
        """The names of the columns, if it was fitted on a DataFrame."""
        names = decode(self.column_names)
        return names if isinstance(names, list) else []  # a `Pipeline` may keep its own here

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameters(type(self).__init__)}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r:.60}" for name, value in self.arguments.items())

    def _keep_columns(self, data: Data) -> None:
        if data.has_names:
            self.keep(column_names=encode(list(data.columns)))


@cache
def _parameters(constructor: Callable[..., None]) -> tuple[str, ...]:
    return tuple(inspect.signature(constructor).parameters)[1:]
