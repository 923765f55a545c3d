"""Maps with a leaky memory: the Recurrent SOM (Koskela et al. 1998) and the Temporal Kohonen Map."""

import math
from contextlib import nullcontext
from typing import Any, Unpack

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml import modes
from torchml.checks import positive
from torchml.data import Data
from torchml.learner import View
from torchml.som import format1, temporal
from torchml.som.map import Map
from torchml.som.options import Options
from torchml.som.search import best_units

CHUNK = 32  # steps that one triangular product filters
MEMORIES = 40  # after this many times 1 / leak steps, what is left of a value is below float64's rounding
SMALL_LEAK = 0.01  # below it, the units lie so close together that float32's rounding of the average changes winners
SMALLEST_POWER = 1e-20  # of the decay: smaller ones count for nothing, and make slow, denormal products


class RecurrentSOM(Map):
    """A map of sequences, whose winner depends on the recent past as well as on the present step.

    Unit i keeps `y_i(n) = (1 - a) y_i(n - 1) + a (x(n) - w_i)`, and the shortest `y_i` wins. From y = 0, `y_i(n)` is
    a multiple of `m(n) - w_i`, where m is the `leaky_average` of x. So this is a `SOM` on m, with no loop over time.
    Inputs are (steps, features), a batch of those, or a list of any lengths.

    Args:
        shape: (rows, columns).
        leak: a. At 1 there is no memory; the memory is about 1 / a steps.
        options: The other arguments of `SOM`.
    """

    takes_gaps = False

    def __init__(
        self, shape: tuple[int, int] | int | None = None, leak: float = 0.5, **options: Unpack[Options]
    ) -> None:
        super().__init__(shape, **options)
        self.leak = positive("leak", leak, at_most=1)
        self.context = math.ceil(MEMORIES / self.leak)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.settings._asdict() | {"leak": self.leak}

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        super().migrate(tensors)
        format1.drop_stream(tensors)

    def read(self, inputs: Any) -> Data:
        return super().read(temporal.as_sequences(inputs))

    def prepare(self, x: Tensor) -> Tensor:
        dtype = torch.float64 if self.leak < SMALL_LEAK else self.weights.dtype
        with nullcontext() if torch.compiler.is_compiling() else modes.full_precision():
            return leaky_average(x.to(dtype), self.leak).to(self.weights.dtype)

    def views(self, data: Data) -> dict[str, View]:
        return super().views(data) | temporal.views(self.lattice, self.predict, data)

    def step(self, x: Tensor, state: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """One step of `forward`: the distances for (..., features), and the state to pass with the next.

        The state is the leaky average and the sum of its terms' weights. Gradients pass through it.
        """
        self.check(x)
        average, total = state or (x.double(), x.new_zeros((), dtype=torch.float64))
        total = (1 - self.leak) * total + 1
        average = average + (x - average) / total
        return self._distances(average.to(self.weights.dtype)), (average, total)

    @torch.no_grad()
    def stream(self, x: Tensor, state: tuple[Tensor, int] | None = None) -> tuple[Tensor, tuple[Tensor, int]]:
        """The winners for the next (..., steps, features) of sequences, and the state to pass with those after."""
        self.check(x)
        averages = leaky_average(x.to(self.device, torch.float64), self.leak, state)
        vectors = averages.flatten(0, -2).to(self.weights.dtype) / self.scale
        units = best_units(vectors, self.weights / self.scale, self.metric)
        n_before = state[1] if state else 0
        return units.view(x.shape[:-1]), (averages[..., -1:, :], n_before + x.shape[-2])


class TemporalKohonenMap(RecurrentSOM):
    """A map of sequences whose units remember how well they matched (Chappell and Taylor 1993).

    Unit i keeps `V_i(n) = d V_i(n - 1) - |x(n) - w_i|^2 / 2`, and the largest wins.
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
    totals = -(steps * log_decay).expm1() / leak
    sums = _decayed_sums((x - origin).mT, log_decay).mT
    return origin + sums / totals[:, None].to(x.dtype)


def _decayed_sums(x: Tensor, log_decay: float) -> Tensor:
    """s(n) = decay s(n - 1) + x(n) along the last dimension: within chunks by a product, between them by recursion."""
    n = x.shape[-1]
    lags = torch.arange(CHUNK + 1, dtype=torch.float64, device=x.device)
    powers = (lags * log_decay).exp()
    powers = powers.where(powers > SMALLEST_POWER, 0).to(x.dtype)
    apart = (lags[:-1] - lags[:-1, None]).abs().long()
    chunks = pad(x, (0, -n % CHUNK)).unflatten(-1, (-1, CHUNK)).contiguous()
    sums = chunks @ powers[apart].triu()
    if n > CHUNK:
        chunk_ends = _decayed_sums(sums[..., :-1, -1], CHUNK * log_decay)
        carried = pad(chunk_ends, (1, 0))
        sums = sums.addcmul(carried[..., None], powers[1:])
    return sums.flatten(-2)[..., :n]
