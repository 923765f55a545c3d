"""From the series' own units to the scale on which it is modelled, and back."""

import torch
from torch import Tensor

from torchml.learned import Learned, empty

KNEE = 0.1  # of the lowest value
LARGEST_EXPONENT = 50
SHORT_STRETCH, LONG_STRETCH, USUAL_STRETCHES = 12, 170, 12  # a long stretch holds a week of hours
LEAST_GROWTH = 0.4  # in the logarithm of the level
LEAST_SLOPE, LEAST_CORRELATION = 0.5, 0.7  # of the steps' logarithms against the level's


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
        self.keep(logarithmic=grows_by_factors(series))
        self.keep(knee=torch.where(self.logarithmic, KNEE * lowest, 1))
        bent = self._bend(series)
        deviation = bent.std(0)
        self.keep(mean=bent.mean(0), deviation=deviation.where(deviation > 0, 1))
        self.keep(floor=torch.where(lowest >= 0, 0, -torch.inf))

    def forward(self, x: Tensor) -> Tensor:
        return (self._bend(x) - self.mean) / self.deviation

    def inverse(self, z: Tensor) -> Tensor:
        bent = z * self.deviation + self.mean
        x = torch.where(self.logarithmic, bent.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).sinh() * self.knee, bent)
        return x.clamp(min=self.floor)

    def _bend(self, x: Tensor) -> Tensor:
        return torch.where(self.logarithmic, (x / self.knee).asinh(), x)


def grows_by_factors(series: Tensor) -> Tensor:
    """Whether each positive column changes its level, and its steps keep in proportion to the level."""
    n_stretches = max(min(USUAL_STRETCHES, len(series) // SHORT_STRETCH), len(series) // LONG_STRETCH)
    is_positive = series.amin(0) > 0
    if n_stretches < 3:
        return torch.zeros_like(is_positive)
    stretches = series[len(series) % n_stretches :].unflatten(0, (n_stretches, -1))
    levels, steps = stretches.mean(1).log(), stretches.diff(dim=1).abs().mean(1).log()
    covariance = ((levels - levels.mean(0)) * (steps - steps.mean(0))).sum(0) / (n_stretches - 1)
    slope, correlation = covariance / levels.var(0), covariance / (levels.std(0) * steps.std(0))
    has_grown = levels.amax(0) - levels.amin(0) > LEAST_GROWTH
    return is_positive & has_grown & (slope > LEAST_SLOPE) & (correlation > LEAST_CORRELATION)
