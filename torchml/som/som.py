"""The self-organizing map (Kohonen 1982)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.checks import count, one_of, positive
from torchml.data import Data, block_values
from torchml.errors import InputError
from torchml.learned import decode, empty, encode
from torchml.learner import Embedding, Figure, State, Steps, View
from torchml.som import clusters
from torchml.som.batch import Kernel, sum_by_winner
from torchml.som.imputation import fill
from torchml.som.lattice import DISTANCES, NEIGHBOURHOODS, TOPOLOGIES, Lattice, shared_lattice
from torchml.som.maps import Maps
from torchml.som.search import METRICS, Search, brute_force, distances, paired_distances

STREAM_EPOCH = 20  # rows for each unit that `partial_fit` counts as an epoch
FEW_DISTANCES = 2**13  # too few to repay setting up a `Search`


class SOM(Maps):
    """A sheet of units fitted to the rows by the batch rule w_i = sum_n h(i, c_n) x_n / sum_n h(i, c_n).

    c_n is the unit nearest to row n, and h falls with distance on the lattice. NaN cells are left out.

    Args:
        shape: (rows, columns), or the length of a chain. By default it is chosen from the data.
        topology: "rectangular", "hexagonal", "triangular" or "random".
        epochs: The radius shrinks over these. Each costs at most one pass over the rows.
        wrap: Join opposite edges, into a torus or a ring.
        lattice_distance: "euclidean", "manhattan", "chebyshev" or "hops".
        neighbourhood: h is "gaussian" with the radius as its sigma, or a "bubble" of 1 within the radius.
        radius: In the first epoch. By default 0.4 of the longer side, and half for a bubble.
        final_radius: In the last. By default about sqrt(units) / 30 and at least 0.5; for a bubble, the winner alone.
        metric: The distance in the data, "euclidean" or "cosine".
        init: "pca", "sample", or the starting weights.
        standardize: Measure each column in its standard deviations. `weights` stay in the data's own units.
        subsample: Above 10,000 rows, make an epoch three updates, on as many rows and units as the radius needs.
        seed: Tells apart maps that are fitted with one seed: it varies a "sample" start and a random lattice.

    >>> import torchml
    >>> som = torchml.fit(SOM((1, 2)), torch.tensor([[0.0], [0.1], [5.0]]))
    >>> som.predict([[0.2], [4.0]])
    tensor([0, 1])
    """

    takes_labels = True
    context = 0  # the earlier rows that a row's winner depends on

    def __init__(
        self,
        shape: tuple[int, int] | int | None = None,
        topology: str = "rectangular",
        epochs: int = 10,
        wrap: bool = False,
        lattice_distance: str = "euclidean",
        neighbourhood: str = "gaussian",
        radius: float | None = None,
        final_radius: float | None = None,
        metric: str = "euclidean",
        init: Any = "pca",
        standardize: bool = False,
        subsample: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.shape = _sides(shape)
        self.topology = one_of("topology", topology, TOPOLOGIES)
        self.epochs = count("epochs", epochs, at_least=0)
        self.wrap, self.standardize, self.subsample = wrap, standardize, subsample
        self.lattice_distance = one_of("lattice_distance", lattice_distance, DISTANCES)
        self.neighbourhood = one_of("neighbourhood", neighbourhood, NEIGHBOURHOODS)
        self.radius, self.final_radius = positive("radius", radius), positive("final_radius", final_radius)
        self.metric = one_of("metric", metric, METRICS)
        self.init = one_of("init", init, ("pca", "sample")) if isinstance(init, str) else _given(init, self.shape)
        self.seed = count("seed", seed, at_least=0)
        self.class_names = empty(torch.uint8)
        self.unit_classes = empty(torch.long)  # as positions in `classes`
        self.rows_seen = empty(torch.long)
        if self.shape:
            Lattice(self.shape, topology, wrap)  # one that cannot be built fails now

    def kernel(self, shape: Any, progress: float) -> Kernel:
        """The neighbourhood when `progress`, from 0 to 1, of the training has gone by."""
        seed = self.seed if self.topology == "random" else 0
        lattice = shared_lattice(shape, self.topology, self.wrap, self.lattice_distance, seed)
        bubble = self.neighbourhood == "bubble"
        last = self.final_radius or min(0.4 if bubble else max(math.sqrt(len(lattice)) / 29.5, 0.5), self.radius or 1e9)
        first = self.radius or max(max(shape) / (2 if bubble else 2.5), 1, last)
        return Kernel(lattice, self.neighbourhood, first * (last / first) ** progress)

    @property
    def lattice(self) -> Lattice:
        self.check()
        return self.kernel(tuple(self.sides.tolist()), 1).lattice

    def consistent(self) -> bool:
        return super().consistent() and self.shape in (None, tuple(self.sides.tolist()))

    def steps(self, data: Data, state: State) -> Steps:
        yield from self.train_maps([self], data, state)
        self._finish(data)

    def _finish(self, data: Data) -> None:
        self.keep(rows_seen=STREAM_EPOCH * len(self.weights) * self.epochs)  # a stream goes on at the final radius
        if data.labels is not None:
            self.label(data, data.labels)

    @torch.no_grad()
    def partial_fit(self, batch: Any) -> "SOM":
        """Learn from the next mini-batch of a stream: the batch rule on sums that slowly forget."""
        data = self.read(batch)
        if not self.fitted:
            self.to(data.device, data.dtype).begin([self], data)
            self.keep(rows_seen=0, shares=torch.zeros(len(self.weights)))
        data = data.to(self.device).map(lambda x: self.prepare(x) / self.scale)
        memory, weights = STREAM_EPOCH * len(self.weights), self.weights / self.scale
        kernel = self.kernel(self.lattice.shape, min(self.rows_seen.item() / (memory * max(self.epochs, 1)), 1))
        totals = sum_by_winner(weights[None], self.metric, data)
        pull, mass = totals.smoothed([kernel])
        earlier = self.shares.double() * min(self.rows_seen.item(), memory)
        inertia = kernel.lattice.smooth(earlier[None, :, None], torch.tensor([kernel.radius]), self.neighbourhood)
        move = ((pull - mass * (weights - totals.centre)) / (mass + inertia)).nan_to_num(0)[0]
        hits = earlier + totals.hits[0]
        self.keep(weights=self.weights + move * self.scale, shares=hits / hits.sum().clamp(min=1e-300))
        self.keep(rows_seen=self.rows_seen + len(data), typical_distance=totals.error[0])
        return self

    def prepare(self, x: Tensor) -> Tensor:
        """The vectors that are compared with the weights."""
        return x.to(self.weights.dtype)

    def forward(self, x: Tensor) -> Tensor:
        """The distance from each row to each unit, (..., units)."""
        self.check(x)
        rows = self.prepare(x).reshape(-1, self.n_features).double() / self.scale
        found = distances(rows, self.weights.double() / self.scale, self.metric)
        return found.to(self.weights.dtype).view(*x.shape[:-1], len(self.weights))

    def soft_assign(self, x: Tensor, temperature: Tensor | float = 1.0) -> Tensor:
        """softmax(-(distance / typical_distance)^2 / temperature) over the units, differentiable."""
        typical = self.typical_distance.clamp(min=torch.finfo(self.weights.dtype).tiny ** 0.25)
        return (-(self(x) / typical).square() / temperature).softmax(-1)

    def quantize(self, x: Tensor) -> Tensor:
        """Each row's nearest weights. The gradient goes straight through to `x`, and also reaches those weights."""
        return self.weights[self(x).argmin(-1)] + (x - x.detach()).nan_to_num(0)

    def predict(self, inputs: Any) -> Tensor:
        """Each row's nearest unit, or -1 if the row has nothing to measure."""
        return self.nearest(inputs, 1)[..., 0]

    def nearest(self, inputs: Any, k: int = 2) -> Tensor:
        """Each row's `k` nearest units, nearest first."""
        return self._each_row(inputs, lambda x, units: units, k)

    def distance(self, inputs: Any) -> Tensor:
        """From each row to its nearest unit."""
        return self.locate(inputs)[1]

    def locate(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """`predict` and `distance` from one search."""
        both = self._each_row(
            inputs, lambda x, units: torch.column_stack([units, self._distance_to(x, units).double()])
        )
        return both[..., 0].long(), both[..., 1].to(self.weights.dtype)

    def anomaly(self, inputs: Any) -> Tensor:
        """The distance to the nearest unit that won training rows, as a multiple of the typical one."""
        found = self._each_row(inputs, self._distance_to, among=self.shares > 0)
        return found / self.typical_distance.clamp(min=torch.finfo(found.dtype).tiny).to(found.device)

    def quantization_error(self, inputs: Any) -> float:
        """The mean distance from a row to its nearest unit."""
        return self.distance(inputs).double().nanmean().item()

    def topographic_error(self, inputs: Any) -> float:
        """The share of rows whose two nearest units do not touch."""
        lattice = self.lattice

        def apart(x: Tensor, units: Tensor) -> Tensor:
            first, second = units[:, 0].cpu(), units[:, -1].cpu()
            return (~lattice.touch(first, second)).float().where(first >= 0, torch.nan)

        return self._each_row(inputs, apart, min(2, len(lattice))).double().nanmean().item()

    def hits(self, inputs: Any) -> Tensor:
        """How many rows each unit wins."""
        return (self.predict(inputs).flatten() + 1).bincount(minlength=len(self.weights) + 1)[1:]

    def u_matrix(self) -> Tensor:
        """Each unit's mean distance to its neighbours, as (rows, columns). Ridges part the clusters."""
        (a, b), weights = self.lattice.links.to(self.weights.device), self.weights.detach() / self.scale
        total = weights.new_zeros(len(weights)).index_add_(0, a, paired_distances(weights[a], weights[b], self.metric))
        return (total / a.bincount(minlength=len(weights)).clamp(min=1)).view(self.lattice.shape)

    def clusters(self, k: int | None = None) -> Tensor:
        """A cluster for each unit, numbered from the largest. By default, the best separated of 2 to 10 clusters."""
        self.check()
        weights = self.weights.detach() / self.scale
        weights = torch.nn.functional.normalize(weights, dim=1) if self.metric == "cosine" else weights
        return clusters.cluster(weights, self.shares, count("the number of clusters", k))

    def impute(self, inputs: Any) -> Tensor:
        """The rows with their gaps filled from the units near them. A row of nothing but NaN stays so."""
        self.check()

        def filled(x: Tensor) -> Tensor:
            parts = x.split(max(block_values(x.device) // len(self.weights), 1))
            return torch.cat([fill(part, self.weights, self(part), self.shares) for part in parts])

        return self.evaluate(filled, inputs)

    def label(self, inputs: Any, labels: Any) -> "SOM":
        """Give each unit the commonest class of its rows or, if it has none, that of the nearest unit that has."""
        classes, codes = np.unique(np.asarray(labels), return_inverse=True)
        data = self.read(inputs)
        if codes.shape != (len(data),):
            raise InputError(f"labels must have one value for each of the {len(data)} rows, not shape {codes.shape}")
        share = slice(data.share.start, data.share.stop)
        units = self.predict(data).to(self.weights.device)
        weights = torch.ones(len(units)) if data.weights is None else data.weights[share]
        votes = self.weights.new_zeros(len(self.weights) + 1, len(classes), dtype=torch.float64)  # and unit -1
        votes.index_put_((units, units.new_tensor(codes[share])), weights.to(votes), accumulate=True)
        (votes,) = data.processes.total(votes[:-1])
        won, weights = votes.sum(1) > 0, self.weights.detach() / self.scale
        nearest = votes[won].argmax(1)[Search(weights[won], self.metric)(weights)[:, 0]]
        self.keep(class_names=encode(classes.tolist()), unit_classes=votes.argmax(1).where(won, nearest))
        return self

    @property
    def classes(self) -> list[Any]:
        return decode(self.class_names) or []

    def classify(self, inputs: Any) -> np.ndarray:
        """The class of each row's unit, or None for a row without one."""
        if not self.classes:
            raise InputError("the units have no classes: fit with labels, or call label(data, labels)")
        units = self.predict(inputs).cpu()
        codes = self.unit_classes.cpu()[units].where(units >= 0, -1)
        return np.array(self.classes + [None] * bool((units < 0).any()))[codes.numpy()]

    def views(self, data: Data) -> dict[str, View]:
        lattice, weights = self.lattice, self.weights / self.scale
        rows = self.prepare(data[:2000] if self.context else data[data.draw(2000)]) / self.scale
        overview = {"lattice": lattice, "weights": weights, "u_matrix": self.u_matrix(), "rows": rows}
        places = [f"{row},{column}" for row, column in lattice.cells[:10_000].tolist()]
        return {"map": Figure("maps.overview", overview), "units": Embedding(weights[:10_000], places)}

    def _distance_to(self, x: Tensor, units: Tensor) -> Tensor:
        found = paired_distances(x, self.weights[units[:, 0]] / self.scale, self.metric)
        return found.where(units[:, 0] >= 0, torch.nan)

    @torch.no_grad()
    def _each_row(
        self, inputs: Any, answer: Callable[[Tensor, Tensor], Tensor], k: int = 1, among: Tensor | None = None
    ) -> Tensor:
        """`answer(scaled rows, their k nearest units)` for each block. Leading batch dimensions are kept."""
        self.check()
        if not 1 <= k <= len(self.weights):
            raise InputError(f"k must be from 1 to the {len(self.weights)} units, not {k}")
        if getattr(inputs, "ndim", 0) > 2:
            flat = (
                list(inputs.reshape(-1, *inputs.shape[-2:])) if self.context else inputs.reshape(-1, inputs.shape[-1])
            )
            found = self._each_row(flat, answer, k, among)
            return found.view(*inputs.shape[:-1], *found.shape[1:])
        data = self.read(inputs)
        candidates = None if among is None else among.nonzero()[:, 0]
        weights = (self.weights if among is None else self.weights[among]) / self.scale
        search = Search(weights, self.metric, data.gaps) if len(data) * len(weights) > FEW_DISTANCES else None
        plain = bool((self.scale == 1).all())

        def block(x: Tensor) -> Tensor:
            x = x if plain else x / self.scale
            units = search(x, k) if search else brute_force(x, weights, self.metric, k)[0]
            return answer(x, units if candidates is None else candidates[units].where(units >= 0, -1))

        vectors = data.to(self.device).map(self.prepare, self.context)
        vectors = vectors.in_batches(vectors.block_size(at_least=4096))
        return vectors.map(block).collect().to(data.device)


def _sides(shape: Any) -> tuple[int, int] | None:
    if shape is None:
        return None
    sides = [count("each side of shape", side) for side in np.atleast_1d(shape).tolist()]
    if len(sides) not in (1, 2):
        raise InputError(f"shape must be (rows, columns), not {shape!r}")
    return (1, sides[0]) if len(sides) == 1 else (sides[0], sides[1])


def _given(init: Any, shape: tuple[int, int] | None) -> Tensor:
    weights = torch.as_tensor(init, dtype=torch.float64).detach().cpu().clone()
    if shape is None or weights.shape[:-1] not in (shape, (math.prod(shape),)) or not weights.isfinite().all():
        raise InputError(f"init must be finite (units, features) for the shape {shape}, not {tuple(weights.shape)}")
    return weights.flatten(0, -2)
