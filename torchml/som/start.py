"""A map's size, scale and starting weights, from a sample of the rows."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.limits import require_memory
from torchml.som.lattice import Lattice
from torchml.som.sampling import typical_rows
from torchml.som.schedule import Settings

SAMPLE_ROWS = 2048
BYTES_PER_WEIGHT = 64  # for the weights, their sums and the smoothing's copies, in float64
VALUES_PER_UNIT = 8  # that a unit needs beside its features: its count, its place and so on
MOST_DEFAULT_UNITS = 10_000
LONGEST_RATIO = 2  # of a default map's sides
SHEET_SIGMAS = 1.5  # a flat sheet reaches this many standard deviations each way
LINE = 1e-3  # rows whose second spread is below this share of the first lie on a line
SLANT = 1 / math.pi  # irrational, so that no two units of a slanted sheet fall on one point of the line
SUBSPACE, SUBSPACE_ITERATIONS = 10, 4  # the two leading axes are wanted only roughly
WIDE = 64  # features, above which iterating is faster than decomposing their covariance


def begin(maps: Sequence[Settings], data: Data, n_rows: int) -> tuple[Tensor, Tensor, list[tuple[int, int]]]:
    """Each map's starting weights, scale and shape. A default shape is one for `n_rows` rows."""
    n_units = math.prod(maps[0].shape or (1,))
    n_bytes = len(maps) * n_units * (data.n_features + VALUES_PER_UNIT) * BYTES_PER_WEIGHT
    require_memory(
        n_bytes, f"a map of {n_units:,} units with {data.n_features} features", "use a smaller shape", data.device
    )

    rows = typical_rows(data, max(SAMPLE_ROWS, n_units)).cpu()  # small work in many steps, which suits no GPU
    scale = torch.ones_like(rows[0])
    if data.gaps or maps[0].standardize:
        mean, deviation = (moment.to(rows) for moment in column_moments(data, rows.nanmean(0).nan_to_num(0)))
        if maps[0].standardize:
            scale = deviation.where(deviation > 0, 1)
        rows = torch.where(rows.isnan(), mean, rows) / scale
    starts = [Start(rows)] * len(maps) if rows.ndim == 2 else [Start(own) for own in rows.unbind(1)]
    scale = scale.expand(len(maps), -1)

    shapes, weights = [], []
    for settings, start, own_scale in zip(maps, starts, scale, strict=True):
        shape = settings.shape or start.shape(n_rows)
        shapes.append(shape)
        if isinstance(settings.init, Tensor):
            weights.append(_given(settings.init, data.n_features).to(rows))
        elif settings.init == "pca":
            weights.append(start.pca(settings.schedule(shape).first.lattice) * own_scale)
        else:
            weights.append(start.sample(math.prod(shape), data.generator(settings.seed)) * own_scale)
    return torch.stack(weights), scale, shapes


def _given(weights: Tensor, n_features: int) -> Tensor:
    if weights.shape[1] != n_features:
        raise InputError(f"init has {weights.shape[1]} features, but the data has {n_features}")
    return weights


class Start:
    """Starting weights within the range of each column, since a unit that no row reaches stays where it began."""

    def __init__(self, rows: Tensor) -> None:
        """`rows` are (rows, features), without gaps."""
        self.rows = rows

    def shape(self, n_rows: int) -> tuple[int, int]:
        """About 5 sqrt(rows) units, with sides in the ratio of the two largest spreads (Vesanto 2000)."""
        n_units = min(5 * math.sqrt(n_rows), MOST_DEFAULT_UNITS)
        _, (longer, shorter), _ = self._plane
        ratio = min(longer / shorter, LONGEST_RATIO) if shorter else LONGEST_RATIO
        rows = _even(math.sqrt(n_units / ratio))
        return rows, max(_even(n_units / rows), rows)

    def pca(self, lattice: Lattice) -> Tensor:
        """A flat sheet over the two principal axes, the largest along the longer side."""
        mean, (longer, shorter), axes = self._plane
        if shorter <= LINE * longer:  # equal rows of units would never part, so lay the sheet aslant
            shorter, axes = SLANT * longer, axes[[0, 0]]
        n_rows, n_columns = lattice.shape
        places = lattice.positions - lattice.positions.mean(0)
        if n_rows > n_columns:
            places = places.flip(1)
        places = (places / places.abs().amax(0)).nan_to_num_(0)
        if min(lattice.shape) == 1:  # a chain of hexagons zigzags
            places[:, 1] = 0
        spreads = SHEET_SIGMAS * mean.new_tensor([longer, shorter])
        sheet = mean + (places.to(mean) * spreads) @ axes
        return sheet.clamp(*self._range)

    def sample(self, n_units: int, generator: torch.Generator) -> Tensor:
        """Random rows, repeated only if there are more units than rows."""
        chosen = torch.randperm(max(len(self.rows), n_units), generator=generator)[:n_units]
        return self.rows[chosen % len(self.rows)]

    @cached_property
    def _range(self) -> tuple[Tensor, Tensor]:
        return self.rows.amin(0), self.rows.amax(0)

    @cached_property
    def _plane(self) -> tuple[Tensor, tuple[float, float], Tensor]:
        """The mean, and the two largest standard deviations with their directions."""
        mean = self.rows.mean(0)
        centred = self.rows - mean
        size = centred.abs().max().clamp(min=torch.finfo(mean.dtype).tiny)  # so that no square overflows
        variances, axes = principal_axes(centred.div_(size))
        deviations = (variances.clamp(min=0).sqrt() * size).tolist()
        longer = deviations[0]
        shorter = deviations[1] if len(deviations) > 1 else 0.0
        axes = axes[:2].expand(2, -1)
        signs = axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # LAPACK's are arbitrary
        return mean, (longer, shorter), axes * signs


def principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The leading variances of centred rows, from the largest, and their directions as rows."""
    n_features = rows.shape[1]
    if n_features <= WIDE:
        variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
        return variances.flip(0), axes.T.flip(0)
    basis = torch.randn(n_features, SUBSPACE, generator=torch.Generator().manual_seed(0)).to(rows)
    for _ in range(SUBSPACE_ITERATIONS):
        basis = torch.linalg.qr(rows.T @ (rows @ basis)).Q
    variances, axes = principal_axes(rows @ basis)
    return variances, axes @ basis.T


def _even(side: float) -> int:
    """Even sides can wrap."""
    return 2 * max(round(side / 2), 1)


def column_moments(data: Data, shift: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of each column, over the cells that are there. `shift` is near the mean."""
    shift = shift.to(data.device, torch.float64)

    def sums(x: Tensor, weights: Tensor | None) -> list[Tensor]:
        offsets = x - shift
        seen = (~offsets.isnan()).double() if data.gaps else torch.ones_like(offsets[..., :1])
        offsets = offsets.nan_to_num_(0) if data.gaps else offsets
        weights = offsets.new_ones(len(x)) if weights is None else weights.double()
        return [torch.tensordot(weights, part, dims=1) for part in (seen, offsets, offsets.square())]

    n_cells, total, squares = data.reduce(sums, data.weights)
    empty_columns = (n_cells == 0).nonzero()[:, -1].tolist() if data.gaps else []
    if empty_columns:
        raise InputError(f"{data.name(empty_columns[0])} has no values: drop it")
    offset = total / n_cells
    variance = squares / n_cells - offset.square()
    return shift + offset, variance.clamp(min=0).sqrt()
