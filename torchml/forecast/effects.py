"""The effects of inputs whose future is known, such as promotions, prices and holidays."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchml.forecast.history import TINY, delayed, mean_where
from torchml.learned import Learned, empty

KNEE = 0.1  # of the mean, added before the logarithm so that a zero has one
PERSISTENCE = 0.5  # the share of one step's error that the next is taken to repeat
PASSES = 3
FIRST_VARIANCE, LEAST_VARIANCE = 1.0, 1e-4  # of a series' effect around the one that all series share
OUTLYING = 3.0  # mean errors, beyond which a step's weight falls
CHANCE = 0.01  # below which a run of zeros is no coincidence
MOSTLY_OPEN = 0.3  # up to this share of zeros, a zero that repeats a cycle later is a closed day


class Explained(NamedTuple):
    """The past without the inputs' effects, and how to put those of the future in."""

    past: Tensor  # (rows, steps), with NaN where an input had closed the series
    factors: Tensor  # (rows, horizon)
    offsets: Tensor
    closed: Tensor


class Effects(Learned):
    """y = level + u b or log y = level + u b, whichever fits a series better, where u are its known inputs.

    The level and the cycle are differenced away, and b is a regression on the series' own history that is drawn
    toward the mean b of all series. A flag under which a series has always been 0 closes it.
    """

    def __init__(self, period: int) -> None:
        super().__init__()
        self.period = period
        self.shared = empty()  # (added or multiplied, inputs)
        self.closes = empty(torch.bool)

    def measure(self, y: Tensor, inputs: Tensor) -> None:
        """Learn from (rows, steps) and (rows, steps, inputs)."""
        self.keep(shared=y.new_zeros(2, inputs.shape[2]), closes=y.new_zeros(inputs.shape[2]))
        inputs = _relative(inputs, inputs)
        closes = self._closing(y, inputs)
        y = y.where(~_is_closed(inputs, closes), torch.nan)
        coefficients, _ = self._regress(y, inputs)
        varies = inputs.amax(1) > inputs.amin(1)
        closing_share = mean_where(closes.to(y.dtype), varies, dim=0)[0]
        self.keep(shared=mean_where(coefficients, varies[None], dim=1)[:, 0], closes=closing_share > 0.5)

    def forward(self, y: Tensor, inputs: Tensor) -> Explained:
        """`inputs` go on for the horizon after the last step of `y`."""
        n_steps = y.shape[1]
        inputs = _relative(inputs, inputs[:, :n_steps])
        closed = _is_closed(inputs, self._closing(y, inputs[:, :n_steps]))
        y = y.where(~closed[:, :n_steps], torch.nan)
        coefficients, multiplies = self._regress(y, inputs[:, :n_steps])

        observed = ~y.isnan()
        size = _size(y)
        inputs = _near_the_past(inputs, n_steps)
        usual = mean_where(inputs[:, :n_steps], observed[..., None], dim=1)
        added, logarithms = ((inputs - usual) @ coefficients[..., None])[..., 0]
        factors = logarithms.exp().where(multiplies, 1)
        offsets = size * torch.where(multiplies, KNEE * (factors - 1), added)
        past = (y.nan_to_num(0) - offsets[:, :n_steps]) / factors[:, :n_steps]
        past = torch.where(_never_negative(y), past.clamp(min=0), past).where(observed, torch.nan)
        return Explained(past, factors[:, n_steps:], offsets[:, n_steps:], closed[:, n_steps:])

    def _closing(self, y: Tensor, inputs: Tensor) -> Tensor:
        """(rows, inputs): whether the series is 0 whenever the input is not."""
        observed = ~y.isnan()
        raised = (inputs != 0) & observed[..., None]
        ever_open = (raised & (y != 0)[..., None]).any(1)
        is_evident = _share_of_zeros(y) ** raised.sum(1) < CHANCE
        return ~ever_open & (is_evident | self.closes)

    def _regress(self, y: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients (2, rows, inputs) of both forms, and whether the one that multiplies fits better."""
        observed, relative = ~y.isnan(), y.nan_to_num(0) / _size(y)
        stays_closed = (y == 0) & (delayed(y, self.period) == 0) & (_share_of_zeros(y) < MOSTLY_OPEN)
        usable = observed & delayed(observed, self.period) & ~stays_closed
        usable = usable & delayed(usable, 1)
        bent = relative.clamp(min=0) + KNEE
        targets, x = self._filtered(torch.stack([relative, bent.log()])), self._filtered(inputs.mT)

        shared = self.shared[:, None]
        coefficients = shared.expand(-1, len(y), -1)
        variances = torch.full_like(coefficients, FIRST_VARIANCE)
        errors = targets - (coefficients[:, :, None] @ x)[:, :, 0]
        unexplained, weights = errors, usable.to(y.dtype).expand_as(errors)
        for _ in range(PASSES):
            noise = mean_where(weights * errors.square(), usable[None])
            weighted = x * weights[:, :, None]
            gram = weighted @ x.mT
            penalties = noise / variances + 1e-5 * gram.diagonal(dim1=2, dim2=3) + 1e-12  # inputs may be copies
            system = gram + penalties.diag_embed()
            own = torch.linalg.solve_ex(system, weighted @ unexplained[..., None]).result[..., 0]
            coefficients, errors = shared + own, unexplained - (own[:, :, None] @ x)[:, :, 0]
            # An adaptive ridge: a weak effect shrinks further at each pass, and a clear one is left whole.
            variances = own.square() + LEAST_VARIANCE
            limit = OUTLYING * mean_where(errors.abs(), usable[None]) + TINY
            weights = (limit / errors.abs().maximum(limit)).where(usable, 0)
        is_better = mean_where(errors[1].abs() * bent, usable) < mean_where(errors[0].abs(), usable)
        return coefficients, is_better & _never_negative(y)

    def _filtered(self, values: Tensor) -> Tensor:
        changes = values - delayed(values, self.period)
        return changes - PERSISTENCE * delayed(changes, 1) if self.period > 1 else changes


def _relative(inputs: Tensor, past: Tensor) -> Tensor:
    """Over their largest past size, so that a flag stays a flag and the prices of all products are alike."""
    largest = past.abs().amax(1, keepdim=True)
    return inputs / torch.where(largest > 0, largest, inputs.abs().amax(1, keepdim=True) + TINY)


def _near_the_past(inputs: Tensor, n_steps: int) -> Tensor:
    """An effect is followed for one range beyond what was seen, so a mistyped price cannot blow a forecast up."""
    lowest, highest = inputs[:, :n_steps].amin(1, keepdim=True), inputs[:, :n_steps].amax(1, keepdim=True)
    margin = torch.where(highest > lowest, highest - lowest, 1)
    return inputs.clamp(lowest - margin, highest + margin)


def _is_closed(inputs: Tensor, closes: Tensor) -> Tensor:
    return ((inputs != 0) & closes[:, None]).any(2)


def _size(y: Tensor) -> Tensor:
    return mean_where(y.nan_to_num(0).abs(), ~y.isnan()) + TINY


def _share_of_zeros(y: Tensor) -> Tensor:
    return mean_where((y == 0).to(y.dtype), ~y.isnan())


def _never_negative(y: Tensor) -> Tensor:
    return y.nan_to_num(0).amin(1, keepdim=True) >= 0
