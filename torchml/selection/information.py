"""The mutual information between each column, taken alone, and the classes."""

import math

import torch
from torch import Tensor

from torchml.data import Data
from torchml.selection.classes import Target
from torchml.tables.amounts import in_order
from torchml.tables.categories import Words

SAMPLE = 20_000  # rows from which quantiles are taken
BINS_PER_CUBE_ROOT = 1.2  # of the rows in a class: the rate at which a histogram's bias and noise stay level
MOST_BINS = 32


def mutual_information(data: Data, words: list[Words], target: Target) -> tuple[Tensor, Tensor]:
    """Each column's I = sum p(bin, class) log2(p(bin, class) / p(bin) p(class)).

    A number's bins have equal counts, and a category's are its words and its gaps. Under independence
    2 N ln(2) I is chi-squared. That gives the bias, which is subtracted, and the second result: the
    probability of so much information by chance.
    """
    joint = _counts(data, words, target)
    by_bin, by_class = joint.sum(2), joint.sum(1)
    n_rows = by_class.sum(1).clamp(min=1)
    independent = by_bin[:, :, None] * by_class[:, None, :] / n_rows[:, None, None]
    ratios = torch.where(joint > 0, joint / independent, 1)
    g = 2 * torch.xlogy(joint, ratios).sum((1, 2)).clamp(min=0)
    freedom = (by_bin.count_nonzero(1) - 1) * (by_class.count_nonzero(1) - 1)
    freedom = freedom.clamp(min=1).double()
    bits = (g - freedom).clamp(min=0) / (2 * math.log(2) * n_rows)
    return bits, torch.special.gammaincc(freedom / 2, g / 2)


def _counts(data: Data, words: list[Words], target: Target) -> Tensor:
    """(columns, bins, classes) counts of rows."""
    n_classes = len(target.classes)
    n_quantiles = round(BINS_PER_CUBE_ROOT * (len(data) / n_classes) ** (1 / 3))
    n_quantiles = min(max(n_quantiles, 2), MOST_BINS)
    n_bins = max([n_quantiles, *(len(own) + 2 for own in words if own is not None)])  # other words, and gaps
    is_category = torch.tensor([own is not None for own in words], device=data.device)[:, None]
    sample = data[data.draw(SAMPLE)]
    numbers = [column for column, own in enumerate(words) if own is None]
    edges = sample.new_zeros(len(words), n_quantiles - 1)
    edges[numbers] = _edges(in_order(sample[:, numbers]), n_quantiles)

    def count(x: Tensor, classes: Tensor) -> tuple[Tensor]:
        values = x.T.contiguous()
        quantile_bins = torch.searchsorted(edges, values, right=True)
        bins = torch.where(is_category, values.nan_to_num(n_bins - 1).long(), quantile_bins)
        counted = is_category | ~values.isnan()
        counts = bins.new_zeros(len(values), n_bins * n_classes)
        return (counts.scatter_add_(1, bins * n_classes + classes, counted.long()),)

    (counts,) = data.reduce(count, target.numbers, at_least=SAMPLE)
    return counts.unflatten(1, (n_bins, n_classes))


def _edges(ordered: Tensor, n_bins: int) -> Tensor:
    """(columns, n_bins - 1): where each bin but the first starts. Equal values go where the middle of their run is."""
    n_known = (~ordered.isnan()).sum(0)[:, None].clamp(min=1)
    lying = ordered.T.nan_to_num(math.inf).contiguous()
    starts = n_known * torch.arange(1, n_bins, device=lying.device).double() / n_bins  # as ranks
    values = lying.gather(1, starts.ceil().long() - 1)
    middles = (torch.searchsorted(lying, values) + torch.searchsorted(lying, values, right=True)) / 2
    just_above = values.nextafter(torch.full_like(values, math.inf))
    return values.where(middles >= starts, just_above)
