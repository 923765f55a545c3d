"""Small operations on batches of square images, of shape (..., side, side)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate

TINY = 1e-6
CUT_OFF = 5  # standard deviations of a Gaussian: its subnormal tails would be slow


def resize(images: Tensor | Sequence[Tensor], size: int | Sequence[int]) -> Tensor:
    """Images (channels, H, W) of any sizes, stretched to one size without aliasing."""
    batches = [images] if isinstance(images, Tensor) else [image[None] for image in images]
    return torch.cat([interpolate(batch, size, mode="bilinear", antialias=True).contiguous() for batch in batches])


def blur(images: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur, as two matrix products: on small images they beat a convolution many times over."""
    index = torch.arange(images.shape[-1], dtype=images.dtype, device=images.device)
    distance = (index[:, None] - index).abs() / sigma
    kernel = torch.exp(-distance.clamp(max=CUT_OFF).square() / 2).where(distance < CUT_OFF, 0)
    kernel = kernel / kernel.sum(1, keepdim=True)
    return kernel @ images @ kernel.T


def halve(images: Tensor) -> Tensor:
    rows = images[..., ::2, :] + images[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def coordinates(like: Tensor) -> tuple[Tensor, Tensor]:
    """x and y of the pixels' centres, from -1 to 1."""
    side = like.shape[-1]
    axis = (torch.arange(side, dtype=like.dtype, device=like.device) * 2 + 1) / side - 1
    return axis.expand(side, side), axis[:, None].expand(side, side)


def mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over each image; 0 where there is no weight."""
    return (values * weights).sum((-2, -1)) / (weights.sum((-2, -1)) + TINY)


def length(x: Tensor, y: Tensor) -> Tensor:
    """`hypot`, kept from 0 so that it can be divided by and differentiated."""
    return (x * x).addcmul_(y, y).add_(TINY**2).sqrt()


def step(values: Tensor, at: float, width: float) -> Tensor:
    """A threshold that rises from 0 to 1 over `width`, so that outlines fall between pixels."""
    return ((values - at) / width + 0.5).clamp(0, 1)
