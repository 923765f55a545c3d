"""What every ICA model offers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.whitening import Whitening
from torchml.kernels import product
from torchml.learned import empty, frozen
from torchml.learner import Figure, Learner, View


class ICA(Learner):
    """Sources s = unmixing (x - mean): of unit variance, with positive skew, ordered by variance explained."""

    whitening: Whitening
    unmixing: Any  # (components, features)

    def __init__(self) -> None:
        super().__init__()
        self.has_converged = empty(torch.bool)

    @property
    def converged(self) -> bool:
        return bool(self.has_converged.any())

    @property
    def mixing(self) -> Tensor:
        """(features, components): how each source shows in the input. It follows `unmixing` when that is tuned."""
        self.check()
        colouring = self.whitening.colouring.double()
        mixing = torch.linalg.solve(self.unmixing.double() @ colouring, colouring, left=False)
        return mixing.to(self.whitening.colouring.dtype)

    @property
    def explained(self) -> Tensor:
        """Each component's share of the input's variance."""
        power = self.mixing.double().square().sum(0)
        return (power / power.sum()).to(self.whitening.explained) * self.whitening.explained.sum()

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        return product((x - self.whitening.mean).to(self.unmixing.dtype), self.unmixing)

    def inverse(self, sources: Tensor) -> Tensor:
        mixing = self.mixing
        if sources.shape[-1] != mixing.shape[1]:
            raise InputError(f"the model has {mixing.shape[1]} components, but the sources have shape {sources.shape}")
        return product(sources.to(mixing.dtype), mixing) + self.whitening.mean

    def remove(self, x: Tensor, components: Sequence[int]) -> Tensor:
        """`x` without those components. What the model does not explain stays in."""
        mixing, chosen = self.mixing, sorted(set(components))
        for component in chosen:
            if not 0 <= component < mixing.shape[1]:
                raise InputError(f"there is no component {component}: they are 0 to {mixing.shape[1] - 1}")
        return x - self(x)[..., chosen] @ mixing[:, chosen].T

    def views(self, data: Data) -> dict[str, View]:
        return {"sources": Figure("signals.traces", {"signals": self(data[:1000])[:, :16]})}


class LinearICA(ICA):
    """An ICA model that is one matrix. The dense solvers fit one, and `LMICA.fold()` gives one."""

    def __init__(self) -> None:
        super().__init__()
        self.whitening = Whitening()
        self.unmixing = frozen()

    @property
    def n_features(self) -> int:
        return self.unmixing.shape[-1]

    def consistent(self) -> bool:
        return self.unmixing.shape == self.whitening.matrix.shape


def arrange(mixing: Tensor, skew: Tensor) -> tuple[Tensor, Tensor]:
    """The order of the components by variance explained and, in that order, the signs for a positive skew."""
    order = mixing.square().sum(0).argsort(descending=True, stable=True)
    return order, torch.where(skew[order] < 0, -1, 1).to(skew)
