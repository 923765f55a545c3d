"""The dedicated models of a series, and how they are found."""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchml.forecast.dedicated.designs import Choices
from torchml.forecast.dedicated.ensemble import Ensemble
from torchml.forecast.dedicated.local import Design
from torchml.forecast.dedicated.scaling import Scaling
from torchml.forecast.dedicated.search import Search
from torchml.forecast.dedicated.windows import Windows
from torchml.forecast.history import mean_where
from torchml.learned import Learned, empty

PLENTY = 20_000  # steps, with which feeding forecasts back adds little unless the series is nearly deterministic
NEARLY_DETERMINISTIC = 0.5  # the maps' loss over the autoregression's
SHARPNESS = 3  # two strategies that err alike share alike: choosing between them would only follow luck
LEAST_SHARE = 0.02
RECENT = 48  # steps over which the size of the series' steps is taken
CALM = 0.1  # is added to that size: a still spell does not promise that nothing will happen
MARGIN = 0.25  # of the training range, by which a history's mean may lie outside it
ROUGHER = 4.0  # times, or as much smoother, that a history may be


class Found(NamedTuple):
    parts: list[Ensemble]
    shares: Tensor  # (parts, columns)
    errors: Tensor  # (held-out origins, horizon, columns), scaled


class Dedicated(Learned):
    """A mean of up to two `Ensemble`s: one forecasts all steps at once, and one feeds its forecasts back.

    Args:
        parts: The designs of each ensemble's maps.
        recent: The steps over which `unrest` is taken.
    """

    def __init__(self, horizon: int, parts: Sequence[Sequence[Sequence]] = (), recent: int = 0, span: int = 0) -> None:
        super().__init__()
        self.horizon, self.recent, self.span = horizon, recent, span
        self.scaling = Scaling()
        self.parts = nn.ModuleList(Ensemble([Design(*each) for each in part]) for part in parts)
        self.shares = empty()  # (parts, columns)
        self.usual = empty()  # the mean size of a step
        self.extremes = empty()  # (lowest and highest, columns)

    @property
    def layout(self) -> dict:
        """The arguments that build its empty twin."""
        return {"parts": [part.designs for part in self.parts], "recent": self.recent, "span": self.span}

    @property
    def designs(self) -> list[Design]:
        return [design for part in self.layout["parts"] for design in part]

    def adopt(self, found: Found, windows: Windows, period: int) -> None:
        self.recent = min(math.ceil(RECENT / period) * period, windows.longest - 1)
        self.span = max(self.recent + 1, *(part.span for part in found.parts))
        self.parts = nn.ModuleList(found.parts)
        usual = self._step_size(windows.history(windows.held_out, self.recent + 1)).mean((0, 1))
        self.keep(shares=found.shares, usual=usual + 1e-12, extremes=torch.stack(windows.values.aminmax(dim=0)))

    def forward(self, scaled: Tensor, maps: bool = True) -> Tensor:
        """From (runs, steps, columns) to (runs, horizon, columns), both on the scale of `scaling`."""
        forecasts = torch.stack([part(scaled[:, -self.span :], self.horizon, maps) for part in self.parts], -2)
        return (forecasts * self.shares).sum(-2)

    def unrest(self, scaled: Tensor) -> Tensor:
        """(runs, 1, columns): the size of the latest steps beside the usual one."""
        return CALM + self._step_size(scaled) / self.usual

    def is_familiar(self, scaled: Tensor, seen: Tensor) -> Tensor:
        """(runs, 1, columns): whether a history is like the series that the models know, in level and in roughness."""
        lowest, highest = self.extremes
        level = mean_where(scaled, seen, dim=1)
        is_inside = (level - (lowest + highest) / 2).abs() <= (0.5 + MARGIN) * (highest - lowest)
        roughness = mean_where(scaled.diff(dim=1).abs(), seen[:, :-1], dim=1) / self.usual
        return is_inside & (roughness < ROUGHER) & (roughness > 1 / ROUGHER)

    def _step_size(self, scaled: Tensor) -> Tensor:
        steps = scaled[:, -self.recent - 1 :].diff(dim=1)
        return steps.abs().sum(1, keepdim=True) / max(self.recent, 1)


def search(
    windows: Windows, periods: Sequence[int], choices: Choices, strategy: str
) -> Generator[dict[str, float], None, Found]:
    """Search for each strategy, and weigh them by their held-out errors."""
    parts, part_errors = [], []
    for reach in _reaches(windows, strategy):
        trials = Search(windows, [period for period in periods if period <= windows.longest], reach, choices)
        yield from trials.steps()
        part, errors = trials.conclude(windows.horizon)
        parts.append(part)
        part_errors.append(errors)
        if len(windows.values) > PLENTY and all(trial.loss > NEARLY_DETERMINISTIC for trial in trials.trials):
            break
    errors = torch.stack(part_errors)
    shares = (-SHARPNESS * (errors.square().mean((1, 2)) + 1e-300).log()).softmax(0)
    shares = shares.where(shares > LEAST_SHARE, 0)
    shares = shares / shares.sum(0)
    is_used = shares.any(1)
    used = [part for part, kept in zip(parts, is_used.tolist(), strict=True) if kept]
    return Found(used, shares[is_used], torch.einsum("pnhc,pc->nhc", errors, shares))


def _reaches(windows: Windows, strategy: str) -> list[int]:
    """How many steps each strategy forecasts at once."""
    if strategy == "direct":
        return [windows.horizon]
    has_rows_for_all_steps = windows.cuts[0] >= 3 * windows.horizon + 10
    if strategy == "auto" and windows.horizon > 1 and has_rows_for_all_steps:
        return [windows.horizon, 1]
    return [1]
