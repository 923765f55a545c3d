"""A weighted mean of the global model and the chosen maps."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from torchml.forecast.dedicated.linear import linear_forecast
from torchml.forecast.dedicated.local import Design, LocalModels
from torchml.learned import Learned, empty, frozen


class Ensemble(Learned):
    """y = l + sum_m share_m clamp(y_m - l), where l is the global linear forecast and y_m is a map's.

    The clamp is a little above the largest error that l made in training. However strange the history,
    a local model cannot take the forecast further than that.
    """

    def __init__(self, designs: Sequence[Design] = ()) -> None:
        super().__init__()
        self.designs = list(designs)
        self.maps = nn.ModuleList(LocalModels.of(design) for design in designs)
        self.weights, self.bias, self.shares, self.bound = frozen(), frozen(), frozen(), empty()

    @property
    def span(self) -> int:
        """How many steps of history it reads."""
        return max([self.weights.shape[1], *(cast(LocalModels, member).span for member in self.maps)])

    def forward(self, history: Tensor, horizon: int, maps: bool = True) -> Tensor:
        """(..., horizon, series). Beyond its own reach, it takes its forecasts for history."""
        parts = [self.advance(history, maps)]
        while len(parts) * len(self.bias) < horizon:
            history = torch.cat([history[..., 1:, :], parts[-1]], -2)
            parts.append(self.advance(history, maps))
        return torch.cat(parts, -2)

    def advance(self, history: Tensor, maps: bool) -> Tensor:
        forecast = linear = linear_forecast(history, self.weights, self.bias)
        for number, design in enumerate(self.designs if maps else []):
            answer = self.maps[number](history)
            forecast = forecast + self.shares[number] * departure(answer, linear, self.bound, design)
        return forecast


def departure(answer: Tensor, linear: Tensor, bound: Tensor, design: Design) -> Tensor:
    """How far a map's `answer` moves the `linear` forecast."""
    return (answer if design.corrects else answer - linear).clamp(-bound, bound)
