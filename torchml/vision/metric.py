"""Learning, without labels, which differences between pictures matter."""

import torch
from torch import Tensor

from torchml.vision.filters import resize

N_NEIGHBOURS = 3
N_ROUNDS = 2  # a better metric finds better neighbours
N_DIMENSIONS = 64
NEIGHBOUR_WEIGHT = 2.0
DISTURBANCE_WEIGHT = 5.0
SMALLEST_SPREAD = 0.01  # a feature that varies less is not blown up to unit variance
# What a worse camera does, from least to most.
SHRINKING = (0.4, 0.9)
TINT = (0.75, 1.1)  # the factor of each channel
SLOPE = (-0.15, 0.15)  # of the light, from the centre to an edge
NOISE = (0, 0.03)


def neighbour_whitening(features: Tensor, disturbances: Tensor) -> Tensor:
    """A matrix (outputs, features) that shrinks the directions in which pictures of one kind differ.

    Discriminant analysis whitens the scatter within classes. With no classes, two other scatters stand in
    for it: N, between nearest neighbours, and D, between a picture and a disturbed copy of it. The features
    are standardised and multiplied by (I + a N + b D)^(-1/2), and the leading directions are kept.

    Args:
        features: (pictures, features), centred.
        disturbances: (copies, features), how each copy's features differ from its original's.
    """
    scale = features.double().square().mean(0).sqrt() + SMALLEST_SPREAD
    scale = scale * (features / scale).square().mean().sqrt().clamp(min=1e-3)
    x = features.unique(dim=0) / scale  # a duplicate is no neighbour
    fixed = torch.eye(len(scale)).to(x) + DISTURBANCE_WEIGHT * _scatter(disturbances / scale)
    matrix = _whitener(fixed)
    has_neighbours = len(x) > 2 * N_NEIGHBOURS
    for _ in range(N_ROUNDS if has_neighbours else 0):
        z = x @ matrix
        nearest = torch.cdist(z, z).fill_diagonal_(torch.inf).topk(N_NEIGHBOURS, largest=False).indices
        within = _scatter((x[:, None] - x[nearest]).flatten(0, 1))
        matrix = _whitener(fixed + NEIGHBOUR_WEIGHT * within / within.diagonal().mean())
    axes = torch.linalg.eigh(_scatter(x @ matrix)).eigenvectors.flip(1)[:, :N_DIMENSIONS]
    return (matrix @ axes).T / scale


def disturb(image: Tensor, generator: torch.Generator) -> Tensor:
    """The picture (channels, H, W) from a worse camera: smaller, tinted, unevenly lit and noisy."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return (low + (high - low) * torch.rand(shape, generator=generator)).to(image)

    shrink = float(uniform(*SHRINKING))
    image = resize([image], [max(1, round(side * shrink)) for side in image.shape[1:]])[0]
    down, across = (torch.linspace(-1, 1, side).to(image) * uniform(*SLOPE) for side in image.shape[1:])
    light = uniform(*TINT, len(image), 1, 1) * (1 + down[:, None] + across)
    noise = uniform(*NOISE) * torch.randn(image.shape, generator=generator).to(image)
    return (image * light + noise).clamp(0, 1)


def _scatter(differences: Tensor) -> Tensor:
    return differences.T @ differences / max(len(differences), 1)


def _whitener(scatter: Tensor) -> Tensor:
    """W with W^T scatter W = I. Distances are the same under any such W, and Cholesky's is the cheapest."""
    return torch.linalg.inv(torch.linalg.cholesky(scatter)).T
