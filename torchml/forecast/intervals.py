"""Prediction intervals from held-out errors."""

import torch
from torch import Tensor

from torchml.forecast.windows import Windows
from torchml.learned import Learned, empty

LEVELS = 101


class Intervals(Learned):
    """Half-width = a quantile of |error| / u at each step ahead, times u now (normalised conformal prediction).

    u grows with the recent size of the series' steps, as far as the held-out errors did.
    """

    def __init__(self) -> None:
        super().__init__()
        self.quantiles = empty()  # (LEVELS, horizon, series)
        self.usual, self.power = empty(), empty()
        self.recent = empty()  # weights of the latest steps

    def calibrate(self, windows: Windows, errors: Tensor, period: int) -> None:
        n_steps = min(-(-48 // period) * period, windows.longest - 1)  # whole cycles
        self.keep(recent=torch.ones(n_steps) / n_steps)
        unrest = self._unrest(windows.history(windows.held_out, n_steps + 1))
        self.keep(usual=unrest.mean(0) + 1e-12)
        sizes = errors.abs().where(windows.known[..., None], torch.nan)

        x = self._relative(unrest).log()
        y = (sizes.nanmean(1) + 0.1 * sizes.nanmean((0, 1)) + 1e-12).log()
        x, y = x - x.mean(0), (y - y.nanmean(0)).nan_to_num(0)
        self.keep(power=((x * y).sum(0) / (x.square().sum(0) + 1)).clamp(0, 1))

        sizes = sizes / (self._relative(unrest) ** self.power)[:, None]
        # Where a series has grown harder to forecast, the future is more like the latest errors than like all.
        levels = torch.linspace(0, 1, LEVELS).to(sizes)
        quantiles = torch.fmax(*(part.nanquantile(levels, dim=0) for part in (sizes, sizes[-len(sizes) // 3 :])))
        # Forecasts that overlap share their errors. The fewer independent ones, the more the choice of
        # models has flattered them.
        ahead = torch.arange(1, windows.horizon + 1, device=sizes.device)
        independent = (windows.held_out[-1] - windows.held_out[0] + 1) / ahead**0.5
        self.keep(quantiles=(quantiles * (1 + 6 / independent.clamp(min=4))[:, None]).cummax(1).values)

    def forward(self, history: Tensor, coverage: float) -> Tensor:
        """(..., horizon, series)."""
        below, part = divmod(coverage * (LEVELS - 1), 1)
        quantile = self.quantiles[int(below)].lerp(self.quantiles[min(int(below) + 1, LEVELS - 1)], part)
        return quantile * (self._relative(self._unrest(history)) ** self.power)[..., None, :]

    def _unrest(self, history: Tensor) -> Tensor:
        return self.recent @ history[..., -len(self.recent) - 1 :, :].diff(dim=-2).abs()

    def _relative(self, unrest: Tensor) -> Tensor:
        return 0.1 + unrest / self.usual  # a still spell does not promise that nothing will happen
