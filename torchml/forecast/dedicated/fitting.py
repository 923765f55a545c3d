"""Which data gets dedicated models, and what they forecast for the steps that they have not seen."""

from collections.abc import Generator, Sequence
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.forecast.dedicated.designs import Choices
from torchml.forecast.dedicated.model import Dedicated, search
from torchml.forecast.dedicated.windows import Windows, length_needed
from torchml.forecast.history import TINY, History, as_runs, nested, shortest
from torchml.limits import require_memory

FEWEST_STEPS = 150  # of a lone column. On fewer, a search finds luck more often than structure.
MOST_RUNS, MOST_COLUMNS = 50, 12  # more are many series, and not one process
ALIKE_LEVELS = 0.5  # spreads, by which the runs' means may differ
ALIKE_SPREADS = 3.0  # times
FIRST_SHARE, LAST_SHARE = 0.05, 0.8  # of a fit's time, between which the search lies
USUAL_TRIALS = 40


class HeldOut(NamedTuple):
    model: Dedicated
    windows: Windows
    errors: Tensor  # (held-out origins, horizon, columns), scaled

    @property
    def cut(self) -> int:
        """The first step of the last two folds. The first fold had too little to learn from to be typical."""
        return self.windows.cuts[1]

    def after_cut(self, limit: int) -> tuple[Tensor, Tensor]:
        """At most `limit` origins, and the forecasts from them in the series' own units."""
        windows = self.windows
        first = windows.folds[1].start if windows.folds[1].start < len(windows.held_out) else 0
        chosen = windows.some(torch.arange(first, len(windows.held_out), device=windows.device), limit)
        return windows.held_out[chosen], self.model.scaling.inverse((windows.truth - self.errors)[chosen])


def suits(lengths: Sequence[int], n_columns: int, horizon: int, choices: Choices) -> bool:
    """Whether the data is one long series, perhaps in several runs and beside a few others."""
    is_asked_for = n_columns > 1 or choices.windows or choices.units
    fewest = length_needed(horizon) if is_asked_for else max(FEWEST_STEPS, length_needed(horizon))
    return len(lengths) <= MOST_RUNS and n_columns <= MOST_COLUMNS and median(lengths) >= fewest


def are_alike(history: History, n_columns: int) -> bool:
    """Whether the runs could be stretches of one process."""
    levels = history.mean()
    spreads = as_runs(history.minus(levels).size(), n_columns) + TINY
    levels = as_runs(levels, n_columns)
    same_level = levels.std(0, correction=0) <= ALIKE_LEVELS * spreads.mean(0)
    return bool((same_level & (spreads.amax(0) <= ALIKE_SPREADS * spreads.amin(0))).all())


def fit(
    series: Tensor, data: Data, periods: Sequence[float], horizon: int, choices: Choices, strategy: str, needed: bool
) -> Generator[dict[str, float], None, HeldOut | None]:
    """Search on (steps, columns). If too little of it can be tested, that is an error only if the models are `needed`.

    `data` gives the runs' lengths, the steps' weights and the seed.
    """
    if needed and max(data.lengths) < length_needed(horizon):
        raise InputError(
            f"with robust=False, a horizon of {horizon} needs a series of at least {length_needed(horizon)} steps, "
            f"and this one has {max(data.lengths)}: give more data or a shorter horizon"
        )
    n_steps, n_columns = series.shape
    n_values = horizon * (8 * horizon + n_columns * min(n_steps, 12_000) * 12)  # measured on long horizons
    what = f"forecasting {horizon:,} steps of {n_columns:,} series"
    require_memory(8 * n_values, what, "give a shorter horizon, fewer series or coarser steps")
    series = series.double()
    model = Dedicated(horizon).to(series)
    model.scaling.measure(series)
    windows = Windows(model.scaling(series), data, horizon)
    if not windows.known.any(0).all():
        if not needed:
            return None
        raise InputError(
            f"the later part of the data has too few observed steps in a row to test a horizon of "
            f"{horizon}: give more data or a shorter horizon"
        )

    trials, n_trials = search(windows, nested(periods), choices, strategy), 0
    while True:
        try:
            numbers = next(trials)
        except StopIteration as end:
            model.adopt(end.value, windows, shortest(periods))
            return HeldOut(model, windows, end.value.errors)
        n_trials += 1
        share = 1 - 0.5 ** (n_trials / USUAL_TRIALS)  # how many it takes is not known beforehand
        yield numbers | {"share_done": FIRST_SHARE + (LAST_SHARE - FIRST_SHARE) * share}
