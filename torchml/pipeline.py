"""Modules in a row, fitted in order."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from torchml.data import Data
from torchml.learner import Learner, State, Steps, View


class Pipeline(nn.Sequential):
    """An `nn.Sequential` that also has `predict` and `inverse`. Each learner is fitted on the output before it.

    A stage that filters over time says in `context` how many rows it looks back or ahead.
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

    def read(self, inputs: Any) -> Data:
        first = self[0]
        return first.read(inputs) if isinstance(first, Learner) else Data.of(inputs).check()

    def learn(self, data: Data, state: State) -> Steps:
        last = self.learners[-1]
        for position, stage in enumerate(self):
            if isinstance(stage, Learner):
                yield from stage.learn(data, state.setdefault(str(position), {}))
            if stage is last:
                return
            data = _through(stage, data)

    def views(self, data: Data) -> dict[str, View]:
        views: dict[str, View] = {}
        for stage in self:
            if isinstance(stage, Learner):
                if not stage.fitted:
                    break
                views |= stage.views(data)
            if stage is not self[-1]:
                data = _through(stage, data)
        return views

    @torch.no_grad()
    def predict(self, inputs: Any) -> Any:
        """The last stage's `predict`, for whatever `fit` takes."""
        given = self.read(inputs)
        data = replace(given, device=self.learners[0].column_names.device)
        *stages, last = self
        for stage in stages:
            data = _through(stage, data)
        rows = data.collect().to(given.device)
        return last.predict(list(rows.split(data.lengths)) if len(data.lengths) > 1 else rows)  # type: ignore[operator]

    def inverse(self, y: Tensor) -> Tensor:
        """Back through the stages that have an inverse. What a filter removed stays removed."""
        for stage in reversed(list(self)):
            y = y if getattr(stage, "context", 0) else stage.inverse(y)  # type: ignore[operator]
        return y


def _through(stage: nn.Module, data: Data) -> Data:
    return data.map(stage, getattr(stage, "context", 0))
