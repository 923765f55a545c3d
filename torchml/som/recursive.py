"""The Recursive SOM (Voegtlin 2002)."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from torchml.checks import count, positive
from torchml.data import WHOLE_SEQUENCE, Data
from torchml.learned import empty, frozen
from torchml.learner import Figure, Learner, State, Steps, View
from torchml.limits import require_memory
from torchml.som.lattice import Lattice, gaussian
from torchml.som.som import SOM
from torchml.som.start import Start, column_moments, typical_rows

UPDATES = 300  # in an epoch: the steps are cut into stretches of this length, which are run side by side
RATE = 0.1


class RecursiveSOM(Learner):
    """Each unit matches the input, and also the whole map's last activity y:

    E_i(t) = alpha |x(t) - w_i|^2 + beta |y(t - 1) - c_i|^2 and y_i = exp(-E_i). The lowest E_i wins, and the units
    around it move w toward x(t) and c toward y(t - 1). x is measured in the spread of the training data.

    Args:
        shape: (rows, columns).
        alpha: The weight of the input.
        beta: The weight of the memory.
        epochs: Passes over the sequences.
        topology: As for `SOM`.
    """

    splits = False
    context = WHOLE_SEQUENCE

    def __init__(
        self,
        shape: tuple[int, int] = (10, 10),
        alpha: float = 1.0,
        beta: float = 0.7,
        epochs: int = 20,
        topology: str = "rectangular",
    ) -> None:
        super().__init__()
        self.shape, self.topology = SOM(shape or (10, 10), topology).shape or (10, 10), topology
        self.alpha, self.beta = positive("alpha", alpha), positive("beta", beta)
        self.epochs = count("epochs", epochs)
        self.lattice = Lattice(self.shape, topology)
        self.weights = frozen()  # (units, features)
        self.contexts = frozen()  # (units, units)
        self.spread = empty()

    @property
    def n_features(self) -> int:
        return self.weights.shape[-1]

    def consistent(self) -> bool:
        return self.contexts.shape == (len(self.lattice),) * 2

    def read(self, inputs: Any) -> Data:
        return super().read(list(inputs) if getattr(inputs, "ndim", 0) == 3 else inputs)

    def steps(self, data: Data, state: State) -> Steps:
        n_units = len(self.lattice)
        require_memory(64 * n_units**2, f"a recursive map of {n_units:,} units", "use a smaller shape")
        if "epoch" not in state:
            state.update(epoch=0, warm=self.fitted)
        if not self.fitted:
            rows = typical_rows(data, n_units)
            spread = column_moments(data, rows[0].double())[1].norm()
            self.keep(weights=Start(rows).pca(self.lattice), contexts=torch.zeros(n_units, n_units))
            self.keep(spread=spread.where(spread > 0, 1))
        x, apart = data.collect(), self.lattice.distances().to(self.weights)
        fresh = torch.zeros(len(x), 1, dtype=torch.bool, device=x.device)
        fresh[[start for start in accumulate(data.lengths, initial=0) if start < len(x)]] = True
        while (epoch := state["epoch"]) < self.epochs:
            progress = 1.0 if state["warm"] else min(2 * (epoch + 1) / self.epochs, 1)
            radius = 0.5 * max(max(self.shape) / 2, 1) ** (1 - progress)
            starts = data.draw(min(-(-len(x) // UPDATES), 256), epoch).to(x.device)
            error = self._epoch(x, fresh, starts, gaussian(apart, torch.tensor(radius)))
            state["epoch"] += 1
            yield {"error": error, "radius": radius}

    def _epoch(self, x: Tensor, fresh: Tensor, starts: Tensor, neighbourhood: Tensor) -> float:
        y, total = x.new_zeros(len(starts), len(self.weights)), x.new_zeros(())
        neighbourhood = neighbourhood.where(neighbourhood > 1e-12, 0)
        for step in range(UPDATES):
            now = (starts + step) % len(x)
            y = y.masked_fill(fresh[now], 0)
            errors = self._errors(self._input_errors(x[now]), y)
            lowest, winners = errors.min(1)
            h = neighbourhood[winners].T
            mass = h.sum(1, keepdim=True)
            for vectors, target in ((self.weights, x[now]), (self.contexts, y)):
                vectors.add_((h @ (target - target[0]) - mass * (vectors - target[0])) / (mass + (1 - RATE) / RATE))
            y, total = _activity(errors), total + lowest.mean()
        return total.item() / UPDATES

    def _input_errors(self, x: Tensor) -> Tensor:
        return self.alpha * ((x[..., None, :] - self.weights) / self.spread).square().sum(-1)

    def _errors(self, input_errors: Tensor, y: Tensor) -> Tensor:
        memory = y.square().sum(-1, keepdim=True) - 2 * y @ self.contexts.T + self.contexts.square().sum(1)
        return input_errors + self.beta * memory

    def forward(self, x: Tensor, activity: Tensor | None = None) -> Tensor:
        """E for (..., steps, features), as (..., steps, units). A stream goes on from exp(-E) of its last step."""
        self.check(x)
        y, errors = self.weights.new_zeros(len(self.weights)) if activity is None else activity, []
        for input_errors in self._input_errors(x.to(self.weights.dtype)).unbind(-2):
            errors.append(self._errors(input_errors, y))
            y = _activity(errors[-1])
        return torch.stack(errors, dim=-2)

    @torch.no_grad()
    def predict(self, inputs: Any) -> Tensor:
        """The winner of each step. For a list of sequences, they stand end to end."""
        self.check()
        data = self.read(inputs)
        x = pad_sequence(list(data.collect().to(self.weights).split(data.lengths)), batch_first=True)
        activity, winners = None, []
        for stretch in x.split(max(2**22 // (len(x) * self.weights.numel()), 1), dim=1):
            errors = self(stretch, activity)
            activity = _activity(errors[:, -1])
            winners.append(errors.argmin(-1))
        units = torch.cat(winners, dim=1).to(data.device)
        if getattr(inputs, "ndim", 0) == 3:
            return units
        return torch.cat([own[:length] for own, length in zip(units, data.lengths, strict=True)])

    def views(self, data: Data) -> dict[str, View]:
        x = data[: min(data.lengths[0], 3000)]
        fields = {"lattice": self.lattice, "x": x, "winners": self.predict(x)}
        return {"receptive fields": Figure("maps.receptive_fields", fields)}


def _activity(errors: Tensor) -> Tensor:
    return (-errors.clamp(max=30)).exp()  # smaller ones would make slow, denormal products
