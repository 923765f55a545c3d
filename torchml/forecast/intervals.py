"""Prediction intervals from held-out errors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.forecast.history import TINY, mean_where
from torchml.learned import Learned, empty

LEVELS = 101  # coverages from 0 to 1
TAILS = 0.15  # of the prior: its quantile is z + TAILS z^3 / 2, which is about Student's t with four degrees of freedom
PRIOR_ERRORS = 6.0  # independent errors that the prior is worth for the width
PRIOR_TAIL_ERRORS = 40.0  # and for the skew and the tails, which take more to learn
PRIOR_POWER_ERRORS = 20.0
FLATTERY = 2.0  # n errors that also chose the models are too small by about this / n
LARGEST_ERROR = 8.0  # typical ones: beyond this, an error says nothing more about the width
NORMAL_MEAN_SIZE = 0.8  # E|z|


class Intervals(Learned):
    """An end lies at q u from the forecast, where q is a quantile of the held-out error / u (normalised conformal).

    u is a product of signs of a hard forecast, such as a surprise in the latest values, each to the power that the
    held-out errors bear out. The two ends have their own quantiles, so an interval may be skewed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.quantiles = empty()  # (lower and upper, LEVELS, horizon, columns)
        self.powers = empty()  # (signs, columns)

    def forward(self, signs: Tensor, coverage: float) -> Tensor:
        """The lower and upper offsets (2, runs, horizon, columns), from `signs` of (signs, runs, horizon, columns)."""
        below, part = divmod(coverage * (LEVELS - 1), 1)
        above = min(int(below) + 1, LEVELS - 1)
        quantiles = self.quantiles[:, int(below)].lerp(self.quantiles[:, above], part)
        return quantiles[:, None] * self._hardness(signs)

    def calibrate(
        self, errors: Tensor, known: Tensor, signs: Tensor, powers: Sequence[float], evidence: float, has_prior: bool
    ) -> None:
        """Fit on `errors` of (origins, horizon, columns), which amount to `evidence` independent ones.

        `powers` are those to expect of the `signs`. With `has_prior`, u is then the error's standard deviation, as far
        as a model can tell, and that stands in for errors that are lacking.
        """
        self._fit_powers(errors.abs(), known, signs, errors.new_tensor(powers), evidence)
        errors = errors / self._hardness(signs)
        overall, by_step = _widths(errors.abs(), known, evidence)
        shapes = (errors / (overall * by_step)).where(known, torch.nan).flatten(0, 1)

        coverages = torch.linspace(0, 1, LEVELS, device=errors.device, dtype=errors.dtype)
        levels = torch.stack([1 - coverages, 1 + coverages]) / 2
        normal = torch.special.ndtri(levels.clamp(1e-3, 1 - 1e-3))[..., None]
        expected = normal * (1 + TAILS * normal.square() / 2) / (1 + TAILS)
        found = _quantiles(shapes, levels)
        shape = expected.lerp(found.where(found.isfinite(), expected), evidence / (evidence + PRIOR_TAIL_ERRORS))
        shape = torch.stack([shape[0].clamp(max=0), shape[1].clamp(min=0)])  # the forecast lies within

        trust = evidence / (evidence + PRIOR_ERRORS) if has_prior else 1.0
        width = overall**trust * (1 + FLATTERY / (evidence + PRIOR_ERRORS))
        self.keep(quantiles=shape[:, :, None] * width * by_step)

    def _hardness(self, signs: Tensor) -> Tensor:
        return (signs.log() * self.powers[:, None, None]).sum(0).exp()

    def _fit_powers(self, sizes: Tensor, known: Tensor, signs: Tensor, expected: Tensor, evidence: float) -> None:
        """A regression of the errors' logarithms on the signs', drawn toward the `expected` powers."""
        typical = mean_where(sizes.clamp(max=LARGEST_ERROR), known, dim=0)
        both = torch.cat([signs.expand(-1, *sizes.shape), (sizes + typical / 10 + TINY)[None]]).log()
        both = (both - mean_where(both, known[None], dim=1)).where(known, 0)
        products = torch.einsum("anhc,bnhc->cab", both, both) * evidence / known.sum((0, 1)).clamp(min=1)[:, None, None]
        prior = PRIOR_POWER_ERRORS * torch.eye(len(signs), device=sizes.device, dtype=sizes.dtype)
        powers = torch.linalg.solve_ex(products[:, :-1, :-1] + prior, products[:, :-1, -1] + prior @ expected).result
        self.keep(powers=powers.T.clamp(0, 1))


def _widths(sizes: Tensor, known: Tensor, evidence: float) -> tuple[Tensor, Tensor]:
    """The errors' standard deviation (1, columns), and each step's multiple of it (horizon, columns)."""
    usual = _quantiles(sizes.where(known & (sizes > 0), torch.nan).flatten(0, 1), sizes.new_tensor([0.75]))
    sizes = sizes.minimum(LARGEST_ERROR * usual.nan_to_num(0)) / NORMAL_MEAN_SIZE
    overall = mean_where(sizes.flatten(0, 1), known.flatten(0, 1), dim=0) + TINY
    counts = known.sum(0)
    independent = evidence * counts / counts.amax(0).clamp(min=1)
    by_step = (mean_where(sizes, known, dim=0)[0] + TINY) / overall
    return overall, by_step ** (independent / (independent + PRIOR_TAIL_ERRORS))


def _quantiles(values: Tensor, levels: Tensor) -> Tensor:
    """(*levels, columns) of (rows, columns), leaving out NaN."""
    ordered = torch.cat([values, values.new_full((1, values.shape[1]), torch.nan)]).sort(0).values  # NaN comes last
    last = ((~values.isnan()).sum(0) - 1).clamp(min=0)
    places = (levels.flatten()[:, None] * last).round().long()
    return ordered.gather(0, places).unflatten(0, levels.shape)
