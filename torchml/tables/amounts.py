"""Putting columns of numbers on one scale, whatever their skew and their outliers.

What is chosen from columns takes them `in_order`. Every step keeps that order, so they are sorted only once.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

PERCENTILES = 99  # the 1st to the 99th: a column's shape is judged without its wildest values
WIDTHS = (1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4)  # of a logarithm's straight part, as shares of the range
SKEWED = 0.08  # of the variance off the normal line. An exponential law has 0.15 and a uniform one 0.04.
STRAIGHTENED = 0.5  # of that may be left by a logarithm that is worth taking
MOST_GROUPS = 4  # with many more, any shape would pass for a set of groups
SMALLEST_GROUP = 3  # percentiles: fewer have no spread to speak of
NEARLY_BEST = 0.05  # the mildest logarithm within this of the best is taken: a stronger one hides real outliers
KNEE = 1.0  # standard deviations past the outer percentiles. For a normal column, 0.1% of the rows lie further.
TAIL = 0.5  # beyond the knee, ten times as far adds about one standard deviation


class Logarithms(NamedTuple):
    """For each column, t = log(1 + (x - anchor) / width), mirrored below the anchor. A width of 0 means t = x."""

    anchor: Tensor
    width: Tensor


def signed_log(x: Tensor) -> Tensor:
    sign = torch.ones_like(x).copysign(x.detach())  # unlike x.sign(), it leaves the slope at 0 right
    return sign * (sign * x).log1p()


def signed_exp(t: Tensor) -> Tensor:
    return t.sign() * t.abs().expm1()


def choose_knees(z: Tensor) -> Tensor:
    """How far from 0 the ordinary values of each standardised column reach."""
    return percentiles(z).abs().amax(1) + KNEE


def shorten_tails(z: Tensor, knee: Tensor) -> Tensor:
    """Unchanged up to the knee and logarithmic beyond, so that outliers keep their order but not their pull."""
    inside = z.clamp(-knee, knee)
    return inside + TAIL * signed_log((z - inside) / TAIL)


def restore_tails(z: Tensor, knee: Tensor) -> Tensor:
    inside = z.clamp(-knee, knee)
    return inside + TAIL * signed_exp((z - inside) / TAIL)


def in_order(x: Tensor) -> Tensor:
    """Each column sorted on its own, with its gaps last."""
    columns = x.T.contiguous()
    if x.is_cpu:  # NumPy sorts with vector instructions, several times as fast
        return torch.from_numpy(np.sort(columns.detach().numpy())).T
    return columns.sort().values.T


def percentiles(ordered: Tensor) -> Tensor:
    """(columns, 99) values that occur in each column. Gaps are passed over, and a column of gaps gives zeros."""
    n_known = (~ordered.isnan()).sum(0)[:, None]
    shares = torch.arange(1, PERCENTILES + 1, device=ordered.device) / (PERCENTILES + 1)
    return ordered.T.gather(1, (shares * n_known).long()).nan_to_num(0)


def choose_logarithms(x: Tensor) -> Logarithms:
    """The mildest logarithm that makes each skewed or long-tailed column about normal.

    It is anchored at the low end, the high end or the median, so the choice does not depend on the column's unit.
    """
    values = percentiles(x)
    low, median, high = values[:, 0], values[:, PERCENTILES // 2], values[:, -1]
    span = torch.where(high > low, high - low, 1)
    anchors = torch.stack([low, high, median], dim=1).repeat(1, len(WIDTHS))
    widths = span[:, None] * x.new_tensor(WIDTHS).repeat_interleave(3)
    candidates = signed_log((values[:, None] - anchors[..., None]) / widths[..., None])

    scores = _normal_scores(values)
    before = _off_line((values - low[:, None]) / span[:, None], scores)
    after = _off_line(candidates, scores[:, None])
    least = after.amin(1)
    mildest = (after <= least[:, None] + NEARLY_BEST).byte().argmax(1, keepdim=True)
    anchor, width = anchors.gather(1, mildest), widths.gather(1, mildest)
    straightens = (before > SKEWED) & (least < STRAIGHTENED * before)
    # A small, distant group also looks like a tail, and a logarithm would blur it.
    helps = straightens.clone()
    helps[straightens] = ~_are_groups(((values - anchor) / width)[straightens])
    return Logarithms(anchor[:, 0].where(helps, 0), width[:, 0].where(helps, 0))


def robust_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean, and the unit in which two rows that differ in it are sqrt(2) apart, as two categories are.

    For a measurement that is its standard deviation. Leaving out the pairs that agree keeps a rare flag, or an
    amount that is mostly 0, from outweighing the other columns. The outer 1% on each side count as if at its edge.
    """
    values = percentiles(x)
    low, high = values[:, 0], values[:, -1]
    x = torch.where(high > low, x.clamp(low, high), x)
    mean, deviation = moments(x)
    differing = _share_of_pairs_that_differ(x)
    return mean, torch.where(differing > 0, deviation / differing.sqrt(), 1)


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation of the known cells of each column. A constant one has deviation 1."""
    origin = percentiles(x)[:, PERCENTILES // 2]
    size = (x - origin).abs().nan_to_num(0).amax(0)  # so that no square overflows
    x = (x - origin) / size.where(size > 0, 1)
    mean = x.nanmean(0).nan_to_num(0)
    deviation = (x - mean).square().nanmean(0).sqrt()
    return origin + size * mean, torch.where(size > 0, size * deviation, 1)


def _are_groups(u: Tensor) -> Tensor:
    """Whether a few normal groups are a likelier source of sorted values u than of their logarithms."""
    steps = u.diff()
    rounding = steps.where(steps > 0, torch.inf).amin(1, keepdim=True).expand_as(u)
    slope = 1 / (1 + u.abs())
    return _likelihood(u, rounding) > _likelihood(signed_log(u), rounding * slope) + slope.log().sum(1)


def _likelihood(values: Tensor, rounding: Tensor) -> Tensor:
    """sum n log(n / sigma) over groups of n sorted values, for the best split into a few groups."""
    terms = torch.stack([torch.ones_like(values), values, values.square() + rounding.square() / 12])
    running = torch.nn.functional.pad(terms.cumsum(-1), (1, 0))
    n, sums, squares = running[..., None, :] - running[..., None]  # of the group from i up to j
    variance = (squares / n - (sums / n).square()).clamp(min=torch.finfo(values.dtype).eps)
    groups = torch.where(n >= SMALLEST_GROUP, n * (n / variance.sqrt()).log(), -torch.inf).where(n != 0, 0)
    best = groups[:, 0]  # for the values up to j
    for _ in range(MOST_GROUPS - 1):
        best = (best[..., None] + groups).amax(1)
    return best[:, -1]


def _share_of_pairs_that_differ(x: Tensor) -> Tensor:
    ordered = x.T.nan_to_num(torch.inf).contiguous()
    known = ordered.isfinite()
    is_new = ordered != ordered.roll(1, dims=1)
    positions = torch.arange(len(x), device=x.device)
    smaller = positions.where(is_new, 0).cummax(1).values.where(known, 0)  # as many as stand before the first equal
    return 2 * smaller.sum(1).to(x.dtype) / known.sum(1).square().clamp(min=1)


def _normal_scores(values: Tensor) -> Tensor:
    """Where sorted values would lie if they were normal. Equal values share a place."""
    ranks = (torch.searchsorted(values, values) + torch.searchsorted(values, values, right=True) + 1) / 2
    return torch.special.ndtri(ranks / (PERCENTILES + 1)).to(values.dtype)


def _off_line(values: Tensor, scores: Tensor) -> Tensor:
    """1 - r^2 along the last dimension, and 0 where the values are constant."""
    values, scores = values - values.mean(-1, keepdim=True), scores - scores.mean(-1, keepdim=True)
    explained = (values * scores).sum(-1).square() / (values.square().sum(-1) * scores.square().sum(-1))
    return 1 - explained.nan_to_num(1)
