"""The paper's rule: keep the features that load on the main principal components."""

import math

import torch
from torch import Tensor

from torchml.data import Data
from torchml.ica.whitening import Whitening
from torchml.tables.preparer import TablePreparer

VARIANCE, LOADING = 0.7, 0.4  # the paper's thresholds
SAMPLE = 20_000  # rows from which ranges are taken


def column_loadings(data: Data, preparer: TablePreparer) -> Tensor:
    """Each column's largest loading. A category's is the length of its words' loadings, as a number's is of one."""
    plain = TablePreparer(standardize=False).to(data.device, data.dtype)
    plain.lay_out(preparer.words)
    axes, explained = _principal_axes(data.map(plain))
    return largest_loadings(plain.sum_by_column(axes.square()).sqrt(), explained)


def largest_loadings(axes: Tensor, explained: Tensor) -> Tensor:
    """Each feature's largest loading in size, on the first `axes` (rows) that explain 70% of the variance."""
    n_main = int((explained.cumsum(0) < VARIANCE).sum()) + 1
    return axes[:n_main].abs().amax(0)


def _principal_axes(data: Data) -> tuple[Tensor, Tensor]:
    """PCA of the features scaled to [0, 1], as in the paper, with gaps at the median."""
    sample = data[data.draw(SAMPLE)]
    middle = sample.nanquantile(0.5, dim=0, interpolation="lower").nan_to_num()
    sample = torch.where(sample.isnan(), middle, sample)
    span = sample.amax(0) - sample.amin(0)
    span = span.where(span > 0, 1)
    scaled = data.map(lambda x: ((x - middle) / span).nan_to_num())
    is_wide = data.n_features > len(data) > 1
    n_components = math.ceil(VARIANCE * (len(data) - 1)) if is_wide else None  # these explain at least as much
    pca = Whitening(n_components).fit_to(scaled)
    return pca.axes, pca.explained
