"""The maps that are worth trying for a series."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from torchml.forecast.dedicated.local import Design

SIZES = (1, 4, 16, 64, 144)
ROWS_PER_UNIT, ROWS_PER_PHASE_UNIT = 10, 100
MOST_FEATURES = 1400  # in a blended map's one regression
MOST_INPUTS = 400  # of a winner's model
MOST_COEFFICIENTS = 2_000_000
WINDOWS = ((4, 1), (8, 1), (16, 1), (8, 3))  # values, and the steps between them
SHORT_WINDOWS = ((1, 1), (2, 1))  # for several columns, and for series that are too short for the others
VALUES_IN_CYCLE, LONG_PERIOD = 12, 20  # a period this long also gets a window that spans it
LEAKS = (0.6, 0.3)
FEWEST_PHASE_UNITS, MOST_PHASE_UNITS = 16, 200


@dataclass(frozen=True)
class Choices:
    """What the user allows. None leaves a setting to the search."""

    windows: Sequence[int] | None
    steps: Sequence[int] | None
    units: Sequence[int] | None
    leaks: Sequence[float] | None
    penalties: Sequence[float] | None
    blend: bool
    n_maps: int
    linear: bool


@dataclass(frozen=True)
class Designs:
    """Designs for `rows` training rows of `n_series`, which may read `longest` steps and forecast `reach`."""

    choices: Choices
    periods: Sequence[int]
    rows: int
    n_series: int
    longest: int
    reach: int

    @property
    def sizes(self) -> list[int]:
        return sorted(self.choices.units or ()) or [n for n in SIZES if n == 1 or n * ROWS_PER_UNIT <= self.rows]

    def first(self, units: int) -> Iterator[Design]:
        """Each window in each of its uses, at the first leak."""
        choices = self.choices
        windows = [(window, 1) for window in choices.windows or ()]
        if not windows:
            windows = [*SHORT_WINDOWS] if self.n_series > 1 or self.longest < max(WINDOWS)[0] else []
            windows += WINDOWS
            long_periods = [period for period in self.periods if period >= LONG_PERIOD]
            windows += [(VALUES_IN_CYCLE, round(period / VALUES_IN_CYCLE)) for period in long_periods]
        uses = [("level", False), ("level", True), ("change", True)] if choices.linear else [("level", False)]
        leak, step = (choices.leaks or [1.0])[0], (choices.steps or [0])[0]
        for (window, spacing), (view, corrects) in product(windows, uses):
            yield Design(window, units, leak, step or spacing, spacing, view, choices.blend, corrects)

    def with_memory(self, design: Design) -> Iterator[Design]:
        for leak, step in product(self.choices.leaks or LEAKS, self.choices.steps or [design.spacing]):
            yield design._replace(leak=leak, step=step if leak < 1 else design.step)

    def of_cycles(self) -> Iterator[Design]:
        """With a step of one period, the leaky average is the cycle's usual course, so the units learn the phase.

        Each hour of the day and each season then has its own model of a whole long cycle. That is too many
        coefficients for one regression, so the winner answers alone.
        """
        choices = self.choices
        if not (self.periods and choices.linear) or choices.windows or choices.steps:
            return
        short, long = self.periods[0], self.periods[-1]
        for step, window, leak, units_per_phase, cycles_read in [
            (short, short, 0.2, 3, 1),
            (short, 2 * short, 0.3, 4, 2),
            (short, short, 0.4, 6, 1),
            (short, short, 1, 6, 1),
            (long, short, 0.3, 6, 1),
            (long, long, 0.5, 8, 1),
        ]:
            wanted = max(units_per_phase * short, FEWEST_PHASE_UNITS)
            side = math.isqrt(min(wanted, self.rows // ROWS_PER_PHASE_UNIT, MOST_PHASE_UNITS))
            inputs = min(cycles_read * (max(long, 2 * short) + 2), MOST_INPUTS // self.n_series - 1)
            if side > 1 and inputs >= short:
                units, leak = max(choices.units or [side**2]), min(choices.leaks or [leak])
                yield Design(window, units, leak, step, view="shape", inputs=inputs)

    def affordable(self, design: Design) -> bool:
        """Whether the series is long enough for it, and it is quick to fit or was asked for."""
        inputs = (design.inputs or design.window) * self.n_series + 1
        quick = design.units * inputs <= MOST_FEATURES if design.blend else inputs <= MOST_INPUTS
        quick &= design.units * inputs * self.reach * self.n_series <= MOST_COEFFICIENTS
        asked = bool(self.choices.windows and self.choices.units)
        return max(design.window * design.spacing + 1, design.inputs) <= self.longest and (quick or asked)
