"""Mixtures with known sources."""

import numpy as np
import torch

from torchml.data import Data
from torchml.scenes.patches import sample_patches


def mixture(kinds="lluu", n_rows=3001, seed=0, dtype=torch.float32):
    """Rows x = A s, the sources and A. Each letter is a source: Laplace, uniform, exponential or Gaussian."""
    rng = np.random.default_rng(seed)
    draw = {"l": rng.laplace, "u": lambda size: rng.uniform(-1, 1, size), "e": rng.exponential, "g": rng.normal}
    sources = np.stack([draw[kind](size=n_rows) for kind in kinds], axis=1)
    sources = (sources - sources.mean(0)) / sources.std(0)
    mixing = rng.normal(size=(len(kinds), len(kinds))) / 2 + 2 * np.eye(len(kinds))
    return torch.tensor(sources @ mixing.T, dtype=dtype), torch.tensor(sources), torch.tensor(mixing)


def worst_recovery(found, sources):
    """The lowest, over the true sources, of the best correlation with a found one."""
    n = sources.shape[1]
    return torch.corrcoef(torch.cat([sources, found.double()], dim=1).T)[:n, n:].abs().amax(1).min().item()


def patches(side=10, n=6000):
    """Of overlapping rectangles, whose edges are sparse."""
    generator, picture = torch.Generator().manual_seed(0), torch.zeros(300, 300)
    for top, left, height, width, grey in torch.randint(300, (1500, 5), generator=generator).tolist():
        picture[top : top + 3 + height // 10, left : left + 3 + width // 10] = grey
    return sample_patches([picture + torch.randn(300, 300, generator=generator)], side, n)[:]


def fitted(model, x, seed=0):
    """As `torchml.fit`, without the time that Lightning takes to start."""
    return model.fit_to(Data.of(x).seeded(seed))


def mixed(sources, seed=0):
    """Rows x = A s for a random, well-conditioned A, and A."""
    n = sources.shape[1]
    mixing = np.random.default_rng(seed).normal(size=(n, n)) / n**0.5 + 2 * np.eye(n)
    return torch.tensor(np.asarray(sources) @ mixing.T), torch.tensor(mixing)
