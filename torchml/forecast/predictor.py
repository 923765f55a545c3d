"""From a history to its forecast: explain, clean, ask the members, mix, and guard."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchml.forecast import guards
from torchml.forecast.blend import Blend
from torchml.forecast.cleaning import Cleaned, clean, interpolate
from torchml.forecast.dedicated.local import Design
from torchml.forecast.dedicated.model import Dedicated
from torchml.forecast.effects import Effects, Explained
from torchml.forecast.history import History, as_rows, as_runs, held_over_gaps, shortest
from torchml.forecast.intervals import Intervals
from torchml.forecast.mixing import MEMBERS
from torchml.learned import Learned

CLEANED_STEPS = 256  # enough to know a series' usual steps
EXPLAINED_STEPS = 1500  # enough to meet each holiday a few times


class Predictor(Learned):
    """All that a forecaster has learned. Without a `blend` it is not robust, and the dedicated models answer alone."""

    def __init__(self, horizon: int, n_columns: int = 0, n_inputs: int = 0, cycles: Sequence[float] = ()) -> None:
        super().__init__()
        self.horizon, self.n_columns, self.n_inputs, self.cycles = horizon, n_columns, n_inputs, list(cycles)
        self.intervals = Intervals()
        self.effects = Effects(shortest(cycles)) if n_inputs else None
        self.blend: Blend | None = None
        self.dedicated: Dedicated | None = None

    @classmethod
    def of(cls, horizon: int, blend: dict | None = None, dedicated: dict | None = None, **sizes: Any) -> "Predictor":
        """An empty twin of the predictor that has this `layout`."""
        predictor = cls(horizon, **sizes)
        predictor.blend = None if blend is None else Blend(predictor.cycles, horizon, **blend)
        predictor.dedicated = None if dedicated is None else Dedicated(horizon, **dedicated)
        return predictor

    @property
    def layout(self) -> dict[str, Any]:
        parts = {"blend": self.blend, "dedicated": self.dedicated}
        layouts = {name: part.layout for name, part in parts.items() if part is not None}
        return {"n_columns": self.n_columns, "n_inputs": self.n_inputs, "cycles": self.cycles} | layouts

    @property
    def span(self) -> int:
        dedicated = 0 if self.dedicated is None else self.dedicated.span
        if self.blend is None:
            return dedicated
        return max(dedicated, self.blend.span, EXPLAINED_STEPS if self.n_inputs else CLEANED_STEPS)

    @property
    def fewest_steps(self) -> int:
        return self.span if self.blend is None else 1

    @property
    def members(self) -> dict[str, float]:
        if self.blend is None:
            return {"dedicated": 1.0}
        shares = zip(MEMBERS, self.blend.shares[0, :, 0].tolist(), strict=True)
        return {name: share for name, share in shares if share}

    @property
    def designs(self) -> list[Design]:
        designs = [] if self.dedicated is None else self.dedicated.designs
        if self.blend is None or (shared := self.blend.shared) is None:
            return designs
        settings: dict[str, Any] = {
            "step": shortest(self.cycles),
            "view": "roughness",
            "blend": shared.blend,
            "corrects": True,
        }
        return designs + [Design(shared.window, units, shared.leak)._replace(**settings) for units in shared.sizes]

    def forward(self, runs: Tensor, future: Tensor, coverage: float | None, maps: bool) -> Tensor:
        """The forecast, and with a `coverage` the two ends, as (1 or 3, runs, horizon, columns).

        `runs` are (runs, steps, columns and known inputs), and `future` is (runs, horizon, known inputs).
        """
        is_empty = runs[..., : self.n_columns].isnan().all(1, keepdim=True)
        if self.blend is None:
            return self._plain(runs, coverage, maps).where(~is_empty, torch.nan)
        return self._robust(runs, future, coverage, maps).where(~is_empty, torch.nan)

    def accidents(self, runs: Tensor) -> Tensor:
        """The outliers and the shifts, as (2, runs, steps, columns)."""
        if self.blend is None:
            return runs.new_zeros(2, *runs.shape, dtype=torch.bool)
        cleaned, _ = self._cleaned(runs, runs[:, :0, self.n_columns :])
        return as_runs(torch.stack([cleaned.outliers, cleaned.shifts]), self.n_columns)

    def _plain(self, runs: Tensor, coverage: float | None, maps: bool) -> Tensor:
        assert self.dedicated is not None
        scaled = self.dedicated.scaling(without_gaps(runs))
        answers = self.dedicated(scaled, maps)[None]
        if coverage is not None:
            answers = torch.cat([answers, answers + self.intervals(self.dedicated.unrest(scaled)[None], coverage)])
        return self.dedicated.scaling.inverse(answers)

    def _robust(self, runs: Tensor, future: Tensor, coverage: float | None, maps: bool) -> Tensor:
        assert self.blend is not None
        cleaned, explained = self._cleaned(runs, future)
        history, n_columns = cleaned.history, self.n_columns
        readings = self.blend.read(history)
        forecasts, is_familiar = self.blend.forecasts(readings, n_columns, maps), None
        if self.dedicated is not None:
            forecasts["dedicated"], is_familiar = self._ask_dedicated(self.dedicated, history, maps)
        for name, forecast in forecasts.items():
            forecasts[name] = as_runs(guards.near_the_data(as_rows(forecast), history), n_columns)
        answers = as_rows(self.blend(forecasts, is_familiar))[None]

        if coverage is not None:
            offsets = self.intervals(as_runs(readings.signs, n_columns), coverage)
            lower, upper = guards.within_reach(answers + readings.scale * as_rows(offsets), answers[0], history)
            ends = torch.stack([lower + cleaned.doubt.clamp(max=0), upper + cleaned.doubt.clamp(min=0)])
            answers = torch.cat([answers, ends])
        closed = guards.closed_phases(History(as_rows(runs[..., :n_columns]), history.seen), self.cycles, self.horizon)
        if explained is not None:
            answers, closed = answers * explained.factors + explained.offsets, closed | explained.closed
        answers = as_runs(answers.where(~closed, 0), n_columns)
        has_negatives = (runs[..., :n_columns] < 0).any(1, keepdim=True)
        return torch.where(has_negatives | self.blend.signed, answers, guards.not_negative(answers))

    def _cleaned(self, runs: Tensor, future: Tensor) -> tuple[Cleaned, Explained | None]:
        rows = as_rows(runs[..., : self.n_columns])
        if self.effects is None:
            return clean(rows, self.cycles), None
        inputs = held_over_gaps(torch.cat([runs[..., self.n_columns :], future], 1))
        explained = self.effects(rows, inputs.repeat_interleave(self.n_columns, 0))
        return clean(explained.past, self.cycles), explained

    def _ask_dedicated(self, dedicated: Dedicated, history: History, maps: bool) -> tuple[Tensor, Tensor]:
        """Its forecast, and where the history is long enough and enough like its own series for that to count."""
        history = history.last(max(history.values.shape[1], dedicated.span))
        scaled = dedicated.scaling(as_runs(history.values, self.n_columns))
        is_long_enough = as_runs(history.lengths >= dedicated.span, self.n_columns)
        is_familiar = dedicated.is_familiar(scaled, as_runs(history.seen, self.n_columns)) & is_long_enough
        is_familiar = is_familiar.all(2, keepdim=True)  # each column's forecast reads the others
        forecast = dedicated.scaling.inverse(dedicated(scaled.where(is_familiar, 0), maps))
        return forecast, is_familiar


def without_gaps(runs: Tensor) -> Tensor:
    """(runs, steps, columns) with a straight line across each gap."""
    rows = as_rows(runs)
    return as_runs(interpolate(rows.nan_to_num(0), ~rows.isnan(), torch.zeros_like(rows)), runs.shape[2])
