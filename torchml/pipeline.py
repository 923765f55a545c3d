"""Modules in a row, fitted in order."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from torchml import checks, modes
from torchml.data import WHOLE_SEQUENCE, Data
from torchml.learned import decode, encode
from torchml.learner import Learner, State, Steps, View
from torchml.sources import by_name

INPUT_COLUMNS = "pipeline_columns"  # marks the names that a learner keeps for the stages before it


class Pipeline(nn.Sequential):
    """An `nn.Sequential` that also has `predict` and `inverse`. Each learner is fitted on the output before it.

    Other stages run as in `eval()`. One that filters over time says in `context` how many rows it looks
    back or ahead, and one that lets NaN through says so in `takes_gaps`.
    """

    @classmethod
    def of(cls, model: nn.Module) -> "Pipeline":
        """The stages of a learner, or of nested `nn.Sequential`s, which it shares with `model`."""
        if isinstance(model, nn.Sequential):
            return cls(*(stage for part in model for stage in cls.of(part)))
        return cls(model)

    @property
    def learners(self) -> list[Learner]:
        return [stage for stage in self if isinstance(stage, Learner)]

    @property
    def device(self) -> torch.device:
        return self.learners[0].device

    @property
    def columns(self) -> list[str]:
        """The names of the input's columns, if it was fitted on a DataFrame.

        The first learner keeps them, since the `nn.Sequential` that a user fits has no place of its own.
        """
        names = decode(self.learners[0].column_names) or []
        return names[INPUT_COLUMNS] if isinstance(names, dict) else names

    def unfitted(self) -> "Pipeline":
        """The same stages, with a new module for each fitted learner."""
        return Pipeline(*(stage.unfitted() if _is_fitted_learner(stage) else stage for stage in self))  # type: ignore[operator]

    def read(self, inputs: Any) -> Data:
        """What `fit` or `predict` was given, as checked rows. A DataFrame's columns are matched by name."""
        first = self[0]
        if isinstance(first, Learner):
            return first.read(inputs)
        return Data.of(by_name(inputs, self.columns)).check(getattr(first, "takes_gaps", False))

    def forward(self, x: Any) -> Any:
        return super().forward(x if isinstance(self[0], Learner) else checks.tensor(x))

    def learn(self, data: Data, state: State) -> Steps:
        if data.has_names and not isinstance(self[0], Learner):
            self.learners[0].keep(column_names=encode({INPUT_COLUMNS: list(data.columns)}))
        for position, learner, rows in self._inputs_of_learners(data):
            if position > 0 and (rows.gaps or not isinstance(self[position - 1], Learner)):
                rows = rows.hold().check(learner.takes_gaps)  # a stage may have made NaN, or handed it on
            yield from learner.learn(rows, state.setdefault(str(position), {}))

    def views(self, data: Data) -> dict[str, View]:
        views: dict[str, View] = {}
        for _, learner, rows in self._inputs_of_learners(data):
            if not learner.fitted:
                break
            views |= learner.views(rows)
        return views

    def outputs(self, data: Data, n_stages: int | None = None) -> Data:
        """The rows after the first `n_stages`, by default all. They are computed when they are read."""
        for stage in list(self)[:n_stages]:
            data = _through(stage, data)
        return data

    @torch.no_grad()
    def predict(self, inputs: Any) -> Any:
        """The last stage's `predict`, for whatever `fit` takes."""
        *earlier, last = self
        if not earlier:
            return last.predict(inputs)  # type: ignore[operator]
        given = self.read(inputs)
        with modes.full_precision():
            data = self.outputs(given.to(self.device), len(earlier))
            rows = data.collect().to(given.device)
        is_several = len(data.lengths) > 1
        return last.predict(list(rows.split(data.lengths)) if is_several else rows)  # type: ignore[operator]

    def inverse(self, y: Tensor) -> Tensor:
        """Back through the stages that have an inverse. What a filter removed stays removed."""
        for stage in reversed(list(self)):
            is_filter = 0 < _context(stage) < WHOLE_SEQUENCE
            if not is_filter:
                y = stage.inverse(y)  # type: ignore[operator]
        return y

    def _inputs_of_learners(self, data: Data) -> Iterator[tuple[int, Learner, Data]]:
        """Each learner with its position and its rows. It must be fitted before the next is asked for."""
        last = self.learners[-1]
        for position, stage in enumerate(self):
            if isinstance(stage, Learner):
                yield position, stage, data
            if stage is last:
                return
            data = _through(stage, data)


def _is_fitted_learner(stage: nn.Module) -> bool:
    return isinstance(stage, Learner) and stage.fitted


def _context(stage: nn.Module) -> int:
    context = getattr(stage, "context", 0)
    return context if isinstance(context, int) else 0  # a user's own module may mean something else by it


def _through(stage: nn.Module, data: Data) -> Data:
    return data.map(stage if isinstance(stage, Learner) else partial(_evaluated, stage), _context(stage))


def _evaluated(stage: nn.Module, x: Any) -> Tensor:
    with modes.evaluating(stage):
        return stage(x)
