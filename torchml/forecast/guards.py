"""What a forecast may be, whatever the models say."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.forecast.history import History, in_cycles, nested

FEWEST_CLOSED_CYCLES = 4
CHANCE = 1e-3  # below which a phase that is always 0 is no coincidence


def near_the_data(forecast: Tensor, history: History) -> Tensor:
    """Keep (rows, horizon) within one range of the history's ends, plus twice what a straight line would add."""
    lowest, highest = history.lowest(), history.highest()
    ahead = torch.arange(1, forecast.shape[1] + 1, device=forecast.device)
    margin = (highest - lowest) * (1 + 2 * ahead / history.lengths.clamp(min=1))
    return forecast.clamp(lowest - margin, highest + margin)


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
