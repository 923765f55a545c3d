"""Forecasts of a known past, each made from what came before it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml.checks import count
from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.forecaster import Forecaster

MOST_ORIGINS = 2000


class Backtest(NamedTuple):
    """Tensors of (origins, horizon, series). `truth` is NaN where it was not observed or lies past the end."""

    origins: Tensor  # (origins,): how many steps each forecast could see
    truth: Tensor
    forecast: Tensor
    lower: Tensor
    upper: Tensor
    autoregression: Tensor  # the model without its maps
    seasonal_naive: Tensor  # the last cycle again, or without a cycle the last value

    def scores(self, series: int = 0) -> dict[str, Any]:
        """Each forecast's mean absolute and root mean squared error, and the intervals' coverage."""
        known = ~self.truth[..., series].isnan()
        part = {name: getattr(self, name)[..., series][known] for name in self._fields[1:]}
        truth = part["truth"]
        scores: dict[str, Any] = {
            name: {
                "mae": float((part[name] - truth).abs().mean()),
                "rmse": float((part[name] - truth).square().mean().sqrt()),
            }
            for name in ("forecast", "autoregression", "seasonal_naive")
        }
        covered = (part["lower"] <= truth) & (truth <= part["upper"])
        return scores | {"coverage": float(covered.double().mean()), "forecasts": len(self.origins)}


def backtest(
    train: Callable[[Tensor], Forecaster],
    series: Any,
    start: int | None = None,
    stride: int | None = None,
    refits: int = 1,
    observed: Any = None,
    coverage: float = 0.9,
) -> Backtest:
    """Roll through the series from `start`. Neither `train` nor a forecast is given a later step.

    Args:
        train: Returns a forecaster fitted on the (steps, series) that it is given.
        series: (steps,) or (steps, series).
        start: The first step to forecast. By default the last fifth is tested.
        stride: Steps between forecasts. By default 1, or more to keep to about 2,000 forecasts.
        refits: How many times to train, at even intervals.
        observed: False for the steps that were filled in. They are not scored, and no forecast starts from
            one, because its value was drawn from later ones.
        coverage: Of the intervals.
    """
    x = Data.of(series).check()[:]
    start = len(x) * 4 // 5 if start is None else count("start", start)
    known = torch.ones(len(x), dtype=torch.bool) if observed is None else torch.tensor(list(map(bool, observed)))
    origins = torch.arange(min(start, len(x)), len(x), count("stride", stride) or 1)
    origins = origins[known[origins - 1]]
    if not len(origins):
        raise InputError(f"there is nothing to test from step {start} of {len(x)}: give an earlier start")
    if stride is None and len(origins) > MOST_ORIGINS:  # unevenly, to meet every phase of a cycle
        others = torch.randperm(len(origins) - 1, generator=torch.Generator().manual_seed(0))[: MOST_ORIGINS - 1]
        origins = torch.cat([origins[:1], origins[1:][others.sort().values]])
    truth = x.where(known.to(x.device)[:, None], torch.nan)

    results = []
    for spell in origins.tensor_split(min(count("refits", refits), len(origins))):
        model = train(x[: spell[0]].clone())
        ahead = torch.arange(model.horizon)
        period = model.cycles[-1] if model.cycles else 1
        for block in spell.split(256):
            history = x[block[:, None] + torch.arange(-model.span, 0)]
            steps = block[:, None] + ahead
            future = truth[steps.clamp(max=len(x) - 1)].where((steps < len(x)).to(x.device)[..., None], torch.nan)
            naive = x[block[:, None] - period + ahead % period]
            with torch.no_grad():
                results.append((block, future, *model.bounds(history, coverage), model(history, maps=False), naive))
    return Backtest(*(torch.cat(parts) for parts in zip(*results, strict=True)))
