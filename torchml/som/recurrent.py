"""Maps with a leaky memory: the Recurrent SOM (Koskela et al. 1998) and the Temporal Kohonen Map."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.checks import positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.learner import Figure, State, Steps, View
from torchml.som.search import best_units
from torchml.som.som import SOM

CHUNK = 32  # steps that one triangular product filters


class RecurrentSOM(SOM):
    """Unit i keeps y_i(n) = (1 - a) y_i(n - 1) + a (x(n) - w_i), and the shortest y_i wins.

    From y = 0, y_i(n) is a multiple of m(n) - w_i, where m is the `leaky_average` of x. So this is a `SOM` on m,
    with no loop over time. Inputs are (steps, features), a batch of those, or a list of any lengths.

    Args:
        shape: (rows, columns).
        leak: a. At 1 there is no memory; the memory is about 1 / a steps.
        options: The other arguments of `SOM`.
    """

    takes_gaps = False

    def __init__(self, shape: tuple[int, int] | int | None = None, leak: float = 0.5, **options: Any) -> None:
        super().__init__(shape, **options)
        self.leak = positive("leak", leak, at_most=1)
        self.context = math.ceil(40 / self.leak)  # (1 - a)^context is below float64's rounding

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*SOM().arguments, "leak")}

    def read(self, inputs: Any) -> Data:
        return super().read(list(inputs) if getattr(inputs, "ndim", 0) == 3 else inputs)

    def prepare(self, x: Tensor) -> Tensor:
        return leaky_average(super().prepare(x), self.leak)

    def steps(self, data: Data, state: State) -> Steps:
        yield from self.train_maps([self], data.map(self.prepare, self.context), state, self._targets(data))
        self._finish(data)

    def views(self, data: Data) -> dict[str, View]:
        x = data[: min(data.lengths[0], 3000)]
        fields = {"lattice": self.lattice, "x": x, "winners": self.predict(x)}
        return super().views(data) | {"receptive fields": Figure("maps.receptive_fields", fields)}

    def _targets(self, data: Data) -> Data | None:
        return None

    def partial_fit(self, batch: Any) -> "SOM":
        raise InputError("a map with memory learns from whole sequences: use torchml.fit(..., warm_start=True)")

    @torch.no_grad()
    def stream(self, x: Tensor, state: tuple[Tensor, int] | None = None) -> tuple[Tensor, tuple[Tensor, int]]:
        """The winners for the next (..., steps, features) of sequences, and the state to pass with those after."""
        self.check(x)
        averages = leaky_average(x.to(self.weights), self.leak, state)
        units = best_units(averages.flatten(0, -2) / self.scale, self.weights / self.scale, self.metric)
        return units.view(x.shape[:-1]), (averages[..., -1:, :], (state[1] if state else 0) + x.shape[-2])


class TemporalKohonenMap(RecurrentSOM):
    """Unit i keeps V_i(n) = d V_i(n - 1) - |x(n) - w_i|^2 / 2, and the largest wins (Chappell and Taylor 1993).

    With d = 1 - leak, that is the `RecurrentSOM`'s winner. The two learn differently: here the units move toward
    the present input, not toward its average.
    """

    def _targets(self, data: Data) -> Data:
        return data


def leaky_average(x: Tensor, leak: float, before: tuple[Tensor, int] | None = None) -> Tensor:
    """m(n) = sum_k (1 - leak)^k x(n - k) / sum_k (1 - leak)^k along the steps of (..., steps, features).

    `before` continues a sequence: its last average, as (..., 1, features), and its number of steps.

    >>> leaky_average(torch.tensor([[3.0], [0.0], [0.0]]), 0.5).flatten()
    tensor([3.0000, 1.0000, 0.4286])
    """
    if leak == 1:
        return x
    # What came before is a constant at its own average, so about that origin it adds nothing to the sums.
    origin, n_before = before or (x[..., :1, :], 0)
    steps = torch.arange(n_before + 1, n_before + x.shape[-2] + 1, dtype=torch.float64, device=x.device)
    log_decay = math.log1p(-leak)
    totals = (steps * log_decay).expm1_().div_(-leak).to(x.dtype)
    return origin + _decayed_sums((x - origin).mT, log_decay).mT / totals[:, None]


def _decayed_sums(x: Tensor, log_decay: float) -> Tensor:
    """s(n) = decay s(n - 1) + x(n) along the last dimension: within chunks by a product, between them by recursion."""
    n = x.shape[-1]
    lags = torch.arange(CHUNK + 1, dtype=torch.float64, device=x.device)
    powers = (lags * log_decay).exp()
    powers = powers.where(powers > 1e-20, 0).to(x.dtype)  # denormal numbers are slow
    triangle = powers[(lags[:-1] - lags[:-1, None]).abs().long()].triu()
    sums = pad(x, (0, -n % CHUNK)).unflatten(-1, (-1, CHUNK)).contiguous() @ triangle
    if n > CHUNK:
        carried = pad(_decayed_sums(sums[..., :-1, -1], CHUNK * log_decay), (1, 0))
        sums = sums.addcmul(carried[..., None], powers[1:])
    return sums.flatten(-2)[..., :n]
