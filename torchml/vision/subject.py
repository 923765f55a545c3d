"""Finding what a picture is of, and bringing it to a standard place and size."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample

from torchml.vision.filters import TINY, coordinates, length, mean, resize, step

LUMINANCE = (0.299, 0.587, 0.114)
MAX_CLUTTER = 0.25  # of a plain background, as a share of the object's contrast
MIN_CONTRAST = 0.05
MARGIN = 2.4  # the view around an object, in radii of gyration


class Subject(NamedTuple):
    grey: Tensor  # (batch, side, side)
    mask: Tensor  # the same shape, 1 on the subject
    colour: Tensor  # (batch, 3)


def find_subject(images: Tensor, shapes: Tensor, side: int) -> Subject:
    """The object, if a picture shows one on a plain background; otherwise the disc at its centre.

    Args:
        images: (batch, 3, S, S), stretched to squares.
        shapes: (batch, 2), their true widths and heights.
        side: Of the result, in which the stretch is undone.
    """
    surface, contrast, clutter = _background(avg_pool2d(images, 4))
    mask = step(_departure(images, surface) / contrast[:, None, None], at=0.45, width=1 / 3)
    # Dots or specks that are about as dense at the border as elsewhere are a texture, not an object.
    contained = mean(mask, _border(mask)) < mask.mean((1, 2)) / 4
    plain = (clutter < MAX_CLUTTER * contrast) & (contrast > MIN_CONTRAST) & contained

    x, y = coordinates(mask)
    centre = torch.stack([mean(x, mask), mean(y, mask)], dim=1)
    variance = torch.stack([mean(x * x, mask), mean(y * y, mask)], dim=1) - centre**2
    radius = (variance.clamp(min=TINY) * shapes**2).sum(1).sqrt()
    zoom = torch.where(plain, MARGIN * radius, shapes.amin(1))[:, None] / shapes
    view = torch.cat([zoom.diag_embed(), centre.where(plain[:, None], 0)[..., None]], dim=2)
    layers = torch.stack([torch.einsum("c,bchw->bhw", images.new_tensor(LUMINANCE), images), mask], dim=1)
    grid = affine_grid(view, list(layers.shape), align_corners=False)
    grey, outline = resize(grid_sample(layers, grid, align_corners=False), side).unbind(1)

    disc = 1 - step(length(*coordinates(grey)), at=1 - 1 / side, width=2 / side)
    # Dividing by a light background takes out the colour of the lamp.
    colour = mean(images, mask[:, None] ** 4) / surface[..., 0].clamp(min=0.3)
    colour = colour.where(plain[:, None], images.mean((2, 3)))
    return Subject(grey, outline.where(plain[:, None, None], disc), colour)


def _background(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A quadratic surface for each channel, fitted first to the border and then to all that lies near it.

    Returns its coefficients (batch, 3, 6), how far the rest departs from it, and how far the border does.
    """
    border = _border(images).flatten()
    pixels, terms = images.flatten(2), _terms(images)
    distance = _norm(pixels - pixels[..., border].quantile(0.5, -1, keepdim=True, interpolation="lower"))
    chosen = border & (distance <= distance[:, border].quantile(0.75, dim=1, keepdim=True))
    ridge = images.new_tensor([1e-4, 1e-2, 1e-2, 1, 1, 1]).diag()
    for stiffness in (30, 1, 1):  # the border alone says little about curvature
        weighted = terms.where(chosen[:, None], 0)
        surface = torch.linalg.solve(weighted @ terms.T + stiffness * ridge, weighted @ pixels.mT).mT
        distance = _departure(images, surface).flatten(1)
        contrast = distance.pow(3).sum(1) / distance.square().sum(1) + 1e-3  # whatever the object's area
        calm = distance <= distance[:, border].quantile(0.5, dim=1, keepdim=True)
        chosen = (distance < contrast[:, None] / 4) | (border & calm)
    return surface, contrast, distance[:, border].quantile(0.8, dim=1)


def _border(images: Tensor) -> Tensor:
    x, y = coordinates(images)
    return torch.maximum(x.abs(), y.abs()) > 0.92


def _terms(images: Tensor) -> Tensor:
    x, y = coordinates(images)
    return torch.stack([torch.ones_like(x), x, y, x * y, x * x, y * y]).flatten(1)


def _departure(images: Tensor, surface: Tensor) -> Tensor:
    return _norm(images - (surface @ _terms(images)).view(images.shape))


def _norm(colours: Tensor) -> Tensor:
    return (colours * colours).sum(1).add_(TINY**2).sqrt()
