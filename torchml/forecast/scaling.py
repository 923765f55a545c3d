"""From the series' own units to the scale on which it is modelled, and back."""

import torch
from torch import Tensor

from torchml.forecast.cycles import grows_by_factors
from torchml.learned import Learned, empty


class Scaling(Learned):
    """Standardises each series, after a logarithm if it grows by factors.

    The logarithm is asinh(x / knee), which is log x plus a constant above the knee, and is still defined if a
    later history drops to zero.
    """

    def __init__(self) -> None:
        super().__init__()
        self.logarithmic = empty(torch.bool)
        self.knee, self.mean, self.deviation, self.floor = empty(), empty(), empty(), empty()

    def measure(self, series: Tensor) -> None:
        """Fit on (steps, series) in float64."""
        lowest = series.amin(0)
        self.keep(logarithmic=torch.tensor([grows_by_factors(each) for each in series.T]))
        self.keep(knee=torch.where(self.logarithmic, lowest / 10, 1))
        bent = self._bend(series)
        deviation = bent.std(0)
        self.keep(mean=bent.mean(0), deviation=deviation.where(deviation > 0, 1))
        rests_at_zero = (lowest == 0) & ((series == 0).sum(0) > 2)  # as counts and sunshine do
        self.keep(floor=torch.where(rests_at_zero, 0, -torch.inf))

    def forward(self, x: Tensor) -> Tensor:
        return (self._bend(x) - self.mean) / self.deviation

    def inverse(self, z: Tensor) -> Tensor:
        bent = z * self.deviation + self.mean
        x = torch.where(self.logarithmic, bent.clamp(-50, 50).sinh() * self.knee, bent)
        return x.clamp(min=self.floor)

    def _bend(self, x: Tensor) -> Tensor:
        return torch.where(self.logarithmic, (x / self.knee).asinh(), x)
