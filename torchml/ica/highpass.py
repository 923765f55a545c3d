"""Removing slow drift, which ICA would otherwise spend its components on."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from torchml.checks import positive
from torchml.errors import InputError


class HighPass(nn.Module):
    """A zero-phase filter along the time axis of (..., samples, channels): x minus its windowed-sinc low-pass.

    Args:
        cutoff: The frequency that is halved. Half of it is removed, and 1.5 times it passes.
        rate: Samples a second.
    """

    def __init__(self, cutoff: float, rate: float) -> None:
        super().__init__()
        self.rate = positive("rate", rate)
        self.cutoff = positive("the high-pass cutoff", cutoff, at_most=self.rate / 2)
        if self.cutoff < self.rate * 1e-6:
            raise InputError(f"a high-pass at {cutoff:g} Hz is too low for {rate:g} samples a second: raise it")
        self.context = math.ceil(1.65 * self.rate / self.cutoff)  # half of a Hamming window for that transition

    @property
    def arguments(self) -> dict[str, Any]:
        return {"cutoff": self.cutoff, "rate": self.rate}

    def forward(self, x: Tensor) -> Tensor:
        n, reach = x.shape[-2], self.context
        x = (x - x[..., :1, :]).mT  # an offset would cost the transform its precision
        x = x if x.is_floating_point() else x.float()
        lags = torch.arange(-reach, reach + 1, dtype=x.dtype, device=x.device)
        kernel = torch.sinc(2 * self.cutoff / self.rate * lags) * (0.54 + 0.46 * torch.cos(math.pi * lags / reach))
        period = max(2 * n - 2, 1)
        times = torch.arange(-reach, n + reach, device=x.device) % period
        mirrored = x[..., torch.minimum(times, period - times)]
        size = 1 << (n + 2 * reach - 1).bit_length()
        spectrum = torch.fft.rfft(mirrored, size) * torch.fft.rfft(kernel / kernel.sum(), size)
        return (x - torch.fft.irfft(spectrum, size)[..., 2 * reach : 2 * reach + n]).mT.contiguous()

    def extra_repr(self) -> str:
        return f"cutoff={self.cutoff:g}, rate={self.rate:g}"
