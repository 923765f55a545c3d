"""One map: its arguments, and all that it answers once it is fitted."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml import modes
from torchml.checks import count, one_of, positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.learned import decode, empty, encode
from torchml.learner import Embedding, Figure, State, Steps, View
from torchml.som import classes, clusters, layers, quality
from torchml.som.anomalies import Anomalies, Detector
from torchml.som.distances import METRICS, as_points, paired_distances
from torchml.som.imputation import fill
from torchml.som.lattice import DISTANCES, NEIGHBOURHOODS, TOPOLOGIES, Lattice
from torchml.som.options import sides, starting_weights
from torchml.som.schedule import Settings
from torchml.som.search import Search
from torchml.som.training import FEWEST_BLOCK_ROWS, Maps

FEW_PRODUCTS = 2**18  # rows x units x features, up to which setting up a `Search` costs more than it saves
VIEWED_ROWS, VIEWED_UNITS = 2000, 10_000  # more only slow TensorBoard down


class Map(Maps):
    """What a `SOM` and the maps with a leaky memory share. `SOM` describes the arguments."""

    context = 0  # the earlier rows that a row's winner depends on
    takes_labels = True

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
        self.shape = None if shape is None else sides(shape)
        self.topology = one_of("topology", topology, TOPOLOGIES)
        self.epochs = count("epochs", epochs, at_least=0)
        self.wrap = wrap
        self.lattice_distance = one_of("lattice_distance", lattice_distance, DISTANCES)
        self.neighbourhood = one_of("neighbourhood", neighbourhood, NEIGHBOURHOODS)
        self.radius = positive("radius", radius)
        self.final_radius = positive("final_radius", final_radius)
        self.metric = one_of("metric", metric, METRICS)
        self.init = (
            one_of("init", init, ("pca", "sample")) if isinstance(init, str) else starting_weights(init, self.shape)
        )
        self.standardize = standardize
        self.subsample = subsample
        self.seed = count("seed", seed, at_least=0)
        self.class_names = empty(torch.uint8)
        self.unit_classes = empty(torch.long)  # as positions in `classes`
        self._detector: Detector | None = None
        self._declare()
        if self.shape:
            Lattice(self.shape, topology, wrap)  # one that cannot be built fails now

    def _declare(self) -> None:
        """A subclass's own learned tensors, so that it need not repeat the arguments."""

    @property
    def settings(self) -> Settings:
        return Settings(*(getattr(self, name) for name in Settings._fields))

    @property
    def lattice(self) -> Lattice:
        """Where the units lie on the sheet, and which are neighbours."""
        self.check()
        return self.settings.schedule(tuple(self.sides.tolist())).first.lattice

    def consistent(self) -> bool:
        return super().consistent() and self.shape in (None, tuple(self.sides.tolist()))

    def prepare(self, x: Tensor) -> Tensor:
        """The vectors that are compared with the weights."""
        return x.to(self.weights.dtype)

    # Training

    def steps(self, data: Data, state: State) -> Steps:
        vectors = data.map(self.prepare, self.context) if self.context else data
        yield from self.train_maps([self.settings], vectors, state, self._targets(data))
        if data.labels is not None:
            self.label(data, data.labels)

    def cut_short(self, state: State) -> bool:
        state["epoch"] = self.epochs
        return True

    def _targets(self, data: Data) -> Data | None:
        """What the units move toward, if not the vectors that they win."""
        return None

    def measures(self, data: Data) -> dict[str, float]:
        return {"quantization_error": self.quantization_error(data), "topographic_error": self.topographic_error(data)}

    def views(self, data: Data) -> dict[str, View]:
        lattice, weights = self.lattice, self.weights / self.scale
        rows = self.prepare(data[:VIEWED_ROWS] if self.context else data[data.draw(VIEWED_ROWS)]) / self.scale
        overview = {"lattice": lattice, "weights": weights, "u_matrix": self.u_matrix(), "rows": rows}
        places = [f"{row},{column}" for row, column in lattice.cells[:VIEWED_UNITS].tolist()]
        return {"map": Figure("maps.overview", overview), "units": Embedding(weights[:VIEWED_UNITS], places)}

    # Inside a network

    def forward(self, x: Tensor) -> Tensor:
        """The distance from each row to each unit, (..., units)."""
        self.check(x)
        return self._distances(self.prepare(x))

    def soft_assign(self, x: Tensor, temperature: Tensor | float = 1.0) -> Tensor:
        """`softmax(-(distance / typical_distance)^2 / temperature)` over the units. It is differentiable."""
        smallest = torch.finfo(self.weights.dtype).tiny ** 0.25  # so that the squares stay finite
        relative = self(x) / self.typical_distance.clamp(min=smallest)
        return (-relative.square() / temperature).softmax(-1)

    def quantize(self, x: Tensor) -> Tensor:
        """Each row's nearest weights. The gradient goes straight through to `x`, and also reaches those weights."""
        self.check(x)
        rows = self.prepare(x).reshape(-1, self.n_features)
        winners = layers.winners(rows, self.weights, self.scale, self.metric)
        nearest = self.weights.index_select(0, winners).view(x.shape)
        return layers.straight_through(x, nearest)

    def _distances(self, vectors: Tensor) -> Tensor:
        rows = vectors.reshape(-1, self.n_features)
        found = layers.distances_to_units(rows, self.weights, self.scale, self.typical_distance, self.metric)
        return found.view(*vectors.shape[:-1], len(self.weights))

    # Winners

    def predict(self, inputs: Any) -> Tensor:
        """Each row's nearest unit, or -1 if the row has nothing to measure."""
        winners = self._predict_a_few(inputs)
        return self.nearest(inputs, 1)[..., 0] if winners is None else winners

    def nearest(self, inputs: Any, k: int = 2) -> Tensor:
        """Each row's `k` nearest units, nearest first."""
        return self._by_winners(inputs, lambda x, units: units, k)

    def distance(self, inputs: Any) -> Tensor:
        """The distance from each row to its nearest unit."""
        return self._by_winners(inputs, self._distance_to)

    def locate(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """`predict` and `distance` from one search."""

        def side_by_side(x: Tensor, units: Tensor) -> Tensor:
            return torch.column_stack([units, self._distance_to(x, units).double()])

        both = self._by_winners(inputs, side_by_side)
        return both[..., 0].long(), both[..., 1].to(self.weights.dtype)

    def hits(self, inputs: Any) -> Tensor:
        """How many rows each unit wins."""
        units = self.predict(inputs)
        return units[units >= 0].bincount(minlength=len(self.weights))

    # Analysis

    def quantization_error(self, inputs: Any) -> float:
        """The mean distance from a row to its nearest unit."""
        return self.distance(inputs).double().nanmean().item()

    def topographic_error(self, inputs: Any) -> float:
        """The share of rows whose two nearest units do not touch."""
        lattice = self.lattice
        return quality.topographic_error(lattice, self.nearest(inputs, min(2, len(lattice))))

    def u_matrix(self) -> Tensor:
        """Each unit's mean distance to its neighbours, as (rows, columns). Ridges part the clusters."""
        return quality.u_matrix(self.lattice, self.weights.detach() / self.scale, self.metric)

    def clusters(self, k: int | None = None, *, most: int = clusters.MOST_CLUSTERS, segment: bool = False) -> Tensor:
        """A cluster for each unit, numbered from the largest. By default their number is chosen, from 2 to `most`.

        With `segment`, rows that have no clear number of clusters are cut into three or more compact segments.
        """
        self.check()
        points = as_points(self.weights.detach() / self.scale, self.metric)
        pairs = self.surveyed_units.view(-1, 2)[~self.surveyed_distances.isnan()]
        k, most = count("the number of clusters", k), count("most", most, at_least=2)
        return clusters.cluster(points.cpu(), self.shares.cpu(), pairs.cpu(), k, most, segment).to(self.device)

    def anomaly(self, inputs: Any) -> Tensor:
        """How far each row is from the well-filled parts of the map. An ordinary row scores about 1."""
        detector = self._anomaly_detector()
        return self._each_block(inputs, lambda data: lambda x: detector.score(x, data.gaps))

    @property
    def anomaly_threshold(self) -> Tensor:
        """The `anomaly` above which a row stands out from the training rows."""
        return self._anomaly_detector().threshold

    def explain_anomaly(self, inputs: Any) -> Anomalies:
        """Each row's `anomaly`, whether that is above the threshold, and the columns that are responsible."""
        detector = self._anomaly_detector()
        found = self._each_block(inputs, lambda data: lambda x: detector.explain(x, data.gaps))
        score, shares, expected = found.split([1, self.n_features, self.n_features], dim=-1)
        flagged = score[..., 0] > detector.threshold.to(found.device)
        return Anomalies(score[..., 0], flagged, shares, expected * self.scale.to(found.device))

    def impute(self, inputs: Any) -> Tensor:
        """The rows with their gaps filled from the units near them. A row of nothing but NaN stays so."""
        return self.evaluate(lambda x: fill(x, self.weights, self.scale, self.shares, self.metric), inputs)

    def label(self, inputs: Any, labels: Any) -> Self:
        """Give each unit the commonest class of its rows or, if it has none, that of the nearest unit that has."""
        self.check()
        vectors = self._vectors(self.read(inputs))
        names, unit_classes = classes.elect(vectors, labels, self.weights.detach() / self.scale, self.metric)
        self.keep(class_names=encode(names), unit_classes=unit_classes)
        return self

    @property
    def classes(self) -> list[Any]:
        """The classes that `label`, or a fit with labels, has seen."""
        return decode(self.class_names) or []

    def classify(self, inputs: Any) -> np.ndarray:
        """The class of each row's unit, or None for a row without one."""
        if not self.classes:
            raise InputError("the units have no classes: fit with labels, or call label(data, labels)")
        return classes.named(self.predict(inputs).cpu(), self.unit_classes.cpu(), self.classes)

    # Going through the rows

    def _vectors(self, data: Data) -> Data:
        """The prepared rows on the map's device, in the units in which distances are measured."""
        vectors = data.to(self.device).map(self.prepare, self.context)
        if self.standardize:
            vectors = vectors.map(lambda x: x / self.scale)
        return vectors.in_batches(vectors.batch_size or data.to(self.device).block_size(at_least=FEWEST_BLOCK_ROWS))

    @torch.no_grad()
    @modes.full_precision()
    def _each_block(self, inputs: Any, answer_for: Callable[[Data], Callable[[Tensor], Tensor]]) -> Tensor:
        """`answer_for(data)(vectors)` of each block. Leading batch dimensions are kept."""
        if getattr(inputs, "ndim", 0) > 2:
            sequences = inputs.reshape(-1, *inputs.shape[-2:])
            flat = list(sequences) if self.context else sequences.reshape(-1, inputs.shape[-1])
            found = self._each_block(flat, answer_for)
            return found.view(*inputs.shape[:-1], *found.shape[1:])
        data = self.read(inputs)
        return self._vectors(data).map(answer_for(data)).collect().to(data.device)

    def _by_winners(self, inputs: Any, answer: Callable[[Tensor, Tensor], Tensor], k: int = 1) -> Tensor:
        """`answer(vectors, their k nearest units)` of each block."""
        self.check()
        if not 1 <= k <= len(self.weights):
            raise InputError(f"k must be from 1 to the {len(self.weights)} units, not {k}")

        def answer_for(data: Data) -> Callable[[Tensor], Tensor]:
            search = Search(self.weights / self.scale, self.metric, data.gaps)
            return lambda x: answer(x, search(x, k))

        return self._each_block(inputs, answer_for)

    def _distance_to(self, x: Tensor, units: Tensor) -> Tensor:
        winners = units[:, 0]
        found = paired_distances(x, self.weights[winners] / self.scale, self.metric)
        return found.where(winners >= 0, torch.nan)

    def _predict_a_few(self, inputs: Any) -> Tensor | None:
        """The winners of a small array of ordinary rows, as a server gets them, or None if it is anything else."""
        weights = self.weights
        if self.context or self.metric != "euclidean" or type(inputs) not in (Tensor, np.ndarray):
            return None
        if inputs.ndim != 2 or inputs.shape[1:] != weights.shape[1:]:
            return None
        if not 0 < len(inputs) * weights.numel() <= FEW_PRODUCTS:
            return None
        return layers.few_winners(inputs, weights, self.scale if self.standardize else None)

    def _anomaly_detector(self) -> Detector:
        """It takes some milliseconds to work out, so it is kept until the map changes."""
        self.check()
        known = self.weights.detach() / self.scale, self.shares, self.surveyed_units, self.surveyed_distances
        if self._detector is None or not self._detector.is_of(known):
            self._detector = Detector(known, self.typical_distance, self.metric)
        return self._detector
