"""The position, orientation, length and width of edge detectors (van Hateren and van der Schaaf 1998)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

FWHM = 2 * math.sqrt(2 * math.log(2))  # of a Gaussian, in standard deviations
FILTERS_AT_ONCE = 256  # bounds the memory of their padded spectra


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
    density = torch.cat([envelope(part).double() ** 4 for part in filters.split(FILTERS_AT_ONCE)])
    density /= density.sum((1, 2), keepdim=True)
    x, dx = _centre_and_offsets(density.sum(1))
    y, dy = _centre_and_offsets(density.sum(2))
    xx = (density.sum(1) * dx**2).sum(1)
    yy = (density.sum(2) * dy**2).sum(1)
    xy = torch.einsum("nij,ni,nj->n", density, dy, dx)

    # The eigenvalues of [[xx, xy], [xy, yy]] are middle + spread and middle - spread.
    middle = (xx + yy) / 2
    spread = torch.hypot((xx - yy) / 2, xy)
    length = FWHM * (middle + spread).sqrt()
    width = FWHM * (middle - spread).clamp(min=0).sqrt()
    return Edges(x, y, _long_axis(xx, yy, xy) % math.pi, length, width)


def envelope(filters: Tensor) -> Tensor:
    """|f + i H f|, with the Hilbert transform H taken across each filter's stripes."""
    height, width = filters.shape[1:]
    filters = filters / filters.abs().amax((1, 2), keepdim=True)
    spectrum = torch.fft.fft2(filters, (2 * height, 2 * width))  # padded, so that nothing wraps round
    u = torch.fft.fftfreq(2 * width, device=filters.device)
    v = torch.fft.fftfreq(2 * height, device=filters.device)[:, None]
    power = spectrum.abs().square()
    uu, vv, uv = ((power * moment).sum((1, 2), keepdim=True) for moment in (u * u, v * v, u * v))
    across = _long_axis(uu, vv, uv)
    side = (u * across.cos() + v * across.sin()).sign()
    return torch.fft.ifft2(spectrum * (1 + side))[:, :height, :width].abs()


def _centre_and_offsets(marginal: Tensor) -> tuple[Tensor, Tensor]:
    """The mean position under each of (filters, pixels), and how far the middle of each pixel is from it."""
    positions = torch.arange(marginal.shape[1]).to(marginal) + 0.5
    centre = marginal @ positions
    return centre, positions - centre[:, None]


def _long_axis(xx: Tensor, yy: Tensor, xy: Tensor) -> Tensor:
    """The angle of the principal axis of a distribution with these second moments."""
    return torch.atan2(2 * xy, xx - yy) / 2
