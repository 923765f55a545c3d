"""A vector quantiser with a topology."""

import math
from typing import Self

import torch
import torch.distributed as dist
from torch import Tensor

from torchml import checks, modes
from torchml.errors import InputError
from torchml.nn.layer import Layer, learned, sum_over_ranks
from torchml.som import quality
from torchml.som.batch import Kernel, Totals, running_move, sum_rows
from torchml.som.lattice import TOPOLOGIES, Lattice, shared_lattice
from torchml.som.options import sides
from torchml.som.schedule import Schedule, default_radii
from torchml.som.search import Search
from torchml.som.som import SOM, STREAM_EPOCH
from torchml.som.start import Start

SMALLEST_RADIUS = 0.7  # an encoder keeps moving the rows, and tears a map whose neighbours hold on less firmly
START_ROWS = 2048  # enough for the principal plane


class SOMLayer(Layer):
    """Replaces each vector by its nearest unit's, in a map that learns by the batch rule on running sums.

    `forward` returns `(quantized, units, loss)`. The gradient of `quantized` goes straight through to the input.
    `units` has the input's shape without `dim`. Add `loss`, which holds the encoder to the map, to your own.

    Args:
        n_features: The size of the input along `dim`.
        shape: (rows, columns), or the length of a chain.
        dim: Where the features are: 1 for pictures.
        topology: As for `SOM`.
        wrap: Join opposite edges.
        radius: Of the neighbourhood at first. By default, a quarter of the longer side.
        final_radius: By default, a thirtieth of the shorter side and at least 0.7. Less trades order for detail.
        shrink_steps: The batches over which the radius shrinks.
        momentum: The share of the running sums that each batch replaces.
        commitment: `loss` is this times the mean squared difference between the input and `quantized`.
        sync: In a distributed job, learn from the batches of all ranks. Each must then call the layer in turn.

    >>> quantized, units, loss = SOMLayer(3, (4, 4), dim=1)(torch.randn(8, 3, 5, 5))
    >>> quantized.shape, units.shape
    (torch.Size([8, 3, 5, 5]), torch.Size([8, 5, 5]))
    """

    def __init__(
        self,
        n_features: int,
        shape: tuple[int, int] | int,
        dim: int = -1,
        *,
        topology: str = "rectangular",
        wrap: bool = False,
        radius: float | None = None,
        final_radius: float | None = None,
        shrink_steps: int = 100,
        momentum: float = 0.05,
        commitment: float = 0.25,
        sync: bool = True,
    ) -> None:
        super().__init__(n_features, dim, momentum, sync)
        self.shape = sides(shape)
        self.topology, self.wrap = checks.one_of("topology", topology, TOPOLOGIES), wrap
        first, last = default_radii(self.shape, is_ordered=True)
        radius, final_radius = checks.positive("radius", radius), checks.positive("final_radius", final_radius)
        self.final_radius = final_radius or min(max(last, SMALLEST_RADIUS), radius or math.inf)
        self.radius = radius or max(first, self.final_radius)
        self.shrink_steps = checks.count("shrink_steps", shrink_steps)
        self.commitment = checks.positive("commitment", commitment) if commitment != 0 else 0.0
        self.weights = learned(torch.zeros(len(self.lattice), n_features))
        self.previous_weights = learned(torch.zeros_like(self.weights), persistent=False)  # that the last batch met
        self.hits = learned(torch.zeros(len(self.lattice)))  # the running count of each unit's rows
        self.scale = learned(torch.ones(n_features))  # distances are in these units, as in a standardised `SOM`

    @classmethod
    def from_learner(cls, som: SOM, dim: int = -1, **options: object) -> Self:
        """A layer with a fitted map's weights, which goes on learning at the final radius."""
        if not isinstance(som, SOM) or som.metric != "euclidean":
            raise InputError(f"a SOMLayer starts from a SOM with the Euclidean metric, not from {som!r:.60}")
        settings = {"topology": som.topology, "wrap": som.wrap, "final_radius": som.final_radius} | options
        layer = cls(som.n_features, som.lattice.shape, dim, **settings).to(som.weights)  # type: ignore[arg-type]
        layer.weights.copy_(som.weights.detach())
        layer.scale.copy_(som.scale)
        layer.hits.copy_(som.shares * STREAM_EPOCH * len(som.weights))
        layer.n_batches.fill_(layer.shrink_steps)
        return layer

    @property
    def lattice(self) -> Lattice:
        return shared_lattice(self.shape, self.topology, self.wrap)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`(quantized, units, loss)`. In `train()` the map then moves toward `x`."""
        rows, positions = self.rows_of(x)
        units, nearest = self._choose(rows.detach())
        difference = rows - nearest
        loss = self.commitment * difference.square().sum() / max(difference.numel(), 1)
        quantized = nearest + (rows - rows.detach())
        return self.like(x, quantized, positions), units.view(positions), loss

    def _choose(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The winners and their weights. The map moves only afterwards."""
        scale = self.scale.to(rows.dtype)
        if not self.training or not self.is_new_batch(rows):
            fixed = (self.previous_weights if self.training else self.weights).to(rows.dtype)
            units = _nearest_units(rows / scale, fixed / scale)
            return units, fixed.index_select(0, units)

        rows, weights = rows / scale, self.weights.to(rows.dtype) / scale
        schedule = [self.radius, self.final_radius, float(self.shrink_steps)]
        lattice = list(self.shape), self.topology, self.wrap
        units, before, after, hits, n_batches = _learn(
            rows, weights, self.hits * (1 - self.momentum), self.n_batches, schedule, *lattice, self.is_shared
        )
        met = before * scale
        self.previous_weights.copy_(met)
        self.weights.copy_(after * scale)
        self.hits.copy_(hits)
        self.n_batches.copy_(n_batches)
        return units, met.index_select(0, units)

    @torch.no_grad()
    def topographic_error(self, x: Tensor) -> float:
        """The share of the vectors in `x` whose two nearest units are not neighbours."""
        rows, _ = self.rows_of(x)
        search = Search(self.weights.to(rows.dtype) / self.scale)
        return quality.topographic_error(self.lattice, search(rows / self.scale, min(2, len(self.weights))))

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, shape={self.shape}"


