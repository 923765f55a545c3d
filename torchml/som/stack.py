"""Many independent maps, trained in one call."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.learner import State, Steps
from torchml.som.batch import by_map
from torchml.som.distances import distances
from torchml.som.search import Search
from torchml.som.som import SOM
from torchml.som.training import Maps

SHARED = ("epochs", "metric", "standardize", "subsample")


class SOMStack(Maps):
    """Maps on a leading tensor dimension: `weights` is (maps, units, features), and `stack[i]` is a fitted `SOM`.

    The data is (samples, features) for all, or (maps, samples, features) if each map has its own.

    Args:
        maps: Unfitted `SOM`s with equally many units. They may differ in all but `epochs`, `metric`,
            `standardize` and `subsample`.

    >>> import torchml
    >>> stack = SOMStack([SOM((4, 4), init="sample", seed=seed) for seed in range(5)])
    >>> torchml.fit(stack, torch.rand(100, 3)).predict(torch.rand(7, 3)).shape
    torch.Size([5, 7])
    """

    stacked = True

    def __init__(self, maps: Sequence[SOM | dict[str, Any]]) -> None:
        super().__init__()
        self.maps = [SOM(**som) if isinstance(som, dict) else som for som in maps]
        sizes = {som.shape and math.prod(som.shape) for som in self.maps}
        if len(sizes) != 1 or None in sizes or any(type(som) is not SOM for som in self.maps):
            raise InputError(f"a stack needs SOMs whose shapes are given and equally large, not of sizes {sizes}")
        for name in SHARED:
            values = {getattr(som, name) for som in self.maps}
            if len(values) > 1:
                raise InputError(f"the maps of a stack must have the same {name}, not {values}")

    @property
    def arguments(self) -> dict[str, Any]:
        return {"maps": [som.arguments for som in self.maps]}

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, number: int) -> SOM:
        self.check()
        som = SOM(**self.maps[number].arguments).to(self.weights)
        learned = self.state_dict()
        som.keep(column_names=learned.pop("column_names"))
        som.keep(**{name: value[number] for name, value in learned.items() if value.numel()})
        som.settle()
        return som

    def read(self, inputs: Any) -> Data:
        if getattr(inputs, "ndim", 2) != 3:
            return super().read(inputs)
        if len(inputs) != len(self):
            raise InputError(f"the stack has {len(self)} maps, but the data has shape {tuple(inputs.shape)}")
        side_by_side = Data.of(inputs.swapaxes(0, 1).reshape(inputs.shape[1], -1))
        return super().read(side_by_side.map(partial(torch.unflatten, dim=1, sizes=(len(self), -1))))

    def steps(self, data: Data, state: State) -> Steps:
        return self.train_maps([som.settings for som in self.maps], data, state)

    def forward(self, x: Tensor) -> Tensor:
        """The distances from (..., rows, features) to each map's units, as (..., maps, rows, units)."""
        self.check(x)
        scale = self.scale[:, None].double()
        return distances(x[..., None, :, :] / scale, self.weights / scale, self.maps[0].metric).to(self.weights.dtype)

    @torch.no_grad()
    def predict(self, inputs: Any) -> Tensor:
        """Each map's nearest unit for each row, as (maps, rows)."""
        self.check()
        data = self.read(inputs)
        scale = self.scale[:, None]
        shared = data.rows[:0].ndim == 2 and bool((scale == scale[0]).all())
        divisor = scale[0] if shared else scale
        search = Search(self.weights / scale, self.maps[0].metric, data.gaps, shared)

        def winners(x: Tensor) -> Tensor:
            rows = by_map(x).to(scale.dtype) / divisor
            return search(rows)[..., 0].T

        return data.to(self.device).map(winners).collect().T.to(data.device)
