"""Made-up tables of the kinds that analysts have."""

import numpy as np
import pandas as pd
import torch

# The share of the customers, then the median days since the last order, orders, and spend.
KINDS = {
    "lapsed": (0.45, 200, 2, 60),
    "regular": (0.3, 30, 4, 130),
    "premium": (0.2, 40, 5, 1200),
    "loyal": (0.05, 6, 40, 6000),
}


def blobs(n):
    generator = torch.Generator().manual_seed(0)
    kinds = torch.arange(n) % 3
    return 8 * torch.eye(3)[kinds] + torch.randn(n, 3, generator=generator), kinds


def customers(n, seed=0):
    """Three skewed amounts, a plan that mostly follows the kind of customer, and a region that does not."""
    random = np.random.default_rng(seed)
    shares, *medians = np.array(list(KINDS.values())).T
    kinds = random.choice(len(KINDS), n, p=shares)
    amounts = np.array(medians).T[kinds] * random.lognormal(0, [0.45, 0.35, 0.5], (n, 3))
    table = pd.DataFrame(amounts, columns=["recency", "orders", "spend"]).round({"recency": 0, "orders": 0, "spend": 2})
    plans = np.where(random.random(n) < 0.9, kinds, random.integers(4, size=n))
    table["plan"] = np.array(["free", "basic", "gold", "team"])[plans]
    table["region"] = random.choice(["north", "south", "east", "west"], n)
    return table.assign(kind=np.array(list(KINDS))[kinds])


def fitted(model, rows, labels=None):
    """Without Lightning, which takes longer than these fits."""
    return model.fit_to(model.read(rows).annotated(None if labels is None else np.asarray(labels), None))
