"""The position, orientation, length and width of edge detectors (van Hateren and van der Schaaf 1998)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

FWHM = 2 * math.sqrt(2 * math.log(2))  # of a Gaussian, in standard deviations


class Edges(NamedTuple):
    """For each filter, in pixels from the top left corner. The orientation is the long axis's, from 0 to pi."""

    x: Tensor
    y: Tensor
    orientation: Tensor
    length: Tensor
    width: Tensor


def edge_statistics(filters: Tensor) -> Edges:
    """Reads the fourth power of the envelope of each (height, width) filter as a distribution over the pixels.

    The length and width are the full widths at half maximum of a Gaussian with the same covariance.
    """
    density = torch.cat([envelope(part).double() ** 4 for part in filters.split(256)])
    density /= density.sum((1, 2), keepdim=True)
    rows, columns = (torch.arange(n, dtype=density.dtype, device=density.device) + 0.5 for n in filters.shape[1:])
    x, y = density.sum(1) @ columns, density.sum(2) @ rows
    dx, dy = columns - x[:, None], rows - y[:, None]
    xx, yy = (density.sum(1) * dx**2).sum(1), (density.sum(2) * dy**2).sum(1)
    xy = torch.einsum("nij,ni,nj->n", density, dy, dx)
    middle, spread = (xx + yy) / 2, torch.hypot((xx - yy) / 2, xy)
    orientation = torch.atan2(2 * xy, xx - yy) / 2 % math.pi
    return Edges(x, y, orientation, FWHM * (middle + spread).sqrt(), FWHM * (middle - spread).clamp(min=0).sqrt())


def envelope(filters: Tensor) -> Tensor:
    """|f + i H f|, with the Hilbert transform H taken across each filter's stripes."""
    height, width = filters.shape[1:]
    filters = filters / filters.abs().amax((1, 2), keepdim=True)
    spectrum = torch.fft.fft2(filters, (2 * height, 2 * width))  # padded, so that nothing wraps round
    v, u = (torch.fft.fftfreq(n, device=filters.device) for n in spectrum.shape[1:])
    v, power = v[:, None], spectrum.abs().square()
    across = torch.atan2((power * 2 * u * v).sum((1, 2)), (power * (u**2 - v**2)).sum((1, 2)))[:, None, None] / 2
    side = (u * across.cos() + v * across.sin()).sign()
    return torch.fft.ifft2(spectrum * (1 + side))[:, :height, :width].abs()
