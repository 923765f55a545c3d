"""The Recursive SOM (Voegtlin 2002)."""

import math
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from torchml import modes
from torchml.checks import count, one_of, positive
from torchml.data import WHOLE_SEQUENCE, Data
from torchml.learned import empty, frozen
from torchml.learner import Learner, State, Steps, View
from torchml.limits import require_memory
from torchml.som import temporal
from torchml.som.lattice import TOPOLOGIES, Lattice, gaussian
from torchml.som.options import sides
from torchml.som.sampling import typical_rows
from torchml.som.start import BYTES_PER_WEIGHT, SAMPLE_ROWS, Start, column_moments

DEFAULT_SHAPE = (10, 10)
UPDATES = 300  # in an epoch: the steps are cut into stretches of this length, which are run side by side
MOST_STRETCHES = 256  # more add little to an update's means
RATE = 0.1  # the share of the way to one row that its winner moves
LAST_RADIUS = 0.5
SHRINKING = 0.5  # of the epochs; the contexts need the rest to settle, since they follow the map's own activity
PREDICTED_VALUES = 2**22  # differences between steps and weights that `predict` holds at once
# Smaller numbers count for nothing, and would make slow, denormal products.
SMALLEST_PULL = 1e-12
LARGEST_ERROR = 30


class RecursiveSOM(Learner):
    """A map of sequences in which each unit matches the input, and also the whole map's last activity y.

    `E_i(t) = alpha |x(t) - w_i|^2 + beta |y(t - 1) - c_i|^2` and `y_i = exp(-E_i)`. The lowest `E_i` wins, and the
    units around it move w toward x(t) and c toward y(t - 1). x is measured in the training data's spread.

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
        shape: tuple[int, int] = DEFAULT_SHAPE,
        alpha: float = 1.0,
        beta: float = 0.7,
        epochs: int = 20,
        topology: str = "rectangular",
    ) -> None:
        super().__init__()
        self.shape = sides(shape or DEFAULT_SHAPE)
        self.topology = one_of("topology", topology, TOPOLOGIES)
        self.alpha = positive("alpha", alpha)
        self.beta = positive("beta", beta)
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
        return super().read(temporal.as_sequences(inputs))

    def steps(self, data: Data, state: State) -> Steps:
        n_units = len(self.lattice)
        what = f"a recursive map of {n_units:,} units"
        require_memory(BYTES_PER_WEIGHT * n_units**2, what, "use a smaller shape", data.device)
        if "epoch" not in state:
            state.update(epoch=0, warm=self.fitted)
        if not self.fitted:
            self._begin(data)
        x = data.collect()
        squares = self.lattice.distances().square().to(self.weights)
        is_first = torch.zeros(len(x), 1, dtype=torch.bool, device=x.device)  # of its sequence
        is_first[[start for start in accumulate(data.lengths, initial=0) if start < len(x)]] = True
        n_stretches = min(math.ceil(len(x) / UPDATES), MOST_STRETCHES)
        first_radius = LAST_RADIUS * max(max(self.shape) / 2, 1)

        while state["epoch"] < self.epochs:
            progress = 1.0 if state["warm"] else min((state["epoch"] + 1) / (SHRINKING * self.epochs), 1)
            radius = first_radius * (LAST_RADIUS / first_radius) ** progress
            starts = data.draw(n_stretches, state["epoch"]).to(x.device)
            error = self._epoch(x, is_first, starts, gaussian(squares, radius))
            state["epoch"] += 1
            yield {"winner_error": error, "radius": radius, "share_done": state["epoch"] / self.epochs}

    def _begin(self, data: Data) -> None:
        n_units = len(self.lattice)
        rows = typical_rows(data, SAMPLE_ROWS).cpu()
        _, deviations = column_moments(data, rows[0])
        spread = deviations.norm()
        self.keep(weights=Start(rows).pca(self.lattice), contexts=torch.zeros(n_units, n_units))
        self.keep(spread=spread.where(spread > 0, 1))

    def _epoch(self, x: Tensor, is_first: Tensor, starts: Tensor, neighbourhood: Tensor) -> float:
        """Run a stretch from each of `starts`, updating after every step. Gives the winners' mean E."""
        y = x.new_zeros(len(starts), len(self.weights))
        total = x.new_zeros(())
        neighbourhood = neighbourhood.where(neighbourhood > SMALLEST_PULL, 0)
        for step in range(UPDATES):
            now = (starts + step) % len(x)
            inputs = x[now]
            y = y.masked_fill(is_first[now], 0)
            errors = self._errors(self._input_errors(inputs), y)
            lowest, winners = errors.min(1)
            h = neighbourhood[winners].T
            _move(self.weights, inputs, h)
            _move(self.contexts, y, h)
            y = _activity(errors)
            total += lowest.mean()
        return total.item() / UPDATES

    def _input_errors(self, x: Tensor) -> Tensor:
        return self.alpha * ((x[..., None, :] - self.weights) / self.spread).square().sum(-1)

    def _errors(self, input_errors: Tensor, y: Tensor) -> Tensor:
        memory = y.square().sum(-1, keepdim=True) - 2 * y @ self.contexts.T + self.contexts.square().sum(1)
        return input_errors + self.beta * memory

    def forward(self, x: Tensor, activity: Tensor | None = None) -> Tensor:
        """E for (..., steps, features), as (..., steps, units). A stream goes on from exp(-E) of its last step."""
        self.check(x)
        y = self.weights.new_zeros(len(self.weights)) if activity is None else activity
        errors = []
        for input_errors in self._input_errors(x.to(self.weights.dtype)).unbind(-2):
            errors.append(self._errors(input_errors, y))
            y = _activity(errors[-1])
        return torch.stack(errors, dim=-2)

    @torch.no_grad()
    @modes.full_precision()
    def predict(self, inputs: Any) -> Tensor:
        """The winner of each step. For a list of sequences, they stand end to end."""
        self.check()
        data = self.read(inputs)
        x = pad_sequence(list(data.collect().to(self.weights).split(data.lengths)), batch_first=True)
        activity, winners = None, []
        for stretch in x.split(max(PREDICTED_VALUES // (len(x) * self.weights.numel()), 1), dim=1):
            errors = self(stretch, activity)
            activity = _activity(errors[:, -1])
            winners.append(errors.argmin(-1))
        units = torch.cat(winners, dim=1).to(data.device)
        if getattr(inputs, "ndim", 0) == 3:
            return units
        return torch.cat([own[:length] for own, length in zip(units, data.lengths, strict=True)])

    def measures(self, data: Data) -> dict[str, float]:
        x = data[: min(data.lengths[0], temporal.VIEWED_STEPS)]
        return {"winner_error": self(x).amin(-1).mean().item()}

    def views(self, data: Data) -> dict[str, View]:
        return temporal.views(self.lattice, self.predict, data)


def _move(vectors: Tensor, targets: Tensor, h: Tensor) -> None:
    """Toward the mean of the targets, weighted by h of (units, targets): by RATE for one, and further for more."""
    origin = targets[0]  # about which a large offset does not round the sums
    mass = h.sum(1, keepdim=True)
    pull = h @ (targets - origin) - mass * (vectors - origin)
    vectors += pull / (mass + (1 - RATE) / RATE)


def _activity(errors: Tensor) -> Tensor:
    return (-errors.clamp(max=LARGEST_ERROR)).exp()
