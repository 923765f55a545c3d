"""Forecasts of a known past, each made from what came before it."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median_low
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml import modes
from torchml.checks import count
from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.dedicated.windows import length_needed
from torchml.forecast.forecaster import Forecaster
from torchml.forecast.history import aligned_at_end, held_over_gaps, nested, rows_in_block

MOST_ORIGINS = 2000
TESTED_SHARE = 0.2
FEWEST_TO_LEARN = 6  # steps
METHODS = ("forecast", "autoregression", "seasonal_naive", "naive")


class Backtest(NamedTuple):
    """Tensors of (origins, horizon, series). `truth` is NaN where it was not observed or lies past the end."""

    origins: Tensor  # (origins,): how many steps each forecast could see
    truth: Tensor
    forecast: Tensor
    lower: Tensor
    upper: Tensor
    autoregression: Tensor  # the model without its maps
    seasonal_naive: Tensor  # the last cycle again, or without a cycle the last value
    naive: Tensor  # the last value
    runs: Tensor  # (origins,): which one of a list each forecast is of

    def scores(self, series: int = 0) -> dict[str, Any]:
        """Each forecast's mean absolute and root mean squared error, and the intervals' coverage."""
        is_known = ~self.truth[..., series].isnan()

        def known(name: str) -> Tensor:
            return getattr(self, name)[..., series][is_known].double()

        truth = known("truth")
        scores: dict[str, Any] = {}
        for name in METHODS:
            errors = known(name) - truth
            scores[name] = {"mae": float(errors.abs().mean()), "rmse": float(errors.square().mean().sqrt())}
        covered = (known("lower") <= truth) & (truth <= known("upper"))
        return scores | {"coverage": float(covered.double().mean()), "forecasts": len(self.origins)}


def backtest(
    train: Callable[[Any], Forecaster],
    series: Any,
    start: int | None = None,
    stride: int | None = None,
    refits: int = 1,
    observed: Any = None,
    coverage: float = 0.9,
) -> Backtest:
    """Test a forecaster on the past, from `start` on. Neither `train` nor a forecast is given a later value.

    Args:
        train: Returns a forecaster fitted on the (steps, series) that it is given, or on the list of those.
        series: (steps,) or (steps, series), or a list of them. They are taken to end at the same time.
        start: The first step to forecast, which counts from the end if it is negative. By default the last fifth
            is tested.
        stride: Steps between forecasts. By default 1, or more to keep to about 2,000 forecasts.
        refits: How many times to train, at even intervals.
        observed: False for the steps that were filled in. As with NaN, they are not scored, and no forecast starts
            from one, because its value was drawn from later ones.
        coverage: The share of the values that the intervals should hold.

    Returns:
        The forecasts beside the truth and the naive forecasts. Its `scores()` sums them up.
    """
    data = Data.of(series).check(gaps=True)
    x, lengths = data[:], torch.tensor(data.lengths)
    is_known = ~x[:, 0].isnan().cpu()
    if observed is not None:
        is_known &= torch.tensor(list(map(bool, observed)))
    n_tested = _steps_tested(start, median_low(data.lengths))
    runs, left = _origins(lengths, is_known, n_tested, count("stride", stride))
    if not len(runs):
        raise InputError(f"there is nothing to test from step {start} of {len(x)}: give an earlier start")

    results: list[Backtest] = []
    for spell in torch.arange(len(runs)).tensor_split(min(count("refits", refits), len(runs))):
        unseen = int(left[spell[0]])
        pasts = [run[:-unseen].clone() for run in x.split(data.lengths) if len(run) > unseen]
        model = train(pasts if len(lengths) > 1 else pasts[0])
        with torch.no_grad(), modes.full_precision():
            results += _forecasts(model, x, is_known.to(x.device), lengths, runs[spell], left[spell], coverage)
    return Backtest(*(torch.cat(parts) for parts in zip(*results, strict=True)))


def usual_start(model: Forecaster, lengths: Sequence[int]) -> int | None:
    """The `start` that tests the last fifth or a whole horizon, or None if too little would be left to learn from."""
    n_steps = median_low(lengths)
    n_tested = max(_steps_tested(None, n_steps), model.horizon)
    fewest = FEWEST_TO_LEARN if model.robust else length_needed(model.horizon)
    return -n_tested if n_steps - n_tested >= fewest else None


def _steps_tested(start: int | None, n_steps: int) -> int:
    if start is None:
        return n_steps - int(n_steps * (1 - TESTED_SHARE))
    return count("start", -start) if start < 0 else n_steps - count("start", start)


def _origins(lengths: Tensor, is_known: Tensor, n_tested: int, stride: int | None) -> tuple[Tensor, Tensor]:
    """For each forecast in time order, its run, and how many of the run's steps are still to come."""
    left = torch.arange(max(n_tested, 0), 0, -(stride or 1)).repeat_interleave(len(lengths))
    runs = torch.arange(len(left)) % len(lengths)
    latest = (lengths.cumsum(0)[runs] - left - 1).clamp(min=0)
    allowed = (lengths[runs] > n_tested) & is_known[latest]
    runs, left = runs[allowed], left[allowed]
    if stride is None and len(runs) > MOST_ORIGINS:  # unevenly, to meet every phase of a cycle
        others = torch.randperm(len(runs) - 1, generator=torch.Generator().manual_seed(0))[: MOST_ORIGINS - 1]
        chosen = torch.cat([torch.tensor([0]), 1 + others.sort().values])
        return runs[chosen], left[chosen]
    return runs, left


def _forecasts(
    model: Forecaster, x: Tensor, is_known: Tensor, lengths: Tensor, runs: Tensor, left: Tensor, coverage: float
) -> Iterator[Backtest]:
    n_columns, period = model.predictor.n_columns, max(nested(model.cycles), default=1)
    values = torch.cat([x[:, :n_columns].where(is_known[:, None], torch.nan), x[:, n_columns:]], 1)
    span = max(min(model.span, int(lengths.max())), period)
    ahead = torch.arange(model.horizon)
    for block in torch.arange(len(runs)).split(rows_in_block(span + model.horizon, x.device)):
        ends, seen = lengths.cumsum(0)[runs[block]] - left[block], lengths[runs[block]] - left[block]
        history = aligned_at_end(values, ends, seen, span)
        future = values[ends[:, None] + ahead.minimum(left[block, None] - 1)]
        is_inside = (ahead < left[block, None]).to(x.device)
        truth = future[..., :n_columns].where(is_inside[..., None], torch.nan)
        inputs = future[..., n_columns:].to(model.device)
        outlook = model.bounds(history.to(model.device), coverage, inputs)
        without_maps = model(history.to(model.device), maps=False, future=inputs)

        last_cycle = held_over_gaps(history[..., :n_columns])[:, -period:]
        naive = last_cycle[:, -1:].expand(-1, model.horizon, -1)
        answers = (each.to(x.device) for each in (*outlook, without_maps))
        yield Backtest(seen, truth, *answers, last_cycle[:, ahead % period], naive, runs[block])  # type: ignore[call-arg]