# The search and the start depend on the values, so `torch.compile` must take them as they are: as operators.


@torch.library.custom_op("torchml::nearest_units", mutates_args=())
def _nearest_units(rows: Tensor, weights: Tensor) -> Tensor:
    return Search(weights)(rows)[:, 0].clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("torchml::som_layer_learn", mutates_args=())
def _learn(
    rows: Tensor,
    weights: Tensor,
    earlier_hits: Tensor,
    n_batches: Tensor,
    schedule: list[float],
    shape: list[int],
    topology: str,
    wrap: bool,
    is_shared: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The winners, the weights before and after the batch, the hits, and the number of batches."""
    lattice = shared_lattice(tuple(shape), topology, wrap)
    first_radius, last_radius, shrink_steps = schedule
    step = int(n_batches)
    kernel = Schedule(Kernel(lattice, "gaussian", first_radius), last_radius).at(min(step / shrink_steps, 1))
    with modes.full_precision():
        before = weights.clone() if step else _start(rows, weights, earlier_hits, lattice, is_shared)
        search = Search(before)
        lifted = search.lift(rows)
        units = search.rough(rows, lifted)[0][..., 0]
        sums = sum_rows(lifted, units, len(weights)).double()
        sums = sum_over_ranks(sums) if is_shared else sums
        totals = Totals(sums.where(sums.sum().isfinite(), 0), search.centre)  # a batch that overflowed teaches nothing
        after = before + running_move(before, totals, earlier_hits.double(), [kernel]).to(before.dtype)
    has_started = step > 0 or bool((before != before[0]).any()) or len(weights) == 1
    hits = earlier_hits + totals.hits[0].to(earlier_hits.dtype)
    return units[0].contiguous(), before, after.contiguous(), hits, n_batches + int(has_started)


def _start(rows: Tensor, weights: Tensor, hits: Tensor, lattice: Lattice, is_shared: bool) -> Tensor:
    """A sheet through the first rank's rows. If they are all alike, the next batch starts anew."""
    sample = rows[:: 1 + len(rows) // START_ROWS]
    sample = sample[sample.isfinite().all(1)]
    if hits.any():
        sample = torch.cat([sample, weights[:1]])
    sheet = Start(sample.cpu()).pca(lattice).to(weights) if len(sample) else weights.clone()
    sheet = sheet.contiguous()
    if is_shared:
        dist.broadcast(sheet, src=0)
    return sheet


@_nearest_units.register_fake
def _shape_of_units(rows: Tensor, weights: Tensor) -> Tensor:
    return rows.new_empty(rows.shape[0], dtype=torch.long)


@_learn.register_fake
def _shapes_of_learning(
    rows: Tensor, weights: Tensor, hits: Tensor, n_batches: Tensor, *_: object
) -> tuple[Tensor, ...]:
    results = (weights, weights, hits, n_batches)
    return _shape_of_units(rows, weights), *(tensor.new_empty(tensor.shape) for tensor in results)
