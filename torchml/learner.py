"""The contract between a method and training."""

import inspect
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from torchml.data import Data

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
    """Adds a caller's own measures to TensorBoard, such as a score on left-out data."""

    def numbers(self, step: int) -> dict[str, float]:
        """Asked after every step."""

    def views(self) -> dict[str, View]:
        """Asked as often as there is time to draw."""


class Learner(nn.Module):
    """A module that learns by reducing over the data and updating, with no optimiser.

    A subclass stores each argument of `__init__` under its own name, declares what it learns as empty
    tensors (`frozen()` or `empty()`), and fills them in `steps` with `keep`.
    """

    takes_gaps = False  # NaN cells
    takes_weights = False
    splits = True  # over several processes

    def __init__(self) -> None:
        super().__init__()
        self.column_names = empty(torch.uint8)

    @property
    def n_features(self) -> int:
        """The width of the input, read from the shape of a learned tensor: 0 before fitting."""
        raise NotImplementedError

    def steps(self, data: Data, state: State) -> Steps:
        """The algorithm. Each `yield` reports the numbers of one step.

        At a `yield`, the module and `state` hold all that a restart needs. A module that is fitted
        while `state` is empty is being warm-started.
        """
        raise ValueError(f"a {type(self).__name__} cannot be fitted")

    def views(self, data: Data) -> dict[str, View]:
        """What TensorBoard shows of the fitted model. One process calls this: read `data`, never reduce it."""
        return {}

    def read(self, inputs: Any) -> Data:
        """What `fit` or `predict` was given, as checked rows. A DataFrame's columns are matched by name."""
        if hasattr(inputs, "columns") and hasattr(inputs, "iloc") and (names := self.columns):
            given = {str(name): name for name in inputs.columns}
            if missing := [name for name in names if name not in given]:
                raise ValueError(f"the model was fitted on {len(names)} features, and the data lacks {missing}")
            inputs = inputs[[given[name] for name in names]]
        data = Data.of(inputs).check(self.takes_gaps)
        if self.fitted:
            self.check(data[:1])
        return data

    def learn(self, data: Data, state: State) -> Steps:
        """Run `steps`, unless `state` says they have ended. A pipeline is `yield from part.learn(...)`."""
        if not state.get("ended"):
            if len(set(data.columns)) == len(data.columns) > 0:
                self.keep(column_names=encode(list(data.columns)))
            yield from self.steps(data, state)
            state["ended"] = True

    def keep(self, **learned: Tensor | float) -> None:
        """Store copies of learned values, in the device and type of the tensors that they replace."""
        for name, value in learned.items():
            slot = getattr(self, name)
            value = torch.as_tensor(value, dtype=slot.dtype).detach()
            slot.data = value.to(slot.device, copy=True, memory_format=torch.contiguous_format)

    def evaluate(self, function: Callable[[Tensor], Tensor], inputs: Any, context: int = 0) -> Tensor:
        """`function` of each row of whatever `fit` takes, in blocks on the module's device."""
        self.check()
        with torch.no_grad():
            data = self.read(inputs)
            return replace(data, device=self.column_names.device).map(function, context).collect().to(data.device)

    def check(self, x: Tensor | None = None) -> None:
        """Raise an error if the module is not fitted, or was fitted on another number of features than `x` has."""
        if not self.fitted:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call torchml.fit(model, data) first")
        if x is not None and (x.ndim == 0 or x.shape[-1] != self.n_features):
            raise ValueError(f"the model was fitted on {self.n_features} features, but the data has shape {x.shape}")

    def consistent(self) -> bool:
        """Whether the sizes that a model file claims are those of the tensors that it holds."""
        return True

    def reset(self) -> None:
        """Forget all that was learned."""
        if any(tensor.numel() for tensor in self.state_dict().values()):
            self.load_state_dict(type(self)(**self.arguments).state_dict())

    @property
    def fitted(self) -> bool:
        return self.n_features > 0

    @property
    def columns(self) -> list[str]:
        """The names of the columns, if it was fitted on a DataFrame."""
        return decode(self.column_names) or []

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameters(type(self).__init__)}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r:.60}" for name, value in self.arguments.items())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # Sizes come from the data, so the tensors take the shapes of those that are being loaded.
        for name, slot in (*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)):
            saved = state_dict.get(prefix + name)
            if saved is not None and saved.shape != slot.shape:
                slot.data = slot.new_empty(saved.shape, dtype=torch.promote_types(slot.dtype, saved.dtype))
        super()._load_from_state_dict(state_dict, prefix, *args)


class NotFittedError(ValueError, RuntimeError):
    """A model was used before it was fitted."""


@cache
def _parameters(constructor: Callable[..., None]) -> tuple[str, ...]:
    return tuple(inspect.signature(constructor).parameters)[1:]


def frozen() -> nn.Parameter:
    """Weights that are yet to be learned. `model.requires_grad_()` opens them to fine-tuning."""
    return nn.Parameter(torch.empty(0), requires_grad=False)


def empty(dtype: torch.dtype | None = None) -> Tensor:
    """Any other tensor that is yet to be learned."""
    return nn.Buffer(torch.empty(0, dtype=dtype))


def encode(value: Any) -> Tensor:
    """Names, words or other JSON as bytes, so that they can stand in a `state_dict`."""
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def decode(stored: Tensor) -> Any:
    return json.loads(stored.cpu().numpy().tobytes()) if stored.numel() else None


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """`value`, if it is among the `choices` for the argument `name`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def count(name: str, value: Any, at_least: int = 1) -> Any:
    """`value`, if it is a whole number of `at_least`, or None."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= at_least):
        raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return value if value is None else int(value)


def positive(name: str, value: Any, at_most: float = 1e300) -> Any:
    """`value`, if it is a number above 0 and `at_most`, or None."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) <= at_most):
        limit = f" and at most {at_most:g}" if at_most < 1e300 else ""
        raise ValueError(f"{name} must be a number above 0{limit}, not {value!r}")
    return value if value is None else float(value)
