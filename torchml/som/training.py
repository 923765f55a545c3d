"""Training for one map or a stack of them: the start, the epochs, then a survey of where the rows fall."""

import statistics
from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.data import Data
from torchml.learned import empty, frozen
from torchml.learner import Learner, State, Steps
from torchml.som import format1, sampling, start
from torchml.som.batch import Kernel, as_shares, batch_update, by_map, sum_by_winner, sum_rows
from torchml.som.distances import float32_will_do, measurable, paired_distances
from torchml.som.schedule import UPDATES_PER_EPOCH, Schedule, Settings, enough_rows, enough_units, worth_sampling
from torchml.som.search import Search

FEW_PRODUCTS = 2**17  # rows x units x features, up to which float64 costs less than asking whether it is needed
FEWEST_BLOCK_ROWS = 4096  # fewer do not repay adding up their sums
SURVEY_ROWS = 2048  # enough for the quartiles of the distances, and for a few rows between neighbouring units
FEWEST_SURVEY_ROWS = 256  # for each map of a large stack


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
        # The survey, from which clusters and anomalies are worked out. It holds no row's values.
        self.surveyed_units = empty(torch.long)  # (rows, 2): the first and second winners of a sample of the rows
        self.surveyed_distances = empty()  # (rows,): to the first, or NaN if the row has nothing to measure

    @property
    def n_features(self) -> int:
        return self.weights.shape[-1]

    def consistent(self) -> bool:
        *n_maps, n_units, n_features = self.weights.shape
        sides_fit = all(rows > 0 and rows * columns == n_units for rows, columns in self.sides.view(-1, 2).tolist())
        sizes_fit = self.scale.shape == (*n_maps, n_features) and self.shares.shape == (*n_maps, n_units)
        units = self.surveyed_units
        survey_fits = units.numel() == 2 * self.surveyed_distances.numel() and ((units >= 0) & (units < n_units)).all()
        return sides_fit and sizes_fit and bool(survey_fits)

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        format1.add_empty_survey(tensors)

    def train_maps(self, maps: Sequence[Settings], data: Data, state: State, targets: Data | None = None) -> Steps:
        """Train by the settings of `maps`. Units move toward `targets`, if they are not the rows that choose them."""
        settings = maps[0]
        format1.count_epochs(state, len(data), settings.subsample)
        n_rows = len(data) if data.weights is None else int(data.weights.count_nonzero())
        data, targets = _rows_to_learn(data, targets, settings.standardize)
        if "epoch" not in state:
            state.update(epoch=0, warm=self.fitted)
        if not self.fitted:
            self._begin(maps, data, n_rows)
        if settings.standardize:
            data = self._standardized(data)
            targets = None if targets is None else self._standardized(targets)

        shapes = self.sides.view(-1, 2).tolist()
        schedules = [each.schedule(tuple(shape)) for each, shape in zip(maps, shapes, strict=True)]
        epochs = Epochs(settings, schedules, data, targets, state["warm"])
        scale = self.scale.view(len(maps), 1, -1)
        weights = self._scaled_weights()
        is_tiny = len(data) * weights.numel() <= FEW_PRODUCTS
        while state["epoch"] < settings.epochs:
            precise = is_tiny or self._needs_float64(weights, settings.metric)
            weights, shares, errors, radius = epochs.run(state["epoch"], weights, precise)
            learned = weights * scale if settings.standardize else weights
            self._keep_each(weights=learned, shares=shares, typical_distance=errors)
            if settings.standardize:  # round as a restart would
                weights = learned / scale
            state["epoch"] += 1
            error = statistics.fmean(errors.tolist())
            yield {"quantization_error": error, "radius": radius, "share_done": state["epoch"] / settings.epochs}

        size = max(SURVEY_ROWS // len(maps), FEWEST_SURVEY_ROWS)
        self._survey(sampling.typical_rows(data, size), settings.metric, data.gaps)

    def _begin(self, maps: Sequence[Settings], data: Data, n_rows: int) -> None:
        weights, scale, shapes = start.begin(maps, data, n_rows)
        self._keep_each(weights=weights, scale=scale, sides=torch.tensor(shapes))

    def _survey(self, rows: Tensor, metric: str, gaps: bool) -> None:
        weights = self._scaled_weights()
        search = Search(weights, metric, gaps, rows.ndim == 2, self._needs_float64(weights, metric))
        units, found = survey(search, by_map(rows))
        self._keep_each(surveyed_units=units, surveyed_distances=found, typical_distance=found.nanmean(1).nan_to_num(0))
        if self.shares.numel() == 0:  # there were no epochs
            counts = (~found.isnan()).to(found.dtype)
            self._keep_each(shares=as_shares(sum_rows(counts[..., None], units[..., 0], weights.shape[1])[..., 0]))

    def _standardized(self, data: Data) -> Data:
        scale = self.scale.view(-1, self.n_features)
        divisor = scale[0] if data.rows[:0].ndim == 2 else scale
        return data.map(lambda x: x / divisor)

    def _scaled_weights(self) -> Tensor:
        """(maps, units, features), in the units in which distances are measured."""
        scale = self.scale.view(-1, 1, self.n_features)
        return self.weights.view(len(scale), -1, self.n_features) / scale

    def _needs_float64(self, weights: Tensor, metric: str) -> bool:
        return not float32_will_do(weights, self.typical_distance, metric)

    def _keep_each(self, **learned: Tensor) -> None:
        """`keep`, for values that have a leading dimension of maps."""
        self.keep(**{name: value if self.stacked else value[0] for name, value in learned.items()})


class Epochs:
    """The updates of a fit. On a large table each works on a sample of the rows and, at first, of the units."""

    def __init__(
        self, settings: Settings, schedules: Sequence[Schedule], data: Data, targets: Data | None, warm: bool
    ) -> None:
        self.metric = settings.metric
        self.schedules = schedules[:1] if len(set(schedules)) == 1 else schedules
        self.data = data.in_batches(data.block_size(at_least=FEWEST_BLOCK_ROWS))
        self.unweighted = self.data.annotated(None, None)  # a draw uses up the weights
        self.targets = targets
        self.n_features = data.n_features
        self.warm = warm
        self.shared = data.rows[:0].ndim == 2
        self.samples = settings.subsample and worth_sampling(len(data))
        self.last_epoch = settings.epochs - 1

    @torch.inference_mode()  # each of the many small operations then costs less
    def run(self, epoch: int, weights: Tensor, precise: bool) -> tuple[Tensor, Tensor, Tensor, float]:
        """The weights after this epoch, and the shares, errors and radius of its last update."""
        is_last = epoch == self.last_epoch
        progress = 1.0 if self.warm or is_last else epoch / self.last_epoch
        kernels = [schedule.at(progress) for schedule in self.schedules]
        may_be_coarse = self.samples and len(kernels) == 1 and not is_last
        among = enough_units(kernels[0], weights.device) if may_be_coarse else None
        n_updates = UPDATES_PER_EPOCH if self.samples and among is None else 1  # a stiff map settles in one
        dtype = torch.float32 if self.samples and not precise else None  # a sample's noise is far above its rounding

        for update in range(n_updates):
            ends_epoch = update == n_updates - 1
            candidates = weights if among is None else weights.index_select(1, among)
            search = Search(candidates, self.metric, self.data.gaps, self.shared, precise)
            data, targets = self.data, self.targets
            if self.samples:
                data, targets = self._sample(kernels, is_last and ends_epoch, epoch, update)
            totals = sum_by_winner(search, data, targets, ends_epoch, dtype)
            if among is not None:
                sums = totals.sums.new_zeros(*weights.shape[:2], totals.sums.shape[2])
                totals = totals._replace(sums=sums.index_copy_(1, among, totals.sums))
            weights = batch_update(weights, totals, kernels)
        assert totals.error is not None
        shares, errors = as_shares(totals.hits), totals.error
        return weights, shares.to(weights.dtype), errors.to(weights.dtype), kernels[0].radius

    def _sample(self, kernels: Sequence[Kernel], is_last: bool, *key: int) -> tuple[Data, Data | None]:
        n_rows = len(self.data)
        size = max(enough_rows(kernel, n_rows, self.n_features, is_last) for kernel in kernels)
        if size >= n_rows:
            return self.data, self.targets
        positions = sampling.draw(self.data, size, *key)
        return self.unweighted.select(positions), None if self.targets is None else self.targets.select(positions)


def survey(search: Search, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's first and second winners, (maps, rows, 2), and its distance to the first, (maps, rows)."""
    _, n_units, n_features = search.weights.shape
    units, _ = search.rough(x, search.lift(x), min(2, n_units))
    winners = search.weights.gather(1, units[..., :1].expand(-1, -1, n_features))
    found = paired_distances(x, winners, search.metric)
    return units.expand(-1, -1, 2), found.where(measurable(x, search.metric), torch.nan)


def _rows_to_learn(data: Data, targets: Data | None, standardize: bool) -> tuple[Data, Data | None]:
    data = data.hold()
    targets = None if targets is None else targets.hold()
    positions = sampling.rows_that_count(data, standardize)
    if positions is None:
        return data, targets
    return data.select(positions), None if targets is None else targets.select(positions)
