"""What a forecast may be, whatever the models say."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.forecast.history import History, in_cycles, nested

REACH = 3.0  # times the range of a history and 0
FEWEST_CLOSED_CYCLES = 4
CHANCE = 1e-3  # below which a phase that is always 0 is no coincidence


def near_the_data(forecast: Tensor, history: History) -> Tensor:
    """Keep (rows, horizon) within one range of the history's ends, plus twice what a straight line would add."""
    lowest, highest = history.lowest(), history.highest()
    ahead = torch.arange(1, forecast.shape[1] + 1, device=forecast.device)
    margin = (highest - lowest) * (1 + 2 * ahead / history.lengths.clamp(min=1))
    return forecast.clamp(lowest - margin, highest + margin)


def within_reach(ends: Tensor, forecast: Tensor, history: History) -> Tensor:
    """Keep an interval's ends within a few times the history's size of the forecast, and more for a far step."""
    lowest, highest = history.lowest(), history.highest()
    ahead = torch.arange(1, forecast.shape[1] + 1, device=forecast.device)
    size = highest.clamp(min=0) - lowest.clamp(max=0)
    reach = REACH * size * (1 + ahead / history.lengths.clamp(min=1))
    return ends.clamp(forecast - reach, forecast + reach)


def not_negative(answers: Tensor) -> Tensor:
    """The forecast, or with it the two ends, at 0 or above. The upper end rises with it, and so keeps its distance."""
    lift = (-answers[:1]).clamp(min=0)
    return torch.cat([answers[:2], answers[2:] + lift]).clamp(min=0)


def closed_phases(history: History, periods: Sequence[float], horizon: int) -> Tensor:
    """(rows, horizon): the steps at whose phase the series has always been 0, such as Sundays or nights."""
    closed = history.seen.new_zeros(len(history.seen), horizon)
    zeros = history.share_of_zeros()
    for period in nested(periods):
        n_cycles = in_cycles(history.seen, period).sum(1)
        ever_open = in_cycles(history.seen & (history.values != 0), period).any(1)
        is_closed = ~ever_open & (n_cycles >= FEWEST_CLOSED_CYCLES) & (zeros**n_cycles < CHANCE)
        closed = closed | is_closed[:, torch.arange(horizon, device=closed.device) % period]
    return closed
