"""Training for one map or a stack of them: the start, then the epochs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.learned import empty, frozen
from torchml.learner import Learner, State, Steps
from torchml.limits import require_memory
from torchml.som.batch import Kernel, Totals, batch_update, sum_by_winner
from torchml.som.start import Start, column_moments, typical_rows

if TYPE_CHECKING:
    from torchml.som.som import SOM

SAMPLE_ABOVE = 10_000  # rows; with fewer, every update sees them all


class Maps(Learner):
    """The learned tensors of a map. A stack has the same ones, with a leading dimension."""

    takes_gaps = True
    takes_weights = True
    stacked = False

    def __init__(self) -> None:
        super().__init__()
        self.weights = frozen()  # (units, features), in the data's own units
        self.scale = empty()  # of each feature, by which distances are measured
        self.sides = empty(torch.long)  # rows and columns
        self.shares = empty()  # of the training rows that each unit won
        self.typical_distance = empty()  # from a training row to its winner

    @property
    def n_features(self) -> int:
        return self.weights.shape[-1]

    def consistent(self) -> bool:
        *maps, n_units, n_features = self.weights.shape
        counted = all(rows > 0 and rows * columns == n_units for rows, columns in self.sides.view(-1, 2).tolist())
        return counted and (self.scale.shape, self.shares.shape) == ((*maps, n_features), (*maps, n_units))

    def train_maps(self, maps: Sequence[SOM], data: Data, state: State, targets: Data | None = None) -> Steps:
        """Train by the settings of `maps`. Units move toward `targets`, if they are not the rows that choose them."""
        first = maps[0]
        data, targets = data.hold(), None if targets is None else targets.hold()
        if "update" not in state:
            state.update(update=0, warm=self.fitted)
            if not self.fitted:
                self.begin(maps, data)
        shape = self.sides.view(-1, 2).tolist()
        # For the same rows, three small updates give a better map than one large one.
        per_epoch = 3 if first.subsample and len(data) > SAMPLE_ABOVE else 1
        last = per_epoch * first.epochs - 1
        while (update := state["update"]) <= last:
            progress = 1.0 if state["warm"] or update == last else update / last
            kernels = [som.kernel(tuple(sides), progress) for som, sides in zip(maps, shape, strict=True)]
            size = len(data) if per_epoch == 1 else _enough_rows(kernels, data)
            size = 3 * size if update == last else min(size, len(data) // per_epoch)  # the last one's noise stays
            among = kernels[0].enough_units() if per_epoch > 1 and update < last - 1 and len(maps) == 1 else None
            weights, totals = self._pass(first.metric, [data, targets], size, update, among)
            weights = batch_update(weights, totals, kernels) * self.scale.view(len(maps), 1, -1)
            self.keep_each(weights=weights, shares=totals.shares, typical_distance=totals.error)
            state["update"] += 1
            yield {"quantization_error": totals.error.mean().item(), "radius": kernels[0].radius}
        _, totals = self._pass(first.metric, [data], max(2048 // len(maps), 128), last + 1)
        self.keep_each(typical_distance=totals.error, **({} if self.shares.numel() else {"shares": totals.shares}))

    def _pass(
        self, metric: str, tables: list[Data | None], size: int, update: int, among: Tensor | None = None
    ) -> tuple[Tensor, Totals]:
        """The weights in scaled units, and what they win of a sample, or what the units `among` them do."""
        scale = self.scale.view(-1, self.n_features)
        weights = self.weights.view(len(scale), -1, self.n_features) / scale[:, None]
        samples = [table.sample(size, update) for table in tables if table is not None]
        if bool((scale != 1).any()):
            divisor = scale[0] if samples[0][:1].ndim == 2 else scale
            samples = [sample.map(lambda x: x / divisor) for sample in samples]
        if among is None:
            return weights, sum_by_winner(weights, metric, *samples)
        totals = sum_by_winner(weights[:, among], metric, *samples)
        sums = totals.sums.new_zeros(1, weights.shape[1], totals.sums.shape[2])
        sums[:, among] = totals.sums
        return weights, totals._replace(sums=sums)

    def keep_each(self, **learned: Tensor) -> None:
        """`keep`, for values that have a leading dimension of maps."""
        self.keep(**{name: value if self.stacked else value[0] for name, value in learned.items()})

    def begin(self, maps: Sequence[SOM], data: Data) -> None:
        """Set the size, the scale and the starting weights."""
        first = maps[0]
        n_units = math.prod(first.shape or (1,))
        what = f"a map of {n_units:,} units with {data.n_features} features"
        require_memory(len(maps) * n_units * (data.n_features + 8) * 64, what, "use a smaller shape")
        rows = typical_rows(data, n_units)
        scale = torch.ones_like(rows[0])
        if data.gaps or first.standardize:
            mean, deviation = column_moments(data, rows.nanmedian(0).values.nan_to_num(0).double())
            rows = rows.where(rows == rows, mean.to(rows))
            scale = deviation.where(deviation > 0, 1).to(rows) if first.standardize else scale
        scale, rows = scale.expand(len(maps), -1), rows / scale
        starts = [Start(rows)] * len(maps) if rows.ndim == 2 else [Start(own) for own in rows.unbind(1)]
        sides, weights = [], []
        for som, start, own_scale in zip(maps, starts, scale, strict=True):
            sides.append(som.shape or start.shape(len(data)))
            lattice = som.kernel(sides[-1], 0).lattice
            if not isinstance(som.init, str):
                if som.init.shape[1] != data.n_features:
                    raise InputError(f"init has {som.init.shape[1]} features, but the data has {data.n_features}")
                weights.append(som.init.to(rows))
            else:
                flat = som.init == "pca"
                weights.append(
                    (start.pca(lattice) if flat else start.sample(lattice, data.generator(som.seed))) * own_scale
                )
        self.keep_each(weights=torch.stack(weights), scale=scale, sides=torch.tensor(sides))


def _enough_rows(kernels: Sequence[Kernel], data: Data) -> int:
    unevenness = 1.0 if data.weights is None else data.weights.square().mean().item()  # the weights' mean is 1
    return int(max(kernel.enough_rows(data.n_features) for kernel in kernels) * unevenness)
