"""Modules in a row, fitted in order."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from torchml import checks, modes
from torchml.data import WHOLE_SEQUENCE, Data
from torchml.errors import InputError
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

    def named_stages(self) -> list[tuple[str, nn.Module]]:
        """Each stage under the name of its class, or as SOM_2 if it is the second of that class."""
        seen: Counter[str] = Counter()
        named = []
        for stage in self:
            name = type(stage).__name__
            seen[name] += 1
            named.append((name if seen[name] == 1 else f"{name}_{seen[name]}", stage))
        return named

    def with_features_on(self, dim: int) -> "Pipeline":
        """The same stages, of which the first learner finds its features on `dim` of its input."""
        stages = list(self)
        first = stages.index(self.learners[0])
        return Pipeline(*stages[:first], FeaturesLast(dim), *stages[first:])

    def unfitted(self) -> "Pipeline":
        """The same stages, with a new module for each fitted learner."""
        return Pipeline(*(stage.unfitted() if _is_fitted_learner(stage) else stage for stage in self))  # type: ignore[operator]

    def read(self, inputs: Any) -> Data:
        """What `fit` or `predict` was given, as checked rows. A DataFrame's columns are matched by name."""
        first = self[0]
        if isinstance(first, Learner):
            return first.read(inputs)
        return Data.of(by_name(inputs, self.columns), any_shape=True).check(self._lets_gaps_in())

    def _lets_gaps_in(self) -> bool:
        """Whether every stage up to the first learner can take NaN."""
        for stage in self:
            if not getattr(stage, "takes_gaps", False):
                return False
            if isinstance(stage, Learner):
                break
        return True

    def forward(self, x: Any) -> Any:
        return super().forward(x if isinstance(self[0], Learner) else checks.tensor(x))

    def learn(self, data: Data, state: State) -> Steps:
        for learner in self.learners[:-1]:
            _require_rows_from(learner)
        if data.has_names and not isinstance(self[0], Learner):
            self.learners[0].keep(column_names=encode({INPUT_COLUMNS: list(data.columns)}))
        for position, learner, rows in self.inputs_of_learners(data):
            if position > 0 and (rows.gaps or not isinstance(self[position - 1], Learner)):
                rows = rows.hold().check(learner.takes_gaps)  # a stage may have made NaN, or handed it on
            yield from learner.learn(rows, state.setdefault(str(position), {}))

    def views(self, data: Data) -> dict[str, View]:
        """Each fitted learner's views, as "learner/name"."""
        views: dict[str, View] = {}
        for position, learner, rows in self.inputs_of_learners(data):
            if not learner.fitted:
                break
            stage_name, _ = self.named_stages()[position]
            views |= {f"{stage_name}/{name}": view for name, view in learner.views(rows).items()}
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

    def inputs_of_learners(self, data: Data) -> Iterator[tuple[int, Learner, Data]]:
        """Each learner with its position and its rows. It must be fitted before the next is asked for."""
        last = self.learners[-1]
        for position, stage in enumerate(self):
            if isinstance(stage, Learner):
                has_positions = position > 0 and data.rows[:1].ndim > 2
                yield position, stage, data.flattened() if has_positions else data
            if stage is last:
                return
            data = _through(stage, data)


class FeaturesLast(nn.Module):
    """Moves the features from `dim` of a batch to its end, where a learner takes them."""

    takes_gaps = True

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        if not -x.ndim < self.dim < x.ndim or self.dim == 0:
            raise InputError(f"dim must be from 1 to {x.ndim - 1}, since 0 is that of the samples, not {self.dim}")
        return x.movedim(self.dim, -1)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


def _is_fitted_learner(stage: nn.Module) -> bool:
    return isinstance(stage, Learner) and stage.fitted


def _context(stage: nn.Module) -> int:
    context = getattr(stage, "context", 0)
    return context if isinstance(context, int) else 0  # a user's own module may mean something else by it


def _require_rows_from(stage: nn.Module) -> None:
    if isinstance(stage, Learner) and getattr(stage, "stacked", False):
        problem = f"a {type(stage).__name__} gives (maps, rows, units), which a later stage cannot take as rows"
        raise InputError(f"{problem}: put it last, or use one of its maps, stack[i]")


def _through(stage: nn.Module, data: Data) -> Data:
    _require_rows_from(stage)
    outputs = data.map(stage if isinstance(stage, Learner) else partial(_evaluated, stage), _context(stage))
    return outputs.measured_in(data.units) if getattr(stage, "keeps_units", False) else outputs


def _evaluated(stage: nn.Module, x: Any) -> Tensor:
    with modes.evaluating(stage):
        return stage(x)
