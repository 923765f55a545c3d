"""A table's rows on a self-organizing map: their clusters, their anomalies and their gaps."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar, Unpack, cast

import numpy as np
import torch
from torch import Tensor

from torchml.checks import count
from torchml.data import Data
from torchml.errors import InputError, NotFittedError
from torchml.learned import decode, empty, encode
from torchml.learner import Learner, State, Steps, View
from torchml.som.lattice import Lattice
from torchml.som.options import FurtherOptions
from torchml.som.som import SOM
from torchml.tables.categories import is_amount
from torchml.tables.preparer import TablePreparer
from torchml.tables.profiles import cluster_names, profiles

Answer = TypeVar("Answer")

MOST_CLUSTERS = 10  # that are chosen unasked: few readers can hold more in mind
NAMED_FROM = 20_000  # rows
NAMED_VALUES = 2**22  # a wide table has fewer


class Assignment(NamedTuple):
    """What `TableMap.assign` says of each row. One with no values gets unit and cluster -1, and NaN."""

    unit: Tensor
    cluster: Tensor
    distance: Tensor  # to the unit, in prepared units
    anomaly: Tensor  # about 1 for an ordinary row
    flagged: Tensor


class Explanation(NamedTuple):
    """What `TableMap.explain` says of each row. Both fields are (rows, columns)."""

    shares: Tensor  # of a row's squared distance from the ordinary rows that are most like it
    expected: Tensor  # what those have, as `TablePreparer.inverse` gives it


class TableMap(Learner):
    """Segments a table: it finds named clusters, flags unusual rows and fills gaps. `torchml som` fits one.

    It is a `TablePreparer`, then a `SOM`, whose units are grouped into clusters. Its methods take a DataFrame with
    categories and gaps, or anything else that `fit` takes. The `som` itself takes the vectors of `preparer.transform`.

    Args:
        shape: The map's (rows, columns). By default it is chosen from the data.
        n_clusters: By default the clearest number up to 10 or, if none is clear, the most compact from 3.
        column_weights: How many columns a column counts as, by its name or position. The others count as 1.
        standardize: False leaves numbers in their own units.
        robust: Take the logarithm of skewed amounts, and draw outliers in. It is off under the cosine metric, which
            measures from 0.
        topology: As for a `SOM`, as are `epochs`, `metric` and any further arguments.

    >>> import pandas as pd, torchml
    >>> frame = pd.DataFrame({"spend": [1, 2, 1, 2, 90, 95, 99], "plan": ["free"] * 4 + ["paid"] * 3})
    >>> model = torchml.fit(TableMap((2, 2), n_clusters=2), frame)
    >>> model.assign(frame).cluster.tolist(), model.cluster_names[1]
    ([0, 0, 0, 0, 1, 1, 1], 'plan is paid, high spend')
    """

    takes_gaps = True
    takes_labels = True
    warm_starts = False

    def __init__(
        self,
        shape: tuple[int, int] | int | None = None,
        n_clusters: int | None = None,
        column_weights: Mapping[Any, float] | None = None,
        standardize: bool = True,
        robust: bool = True,
        topology: str = "hexagonal",
        epochs: int = 20,
        metric: str = "euclidean",
        **som_arguments: Unpack[FurtherOptions],
    ) -> None:
        super().__init__()
        self.n_clusters = count("n_clusters", n_clusters)
        self.preparer = TablePreparer(column_weights, standardize, robust and metric != "cosine")
        self.som = SOM(shape, topology, epochs, metric=metric, **som_arguments)
        self.unit_clusters = empty(torch.long)
        self.names_of_clusters = empty(torch.uint8)

    @classmethod
    def around(cls, som: SOM, columns: Sequence[str], unit_clusters: Sequence[int]) -> Self:
        """A map that was fitted on a table's numbers as they are. Its clusters have no names."""
        model = cls(standardize=False).to(som.device, som.weights.dtype)
        model.som = som
        model.rename_columns(columns)
        model.preparer.lay_out([None] * len(columns))
        model.keep(unit_clusters=torch.tensor(unit_clusters))
        return model

    @staticmethod
    def choose_clusters(som: SOM, n_clusters: int | None) -> Tensor:
        return som.clusters(n_clusters, most=MOST_CLUSTERS, segment=True)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.som.arguments | self.preparer.arguments | {"n_clusters": self.n_clusters}

    @property
    def n_features(self) -> int:
        return self.preparer.n_features if self.som.fitted else 0

    @property
    def cluster_names(self) -> list[str]:
        """A name for each cluster, made from what sets it apart in the training rows."""
        self.check()
        numbered = [f"cluster {number}" for number in range(self._count_clusters())]
        return decode(self.names_of_clusters) or numbered

    def _count_clusters(self) -> int:
        if len(self.unit_clusters) == 0:
            raise NotFittedError("the fit was stopped before it found the clusters: let it run to its end")
        return int(self.unit_clusters.max()) + 1

    @property
    def lattice(self) -> Lattice:
        """Where the units lie on the sheet, and which are neighbours."""
        return self.som.lattice

    @property
    def weights(self) -> Tensor:
        """(units, columns) in the table's own units. `preparer.spell` gives their names and words."""
        return self.preparer.inverse(self.som.weights.detach())

    @property
    def shades(self) -> Tensor:
        """(units, columns) that rise with `weights`, on the scale that the map sees. For numbers only."""
        return self.preparer.first_features(self.som.weights.detach())

    def rename_columns(self, names: Sequence[str]) -> None:
        for part in (self, self.preparer):
            part.keep(column_names=encode(list(names)))

    def labels_in(self, frame: Any) -> list[Any]:
        """A DataFrame's labels of the model's columns, which need not be strings."""
        labels = {str(label): label for label in frame.columns}
        return [labels[name] for name in self.columns] or list(frame.columns)

    def consistent(self) -> bool:
        n_units, n_features = self.som.weights.shape
        return len(self.unit_clusters) in (0, n_units) and len(self.preparer.owners) == n_features

    def read(self, inputs: Any) -> Data:
        return self.preparer.read(inputs)

    def steps(self, data: Data, state: State) -> Steps:
        if not state:
            _require_values(data)
            self.preparer.reset()
            self.preparer.fit_to(data)
        yield from self.som.learn(self._training_vectors(data), state.setdefault("som", {}))
        self.keep(unit_clusters=self.choose_clusters(self.som, self.n_clusters))
        sample = data[data.draw(min(NAMED_FROM, NAMED_VALUES // data.n_features))]
        clusters = self._clusters(self.predict(sample)).cpu().numpy()
        found = profiles(self.preparer, sample, clusters, self._count_clusters())
        self.keep(names_of_clusters=encode(cluster_names(found)))

    def cut_short(self, state: State) -> bool:
        return self.som.cut_short(state["som"])

    def _training_vectors(self, data: Data) -> Data:
        """Clipped, or a few wild rows would get units and a cluster. Only classes can label the map's units."""
        has_classes = data.labels is not None and not is_amount(data.labels)
        return data.annotated(data.labels if has_classes else None, data.weights).map(self.preparer.clipped)

    def _rows(self, inputs: Any) -> tuple[Data, torch.device]:
        """On the model's device, and the device that the answers go to."""
        self.check()
        data = self.read(inputs)
        return data.to(self.device), data.device

    def _clusters(self, units: Tensor) -> Tensor:
        self._count_clusters()
        return self.unit_clusters.to(units.device)[units].where(units >= 0, -1)

    def forward(self, x: Tensor) -> Tensor:
        """The distance from each row to each unit, (..., units)."""
        return self.som(self.preparer(x))

    def _ask(self, method: Callable[[Data], Answer], inputs: Any, stage: Callable | None = None) -> Answer:
        """What a method of the `som` answers for these rows, once they are prepared."""
        rows, device = self._rows(inputs)
        answer = method(rows.map(stage or self.preparer))
        return cast(Answer, answer.to(device)) if isinstance(answer, Tensor) else answer

    def predict(self, inputs: Any) -> Tensor:
        """Each row's nearest unit, or -1 if the row has no values."""
        return self._ask(self.som.predict, inputs)

    def nearest(self, inputs: Any, k: int = 2) -> Tensor:
        """Each row's `k` nearest units, nearest first."""
        return self._ask(partial(self.som.nearest, k=k), inputs)

    def distance(self, inputs: Any) -> Tensor:
        """The distance from each row to its nearest unit, on the prepared scale."""
        return self._ask(self.som.distance, inputs)

    def hits(self, inputs: Any) -> Tensor:
        """How many rows each unit wins."""
        return self._ask(self.som.hits, inputs)

    def anomaly(self, inputs: Any) -> Tensor:
        """How far each row is from the training rows most like it. An ordinary row scores about 1."""
        return self._ask(self.som.anomaly, inputs, self.preparer.unclipped)

    def classify(self, inputs: Any) -> np.ndarray:
        """The class of each row's unit, after a fit with labels."""
        return self._ask(self.som.classify, inputs)

    def quantization_error(self, inputs: Any) -> float:
        """The mean distance from a row to its nearest unit."""
        return self._ask(self.som.quantization_error, inputs)

    def topographic_error(self, inputs: Any) -> float:
        """The share of rows whose two nearest units do not touch."""
        return self._ask(self.som.topographic_error, inputs)

    def u_matrix(self) -> Tensor:
        """Each unit's mean distance to its neighbours, as (rows, columns). Ridges part the clusters."""
        return self.som.u_matrix()

    def clusters(self, k: int | None = None) -> Tensor:
        """A cluster for each unit: the named ones, or `k` others."""
        return self.unit_clusters.clone() if k is None and len(self.unit_clusters) else self.som.clusters(k)

    def assign(self, inputs: Any) -> Assignment:
        """Each row's unit, cluster and anomaly."""
        rows, device = self._rows(inputs)
        units, distance = self.som.locate(rows.map(self.preparer).hold())
        anomaly = self.som.anomaly(rows.map(self.preparer.unclipped).hold())
        found = units, self._clusters(units), distance, anomaly, anomaly > self.som.anomaly_threshold
        return Assignment(*(part.to(device) for part in found))

    def explain(self, inputs: Any) -> Explanation:
        """Which columns make each row's anomaly, and what was expected in them."""
        rows, device = self._rows(inputs)
        found = self.som.explain_anomaly(rows.map(self.preparer.unclipped))
        shares, expected = self.preparer.sum_by_column(found.shares), self.preparer.inverse(found.expected)
        return Explanation(shares.to(device), expected.to(device))

    def impute(self, inputs: Any) -> Any:
        """The rows with their gaps filled: a DataFrame for a DataFrame, and otherwise a tensor."""

        def filled(x: Tensor) -> Tensor:
            guesses = self.preparer.inverse(self.som.impute(self.preparer(x)))
            return torch.where(x.isnan(), guesses.to(x.dtype), x)

        self.check()
        data = self.read(inputs)
        rows = self.evaluate(filled, data)
        if not hasattr(inputs, "iloc") or inputs.ndim == 1:
            return rows
        frame, columns = inputs.copy(), self.preparer.spell(rows).values()
        for label, values, gaps in zip(self.labels_in(frame), columns, data[:].isnan().numpy().T, strict=True):
            if gaps.any():
                frame[label] = frame[label].astype(object if values.dtype == object else float).mask(gaps, values)
        return frame

    def measures(self, data: Data) -> dict[str, float]:
        return self.som.measures(self._training_vectors(data))

    def views(self, data: Data) -> dict[str, View]:
        return self.som.views(self._training_vectors(data))


def _require_values(data: Data) -> None:
    if data.gaps:
        (n_known,) = data.reduce(lambda x: (x.isfinite().sum(0),))
        if not n_known.all():
            raise InputError(f"{data.name(int(n_known.argmin()))} has no values: leave it out")
