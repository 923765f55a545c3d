"""A recurrent map of a series' windows, with a linear model for each unit (Koskela et al. 1998)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from torchml.forecast.dedicated.windows import Rows, Windows, ridge
from torchml.forecast.shared import FINAL_RADIUS, lattice
from torchml.learned import Learned, empty, frozen
from torchml.som.recurrent import leaky_average
from torchml.som.som import SOM
from torchml.som.stack import SOMStack

MOST_WINDOWS = 14  # that the leaky average looks back over
TIME_CONSTANTS = 3  # after which a window has faded to 5%
OLDEST_WEIGHT = 0.15  # of a blended map's window: the latest values say most about what comes next
WIDTH = 3.0  # of a unit's Gaussian, times the squared distance to its neighbours


class Design(NamedTuple):
    """The settings of one map and its models."""

    window: int  # p, the values in a window
    units: int
    leak: float = 1.0  # a; 1 forgets all but the latest window
    step: int = 1  # s, between the windows that are averaged
    spacing: int = 1  # between the values in a window
    view: str = "level"  # what the map sees: the values, their "change", their steps' "shape", or their "roughness"
    blend: bool = False  # all units answer, by nearness, in place of the winner alone
    corrects: bool = False  # it forecasts the error of the global model
    inputs: int = 0  # how many values the models take, if not the window


class LocalModels(Learned):
    """y = sum_i g_i(m) (B_i x + b_i), where m is the leaky average of the windows and g picks the winner.

    Each unit is fitted on the windows that it wins, with a ridge toward the model of all windows.
    """

    most_rows = 200_000

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.map_lags, self.lags = empty(torch.long), empty(torch.long)
        self.memory, self.emphasis, self.center, self.scale = empty(), empty(), empty(), empty()
        self.prototypes, self.coefficients = frozen(), frozen()

    @staticmethod
    def of(design: Design) -> "LocalModels":
        return BlendedModels(design) if design.blend else LocalModels(design)

    def forward(self, history: Tensor) -> Tensor:
        """(..., steps, series) to (..., reach, series)."""
        seen = self.view(history[..., -1 - self.map_lags, :])
        past = history[..., -1 - self.lags, :]
        return self.answer(self.gate(seen), past, self.coefficients)

    def view(self, windows: Tensor) -> Tensor:
        """What the map sees of (..., windows, window, series), both newest first."""
        average = (windows * self.memory[:, None, None]).sum(-3)
        if self.design.view == "shape":
            return normalize(average.diff(dim=-2).flatten(-2), dim=-1)
        return (self._relative(average) * self.emphasis[:, None]).flatten(-2)

    def gate(self, seen: Tensor) -> Tensor:
        return self._squared_distances(seen).argmin(-1)

    def answer(self, gate: Tensor, past: Tensor, coefficients: Tensor) -> Tensor:
        return self.mix(gate, self.inputs(past), coefficients).unflatten(-1, (-1, past.shape[-1]))

    def mix(self, gate: Tensor, x: Tensor, coefficients: Tensor) -> Tensor:
        own = coefficients.index_select(0, gate.flatten()).view(*gate.shape, *coefficients.shape[1:])
        return (x[..., None, :] @ own)[..., 0, :]

    def inputs(self, past: Tensor) -> Tensor:
        return pad(((self._relative(past) - self.center) / self.scale).flatten(-2), (0, 1), value=1)

    def lay_out(self, windows: Windows) -> Self:
        """Settle which steps of the past it reads."""
        design = self.design
        n_values = design.window if design.view == "level" else design.window + 1  # differences take one more
        window = torch.arange(n_values) * design.spacing
        n_that_fit = 1 + (windows.longest - 1 - int(window[-1])) // design.step
        n_remembered = 1 if design.leak == 1 else min(round(TIME_CONSTANTS / design.leak), MOST_WINDOWS, n_that_fit)
        ages = torch.arange(max(n_remembered, 1))
        age = torch.arange(1 if design.view == "change" else 0, len(window)) / design.window
        self.keep(
            map_lags=ages[:, None] * design.step + window,
            lags=torch.arange(design.inputs) if design.inputs else window,
            memory=leaky_average(torch.eye(len(ages), dtype=torch.float64), design.leak)[-1].flip(0),
            emphasis=(OLDEST_WEIGHT if design.blend else 1.0) ** age,
        )
        some = self._relative(windows.past(windows.rows(self.span, 0, 4000).origins, self.lags))
        self.keep(center=some.mean(0), scale=some.std((0, 1), correction=0).clamp(min=1e-6))
        return self

    def place(self, prototypes: Tensor) -> None:
        self.keep(prototypes=prototypes)

    @property
    def span(self) -> int:
        return 1 + int(max(self.map_lags.max(), self.lags.max()))

    def seen_at(self, windows: Windows, origins: Tensor) -> Tensor:
        return self._at(windows, origins, lambda seen: seen)

    def gate_at(self, windows: Windows, origins: Tensor) -> Tensor:
        return self._at(windows, origins, self.gate)

    def _at(self, windows: Windows, origins: Tensor, of_seen: Callable[[Tensor], Tensor]) -> Tensor:
        size = max(2**18 // (self.map_lags.numel() * windows.values.shape[1]), 1)
        # Written in place: small results that outlive large temporaries would fragment the heap.
        first = of_seen(self.view(windows.past(origins[:1], self.map_lags)))
        results = first.new_empty(len(origins), *first.shape[1:])
        for block, result in zip(origins.split(size), results.split(size), strict=True):
            result.copy_(of_seen(self.view(windows.past(block, self.map_lags))))
        return results

    def solve(self, windows: Windows, rows: Rows, targets: Tensor, penalties: Tensor) -> Tensor:
        """Coefficients (folds, penalties, units, inputs, outputs) for `targets` (folds or 1, rows, outputs)."""

        def regress(chosen: Tensor, penalties: Tensor, prior: Tensor | None = None) -> Tensor:
            x, y = self.inputs(windows.past(rows.origins[chosen], self.lags)), targets[:, chosen]
            counts = torch.searchsorted(chosen, chosen.new_tensor(rows.counts)).tolist()
            y = y if prior is None else y - x @ prior[:, 0]
            return ridge(x, y, rows.weights[chosen], counts, penalties[:, None])

        every = torch.arange(len(rows.origins), device=windows.device)
        shared = regress(windows.some(every, 20_000), penalties[:1])
        winners = self.gate_at(windows, rows.origins)
        won = winners.argsort(stable=True).split(winners.bincount(minlength=len(self.prototypes)).tolist())
        solutions = shared[:, :, None].repeat(1, len(penalties), len(won), 1, 1)
        for unit, chosen in enumerate(won):
            solutions[:, :, unit] += regress(chosen, penalties, shared)
        return solutions

    def bytes_to_fit(self, n_penalties: int, reach: int) -> int:
        inputs, n_series = self.center.numel() + 1, len(self.scale)
        system = inputs * self.design.units if self.design.blend else inputs
        return 8 * n_penalties * (3 * system**2 + 8 * self.design.units * inputs * reach * n_series)

    def held_out(self, windows: Windows, solutions: Tensor) -> Tensor:
        """Forecasts (penalties, held-out origins, reach, series), each by the fold that has not seen it."""
        size = max(2**19 // solutions[0, 0, 0].numel(), 1)
        forecasts = []
        for fold, choices in zip(windows.folds, solutions, strict=False):
            for origins in windows.held_out[fold].split(size):
                gate, past = self.gate_at(windows, origins), windows.past(origins, self.lags)
                forecasts.append(torch.stack([self.answer(gate, past, choice) for choice in choices]))
        return torch.cat(forecasts, 1)

    def _relative(self, values: Tensor) -> Tensor:
        return values[..., 1:, :] - values[..., :1, :] if self.design.view == "change" else values

    def _squared_distances(self, seen: Tensor) -> Tensor:
        lengths = seen.square().sum(-1, keepdim=True) + self.prototypes.square().sum(-1)
        return lengths - 2 * seen @ self.prototypes.T


class BlendedModels(LocalModels):
    """g is a softmax of the distances to the units, and all the models are fitted in one regression.

    Fitted together, neighbours cancel each other's errors, and the blend follows a curved surface far
    more closely than its flat pieces do.
    """

    most_rows = 12_000

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.widths = frozen()

    def place(self, prototypes: Tensor) -> None:
        super().place(prototypes)
        nearest = self._squared_distances(self.prototypes).topk(min(4, len(prototypes)), largest=False).values
        widths = WIDTH * nearest.sum(1) / max(nearest.shape[1] - 1, 1)
        self.keep(widths=widths.clamp(min=1e-3 * float(widths.mean()) + 1e-6))

    def gate(self, seen: Tensor) -> Tensor:
        scores = -self._squared_distances(seen) / self.widths
        return scores.clamp(min=scores.amax(-1, keepdim=True) - 30).softmax(-1)  # no slow denormal numbers

    def mix(self, gate: Tensor, x: Tensor, coefficients: Tensor) -> Tensor:
        return _outer(gate, x) @ coefficients.flatten(0, 1)

    def solve(self, windows: Windows, rows: Rows, targets: Tensor, penalties: Tensor) -> Tensor:
        x = self.inputs(windows.past(rows.origins, self.lags))
        # One more unit, which is always on, is the global model that the ridge draws the others toward.
        features = _outer(pad(self.gate_at(windows, rows.origins), (0, 1), value=1), x)
        penalties = penalties[:, None].repeat(1, features.shape[1])
        penalties[:, -x.shape[1] :] *= 1 if self.design.corrects else 0.01
        solutions = ridge(features, targets, rows.weights, rows.counts, penalties).unflatten(2, (-1, x.shape[1]))
        return solutions[:, :, :-1] + solutions[:, :, -1:]


def _outer(gate: Tensor, x: Tensor) -> Tensor:
    return (gate[..., None] * x[..., None, :]).flatten(-2)


def train_maps(windows: Windows, maps: Sequence[LocalModels], key: int) -> None:
    """Place the units of maps that are equally large, all at once: a batch RSOM is a SOM of the leaky averages."""
    units = maps[0].design.units
    origins = windows.rows(max(each.span for each in maps), 0, max(3000, 50 * units)).origins
    views = [each.seen_at(windows, origins).float() for each in maps]
    width = max(view.shape[1] for view in views)
    shape = lattice(units)
    stack = SOMStack([SOM(shape, init="sample", final_radius=FINAL_RADIUS, seed=key + n) for n in range(len(maps))])
    data = stack.read(torch.stack([pad(view, (0, width - view.shape[1])) for view in views]))
    stack.fit_to(data.seeded(windows.data.seed))
    for each, weights, view in zip(maps, stack.weights, views, strict=True):
        each.place(weights[:, : view.shape[1]])
