"""Small inputs, and a quick way to fit them."""

import numpy as np
import torch


def blobs(n_rows=600, seed=0, dtype=torch.float32):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(3, size=n_rows)
    return torch.tensor(rng.normal(size=(n_rows, 3)) + np.diag([9, 7, 5])[kinds], dtype=dtype), kinds


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def fitted(som, x, weights=None):
    weights = None if weights is None else weights.double() / weights.mean()
    return som.fit_to(som.read(x).annotated(None, weights))


X, KINDS = blobs()
