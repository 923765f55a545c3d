"""The features of Chamundeswari, Varma and Satyanarayana (2018), reconstructed from garbled equations.

The paper names the pixels of a window row by row:  P1 P2 P3 / P4 P5 P6 / P7 P8 P9.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchml.checks import one_of
from torchml.data import block_values
from torchml.errors import InputError
from torchml.vision.cooccurrence import Cooccurrence, cooccurrence_features

A, B, C, D = 3.6, 0.15, 0.02, 0.83
KERNEL = ((D - B, A - D), (1 - D, C))  # (A P2 + P4) - B P1 + C P5 - D (P2 + P4) + D P1
Kernel = Sequence[Sequence[float]]


class EnhancementFilter(nn.Module):
    """Equation (1): the weighted mean of P1, P2, P4 and P5. Images (..., H, W) become (..., H - 1, W - 1).

    Args:
        kernel: The weights ((P1, P2), (P4, P5)). They are divided by their sum, unless that is 0.
    """

    def __init__(self, kernel: Kernel = KERNEL) -> None:
        super().__init__()
        if [len(row) for row in kernel] != [2, 2]:
            raise InputError(f"kernel must be 2 x 2, not {kernel!r}")
        total = sum(map(sum, kernel)) or 1
        self.weights = [float(weight / total) for row in kernel for weight in row]

    def forward(self, x: Tensor) -> Tensor:
        w1, w2, w4, w5 = self.weights
        filtered = (w1 * x[..., :-1, :-1]).add_(x[..., :-1, 1:], alpha=w2)
        return filtered.add_(x[..., 1:, :-1], alpha=w4).add_(x[..., 1:, 1:], alpha=w5)


class Differences(nn.Module):
    """Equations (2) to (5): NW - SE, W - E, SW - NE and N - S. (..., H, W) becomes (..., 4, H - 2, W - 2)."""

    def forward(self, f: Tensor) -> Tensor:
        before, at, after = slice(None, -2), slice(1, -1), slice(2, None)
        nw_se = f[..., before, before] - f[..., after, after]
        w_e = f[..., at, before] - f[..., at, after]
        sw_ne = f[..., after, before] - f[..., before, after]
        n_s = f[..., before, at] - f[..., after, at]
        return torch.stack([nw_se, w_e, sw_ne, n_s], dim=-3)


class EdgeImage(nn.Module):
    """Equation (6): true where the magnitude of the four differences is above `threshold`."""

    def __init__(self, threshold: float = 0.1) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, differences: Tensor) -> Tensor:
        s1, s2, s3, s4 = differences.unbind(-3)
        return (s1 * s1).addcmul_(s2, s2).addcmul_(s3, s3).addcmul_(s4, s4) > self.threshold**2


class PaperFeatures(nn.Module):
    """Five co-occurrence features of each of the four difference images and of the edge image.

    Args:
        kernel: Of the enhancement filter.
        threshold: Of the edge image, for grey values in [0, 1].
        n_levels: The differences are cut into this many levels,
        limit: which span [-limit, limit].
    """

    grey, longest = True, 512

    def __init__(self, kernel: Kernel = KERNEL, threshold: float = 0.1, n_levels: int = 8, limit: float = 0.2) -> None:
        super().__init__()
        self.enhance = EnhancementFilter(kernel)
        self.differences = Differences()
        self.edges = EdgeImage(threshold)
        self.cooccurrence = Cooccurrence(n_levels + 1)  # the last level is for padding
        self.n_levels, self.limit = n_levels, limit

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """Grey images (batch, 1, H, W) in [0, 1], or a list of them in any sizes, to features (batch, 25)."""
        largest = max(image.numel() for image in images)
        size = max(block_values(images[0].device) // (2 * largest), 1)
        counts = torch.cat([self.matrices(images[start : start + size]) for start in range(0, len(images), size)])
        return cooccurrence_features(counts.double()).flatten(1).to(images[0].dtype)

    @torch.no_grad()
    def matrices(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """The co-occurrence counts (batch, 5, n_levels, n_levels). The images are padded to one size."""
        shapes = [image.shape for image in images]
        if wrong := [shape for shape in shapes if shape[:-2] != (1,)]:
            raise InputError(f"each image must be grey, of shape (1, H, W), not {tuple(wrong[0])}")
        largest = [max(sides) for sides in zip(*shapes, strict=True)]
        padded = images[0].new_zeros(len(images), *largest)
        for place, image in zip(padded, images, strict=True):
            place[:, : image.shape[1], : image.shape[2]] = image
        differences = self.differences(self.enhance(padded[:, 0]))

        levels = differences.new_empty(len(images), 5, *differences.shape[2:], dtype=torch.int16)
        levels[:, 4] = self.edges(differences)
        # Differences of 8-bit values often lie on a boundary. The nudge keeps rounding from choosing the side.
        differences.mul_(self.n_levels / (2 * self.limit)).add_(self.n_levels / 2 + 1e-4)
        levels[:, :4] = differences.clamp_(0, self.n_levels - 1)
        for own, (_, height, width) in zip(levels, shapes, strict=True):
            own[:, max(height - 3, 0) :] = own[:, :, max(width - 3, 0) :] = self.n_levels
        return self.cooccurrence(levels)[..., :-1, :-1]


# The paper gives no parameters. These put the bulk of each density where the features lie, from 0 to 5.
TRANSFORMS = {
    "none": lambda x: x,
    "unit-length": lambda x: nn.functional.normalize(x, dim=-1),
    "poisson": lambda x: torch.exp(-1 - torch.lgamma(x.abs() + 1)).where(x >= 0, 0),  # mean 1; x! = Gamma(x + 1)
    "exponential": lambda x: torch.exp(-x.abs()).where(x >= 0, 0),  # mean 1
    "extreme-value": lambda x: torch.exp(x - x.exp()),  # of the minimum; location 0, scale 1
    "weibull": lambda x: 2 * x.relu() * torch.exp(-(x**2)),  # scale 1, shape 2
    "chi-square": lambda x: x.relu() / 4 * torch.exp(-x.abs() / 2),  # 4 degrees of freedom
}


class FeatureTransform(nn.Module):
    """One of the paper's seven `TRANSFORMS`: nothing, unit length, or a density evaluated at each feature."""

    def __init__(self, name: str = "none") -> None:
        super().__init__()
        self.name = one_of("name", name, TRANSFORMS)

    def forward(self, features: Tensor) -> Tensor:
        return TRANSFORMS[self.name](features)
