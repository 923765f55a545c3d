"""The features of Chamundeswari, Varma and Satyanarayana (2018), reconstructed from garbled equations.

The paper names the pixels of a window row by row:  P1 P2 P3 / P4 P5 P6 / P7 P8 P9.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchml.learner import one_of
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
            raise ValueError(f"kernel must be 2 x 2, not {kernel!r}")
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
        return (differences * differences).sum(-3) > self.threshold**2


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
        self.cooccurrence = Cooccurrence(n_levels)
        self.limit = limit

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """Grey images (..., 1, H, W), or a list of them in any sizes, to features (..., 25)."""
        counts = self.matrices(images) if isinstance(images, Tensor) else torch.stack([*map(self.matrices, images)])
        return cooccurrence_features(counts.double()).flatten(-2).to(images[0].dtype)

    def matrices(self, images: Tensor) -> Tensor:
        """The co-occurrence counts (..., 5, n_levels, n_levels)."""
        if images.ndim < 3 or images.shape[-3] != 1:
            raise ValueError(f"the images must be grey, of shape (..., 1, H, W), not {tuple(images.shape)}")
        differences = self.differences(self.enhance(images.detach().squeeze(-3)))
        edges = self.edges(differences)
        n_levels = self.cooccurrence.n_levels
        # Differences of 8-bit values often lie on a boundary. The nudge keeps rounding from choosing the side.
        levels = differences.mul_(n_levels / (2 * self.limit)).add_(n_levels / 2 + 1e-4)
        levels = levels.clamp_(0, n_levels - 1).short()
        return self.cooccurrence(torch.cat([levels, edges.unsqueeze(-3).short()], dim=-3))


# The paper gives no parameters. These put the bulk of each density where the features lie, from 0 to 5.
TRANSFORMS = {
    "none": lambda x: x,
    "unit-length": lambda x: nn.functional.normalize(x, dim=-1),
    "poisson": lambda x: (x >= 0) * torch.exp(-1 - torch.lgamma(x.abs() + 1)),  # mean 1, with x! = Gamma(x + 1)
    "exponential": lambda x: (x >= 0) * torch.exp(-x.abs()),  # mean 1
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
