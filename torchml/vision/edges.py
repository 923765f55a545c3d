"""Edge statistics of a picture's subject that do not change when it is turned, mirrored, moved or resized."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchml.vision.filters import TINY, blur, coordinates, halve, length, mean, resize, step
from torchml.vision.subject import find_subject

SIDE = 128
N_SCALES = 4
N_RINGS, N_HARMONICS = 6, 9


class EdgeFeatures(nn.Module):
    """The paper's idea at four scales and in every direction, for the inside and the outline apart.

    Where the paper counts pairs of grey levels along one axis, these are moments of the edges' strength and
    direction, from which the direction of the picture as a whole drops out. Three numbers give the colour.

    >>> EdgeFeatures()(torch.rand(2, 3, 40, 60)).shape
    torch.Size([2, 188])
    """

    grey, longest = False, 256

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """Colour images (batch, 3, H, W) in [0, 1], or a list of them in any sizes, to features."""
        squares = resize(images, SIDE * 3 // 2)
        # Dark pictures, such as 12-bit ones in 16-bit files, are brightened until they reach mid-grey.
        squares = squares / (2 * squares.amax((1, 2, 3), keepdim=True)).clamp(1e-3, 1)
        shapes = squares.new_tensor([(image.shape[-1], image.shape[-2]) for image in images])
        grey, mask, colour = find_subject(squares, shapes, SIDE)
        inside = step(blur(mask, 1.5), at=0.95, width=0.1)
        features = [
            *_pyramid(_texture(grey, inside), inside, floor=1e-3),
            *_pyramid(mask, torch.ones_like(mask), floor=1e-4),
            *_teeth(mask),
            *_harmonics(halve(mask)).unbind(1),
            *(colour + 0.05).log().unbind(1),
        ]
        return torch.stack(features, dim=1)


def _texture(grey: Tensor, inside: Tensor) -> Tensor:
    """Relative brightness, carried smoothly past the outline so that the outline is no edge in it."""
    brightness = mean(grey, inside)[:, None, None]
    around = (blur(grey * inside, 3) + 1e-3 * brightness) / (blur(inside, 3) + 1e-3)
    return around.lerp(grey, inside) / (brightness + 0.2)


def _pyramid(image: Tensor, weights: Tensor, floor: float) -> list[Tensor]:
    features = []
    for _ in range(N_SCALES):
        image = blur(image, 1)
        features += _edge_statistics(image, weights, floor)
        image, weights = halve(image), halve(weights)
    return features


def _edge_statistics(image: Tensor, weights: Tensor, floor: float) -> list[Tensor]:
    """Fifteen numbers for one scale. Edges weaker than `floor` count as none."""
    wide = pad(image, (1, 1, 1, 1), mode="replicate")
    west, east, north, south = wide[:, 1:-1, :-2], wide[:, 1:-1, 2:], wide[:, :-2, 1:-1], wide[:, 2:, 1:-1]
    dx, dy, ridges = (east - west) / 2, (south - north) / 2, west + east + north + south - 4 * image
    slope = length(dx, dy)
    strength = mean(slope, weights) + floor
    amounts = [
        strength.log(),
        ((mean(ridges.abs(), weights) + floor) / strength).log(),  # fine or coarse
        (((mean(slope**2, weights) + TINY**2).sqrt() + floor) / strength).log(),  # few strong or many weak
        mean(ridges * ridges.abs(), weights) / (mean(ridges**2, weights) + floor**2),  # dark lines or light
    ]

    # With an edge's direction as u = exp(i angle), turning the picture leaves every |E[u^k]| as it is.
    edges = slope * weights
    u = torch.complex(dx / slope, dy / slope)
    u2 = u * u
    u4 = u2 * u2
    complex_edges = edges.to(u.dtype)
    symmetries = [mean(power, complex_edges).abs() for power in (u2, u2 * u, u4, u4 * u2)]

    # The same within windows of two sizes: how far neighbouring edges run alike.
    parts = halve(torch.stack([u2.real * edges, u.real * edges, u2.imag * edges, u.imag * edges], dim=1))
    total = edges.sum((1, 2))[:, None] / 4 + TINY
    agreement = [length(*blur(parts, sigma).chunk(2, dim=1)).sum((2, 3)) / total for sigma in (1, 3)]

    # Whether the edges run around the centre or away from it, and how far out they lie.
    x, y = coordinates(image)
    radius = length(x, y)
    circling = (u2.real * (x * x - y * y) + u2.imag * (2 * x * y)) / radius**2
    layout = [mean(circling, edges), mean(circling * radius, edges), mean(radius, edges)]
    return [*amounts, *symmetries, *torch.cat(agreement, dim=1).unbind(1), *layout]


def _teeth(mask: Tensor) -> list[Tensor]:
    """The area, and the shares of it that smoothing cuts off (teeth, stalks) and fills in (notches, holes)."""
    shares, small = [mask.mean((1, 2))], halve(mask)
    for shape, sigma in ((mask, 1), (mask, 2), (small, 2), (small, 4), (small, 8)):
        change = step(blur(shape, sigma), at=0.5, width=1 / (4 * sigma)) - shape
        area = shape.sum((1, 2)) + 1e-3
        shares += [(-change).relu().sum((1, 2)) / area, change.relu().sum((1, 2)) / area]
    return [(share + 1e-3).log() for share in shares]


def _harmonics(mask: Tensor) -> Tensor:
    """The Fourier magnitudes of the shape along rings about its centre."""
    x, y = coordinates(mask)
    ring = torch.arange(1, N_RINGS + 1, device=mask.device)[:, None, None]
    rings = (1 - (length(x, y) * N_RINGS - ring).abs()).relu()
    rings = rings / rings.sum((1, 2), keepdim=True)
    phases = torch.arange(N_HARMONICS, device=mask.device)[:, None, None, None] * torch.atan2(y, x)
    waves = [(rings * wave).flatten(0, 1).flatten(1) for wave in (phases.cos(), phases.sin())]
    return length(*(mask.flatten(1) @ wave.T for wave in waves))
