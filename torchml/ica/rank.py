"""Which principal directions are signal, and which are only the rounding of the values."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchml.data import Data

SAMPLE_ROWS = 256
ARITHMETIC_ERROR = 100  # roundings' worth, from the sums and filters that the values have been through
GRID_MARGIN = 4  # times the variance of rounding to the nearest step: cutting toward zero leaves that much
FEWEST_STEPS = 3  # in a standard deviation. A column with fewer holds counts or flags, which are exact.
OFF_GRID = 0.02  # steps: how far the values lie from the grid on average, by their float type's own rounding
GAP = 4  # between the variances of rounding and of signal. Without one, the signal merely fades.
REFERENCE_REST = 1e-3  # of the channels' variance, in their sum, if they were referenced to their average
REFERENCE_CHANNELS = 8  # fewer may cancel by chance
REFERENCE_COSINE = 0.95  # between a direction and that sum


class Spectrum(NamedTuple):
    """The columns' means and standard deviations, and the eigenvalues and vectors of their correlations."""

    mean: Tensor
    scale: Tensor
    values: Tensor
    vectors: Tensor  # as columns


def is_signal(data: Data, spectrum: Spectrum) -> Tensor:
    """For each eigenvector, whether it holds more than rounding."""
    rows = data[data.draw(SAMPLE_ROWS)]
    is_real = spectrum.values > _float_noise(rows, spectrum)
    return is_real & ~_is_grid_noise(rows, spectrum, is_real) & ~_is_rest_of_reference(spectrum)


def reciprocal(scale: Tensor) -> Tensor:
    return torch.where(scale > 0, 1 / scale, 0)


def _rounding_variance(steps: Tensor, spectrum: Spectrum) -> Tensor:
    """Along each eigenvector and in standard units, from rounding each column to a multiple of its step."""
    return ((steps * reciprocal(spectrum.scale)).square() / 12) @ spectrum.vectors.square()


def _float_noise(rows: Tensor, spectrum: Spectrum) -> Tensor:
    # Values that float32 holds exactly were most likely computed in it, whatever their type is now.
    is_single = rows.float().to(rows.dtype).equal(rows)
    eps = torch.finfo(torch.float32 if is_single else torch.float64).eps
    magnitudes = spectrum.mean.abs() + spectrum.scale
    storage = 2 * _rounding_variance(eps * torch.exp2(magnitudes.log2().floor()), spectrum)
    arithmetic = (ARITHMETIC_ERROR * eps) ** 2
    eigensolver = 10 * len(spectrum.scale) ** 0.5 * torch.finfo(torch.float64).eps * spectrum.values.max()
    return storage + arithmetic + eigensolver


def _is_grid_noise(rows: Tensor, spectrum: Spectrum, is_real: Tensor) -> Tensor:
    """The directions that hold only the rounding to whole numbers, decimals or a converter's steps."""
    steps = _grid_steps(rows.double())
    steps = steps.where(spectrum.scale >= FEWEST_STEPS * steps, 0)
    is_noise = is_real & (spectrum.values < GRID_MARGIN * _rounding_variance(steps, spectrum))
    loudest_noise = spectrum.values.where(is_noise, 0).max()
    quietest_signal = spectrum.values.where(is_real & ~is_noise, torch.inf).min()
    return is_noise & (quietest_signal > GAP * loudest_noise)


def _grid_steps(rows: Tensor) -> Tensor:
    """For each column, the step of which all its differences are multiples, or 0."""
    if len(rows) < 2:
        return rows.new_zeros(rows.shape[1])
    gaps = rows.sort(dim=0).values.diff(dim=0)
    steps = gaps.where(gaps > 0, torch.inf).amin(0)
    multiples = gaps / steps
    is_grid = (multiples - multiples.round()).abs().sum(0) < OFF_GRID * gaps.count_nonzero(0)
    return steps.where(is_grid, 0)


def _is_rest_of_reference(spectrum: Spectrum) -> Tensor:
    """The sum of channels that were referenced to their average and rounded. A later filter hides the grid."""
    scale = spectrum.scale
    cosines = (scale / scale.norm()) @ spectrum.vectors
    variance_of_sum = cosines.square() @ spectrum.values  # as a share of the sum of the variances
    is_referenced = (variance_of_sum < REFERENCE_REST) & (scale.count_nonzero() >= REFERENCE_CHANNELS)
    return is_referenced & (cosines.abs() > REFERENCE_COSINE)
