"""Removing slow drift, which ICA would otherwise spend its components on."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from torchml.checks import positive
from torchml.errors import InputError

WINDOW_CYCLES = 3.3  # of the cutoff: the Hamming window whose transition is as wide as the cutoff
LOWEST_CUTOFF = 1e-6  # of the rate: the window is then millions of samples long


class HighPass(nn.Module):
    """A zero-phase filter along the time axis of (..., samples, channels): x minus its windowed-sinc low-pass.

    NaN stays where it is, and does not spread.

    Args:
        cutoff: The frequency that is halved. Half of it is removed, and 1.5 times it passes.
        rate: Samples a second.

    >>> HighPass(1, rate=4)(torch.tensor([[7.0], [torch.nan], [7.0]])).round().abs().flatten()
    tensor([0., nan, 0.])
    """

    takes_gaps = True
    keeps_units = True

    def __init__(self, cutoff: float, rate: float) -> None:
        super().__init__()
        self.rate = positive("rate", rate)
        self.cutoff = positive("the high-pass cutoff", cutoff, at_most=self.rate / 2)
        if self.cutoff < self.rate * LOWEST_CUTOFF:
            raise InputError(f"a high-pass at {cutoff:g} Hz is too low for {rate:g} samples a second: raise it")
        self.reach = math.ceil(WINDOW_CYCLES / 2 * self.rate / self.cutoff)
        self.context = 2 * self.reach  # a gap within reach is filled from what is within its own reach

    @property
    def arguments(self) -> dict[str, Any]:
        return {"cutoff": self.cutoff, "rate": self.rate}

    def forward(self, x: Tensor) -> Tensor:
        """`(..., samples, channels)` without their drift."""
        filtered = x - self.drift(x)
        return filtered.to(x.dtype if x.is_floating_point() else torch.float32).contiguous()

    def drift(self, x: Tensor) -> Tensor:
        """What the filter removes, in float64: a transform in float32 would spread one wild value's rounding to all."""
        signals = x.mT.to(torch.float64, memory_format=torch.contiguous_format)
        lags = torch.arange(-self.reach, self.reach + 1, dtype=torch.float64, device=x.device)
        window = torch.hamming_window(len(lags), periodic=False, dtype=torch.float64, device=x.device)
        if torch.compiler.is_compiling() or signals.sum().isnan():
            signals = _filled(signals, window)
        return _smoothed(signals, window * torch.sinc(2 * self.cutoff / self.rate * lags)).mT

    def extra_repr(self) -> str:
        return f"cutoff={self.cutoff:g}, rate={self.rate:g}"


def _filled(signals: Tensor, window: Tensor) -> Tensor:
    """Each gap as the mean of the values around it, or 0 where there are none."""
    is_gap = signals.isnan()
    sums = _smoothed(signals.masked_fill(is_gap, 0), window)
    shares = _smoothed(is_gap.logical_not().to(signals), window)
    least_share = window[0] / window.sum()  # that of a single value at the window's edge
    return torch.where(is_gap, sums / shares.clamp(min=least_share), signals)


def _smoothed(signals: Tensor, kernel: Tensor) -> Tensor:
    """The weighted moving average along the last dimension, which is mirrored at both ends."""
    n, reach = signals.shape[-1], len(kernel) // 2
    period = max(2 * n - 2, 1)
    times = torch.arange(-reach, n + reach, device=signals.device) % period
    times = torch.minimum(times, period - times)
    mirrored = torch.cat([signals[..., times[:reach]], signals, signals[..., times[n + reach :]]], dim=-1)
    size = _quick_size(n + 2 * reach)
    spectrum = torch.fft.rfft(mirrored, size) * torch.fft.rfft(kernel / kernel.sum(), size)
    return torch.fft.irfft(spectrum, size)[..., 2 * reach : 2 * reach + n]


def _quick_size(n: int) -> int:
    """The next of 4, 5, 6, 7 or 8 times a power of two, which are quick to transform."""
    power = 2 ** max(n.bit_length() - 3, 0)
    return math.ceil(n / power) * power
