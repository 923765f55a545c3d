"""Following an ICA of picture patches as it trains: its contrast, and its filters."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torchml.data import Data
from torchml.ica.base import ICA
from torchml.ica.contrasts import log_cosh_sum
from torchml.ica.lmica import LMICA
from torchml.ica.rotation import rotate
from torchml.kernels import tanh
from torchml.learner import Figure, View

SHOWN = 144  # filters in a figure
CROP = 16  # the side of the square around a filter's peak that is shown: the rest is flat


@torch.no_grad()
def mean_contrast(model: Callable[[Tensor], Tensor], rows: Any) -> float:
    """E[log cosh y] over all sources. Lower is sparser: a Gaussian has 0.375."""
    sources = Data.of(rows).map(model)
    (sums,) = sources.reduce(lambda y: (log_cosh_sum(y.clone(), tanh(y)).sum(),))
    return sums.item() / (len(sources) * sources.n_features)


class GrowingContrast:
    """`mean_contrast` of some rows as a model grows. For LMICA it keeps their signals, and applies only new layers."""

    def __init__(self, model: ICA, rows: Tensor) -> None:
        self.model, self.rows = model, rows
        self.signals: Tensor | None = None
        self.n_layers = 0

    @torch.no_grad()
    def __call__(self) -> float:
        model, rows = self.model, self.rows.to(self.model.whitening.mean)
        if isinstance(model, LMICA):
            before = model.whitening(rows) if self.signals is None else self.signals
            self.signals, self.n_layers = rotate(before, model.layers[self.n_layers :]), len(model.layers)
        else:  # a solver's sources have the scale that its density prefers
            self.signals = model(rows) / (model.unmixing @ model.whitening.colouring).norm(dim=1)
        return mean_contrast(torch.nn.Identity(), self.signals)


class SceneWatcher:
    """A `Watcher` for `torchml.fit`. It measures each named set of patches every `every` steps."""

    def __init__(self, model: ICA, patches: dict[str, Tensor], every: int = 1) -> None:
        self.model, self.every = model, every
        self.contrasts = {name: GrowingContrast(model, rows) for name, rows in patches.items()}

    def numbers(self, step: int) -> dict[str, float]:
        if step % self.every or not self.model.fitted:
            return {}
        return {f"contrast/{name}": contrast() for name, contrast in self.contrasts.items()}

    def views(self) -> dict[str, View]:
        if not self.model.fitted:
            return {}
        return {"filters": Figure("scenes.filters", {"images": some_filters(self.model), "crop": CROP})}


def some_filters(model: ICA, n: int = SHOWN) -> Tensor:
    """About `n` rows of the unmixing matrix, from the first to the last, as square images."""
    chosen = slice(None, None, math.ceil(model.whitening.rank / n))
    return as_images(model.filters(chosen) if isinstance(model, LMICA) else model.unmixing[chosen])


def as_images(rows: Tensor) -> Tensor:
    return rows.detach().unflatten(1, (math.isqrt(rows.shape[1]), -1))
