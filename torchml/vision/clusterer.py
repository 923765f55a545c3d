"""Grouping pictures on a self-organizing map (Chamundeswari, Varma and Satyanarayana 2018)."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize

from torchml import modes
from torchml.checks import count
from torchml.data import Data
from torchml.errors import InputError
from torchml.files.images import list_images, printable_path
from torchml.learned import decode, empty, encode, frozen
from torchml.learner import Embedding, Learner, State, Steps, View
from torchml.som.som import SOM
from torchml.vision import strangers, stream
from torchml.vision.edges import EdgeFeatures
from torchml.vision.metric import disturb, neighbour_whitening
from torchml.vision.paper import PaperFeatures
from torchml.vision.pretrained import TimmFeatures

EXTRACTORS = {"edges": EdgeFeatures, "paper": PaperFeatures}
PICTURES_PER_STEP = 256
SAMPLE = 2000  # pictures, for the work that compares all pairs
UNITS_PER_ROOT, MOST_UNITS = 10, 900  # of the map, for each root of the number of pictures
UNITS_PER_CLUSTER = 4  # at least
MOST_CHANNELS = 4
SHOWN_PICTURES, SHOWN_SIDE = 1024, 48  # in TensorBoard's projector


class Placed(NamedTuple):
    """A value for each picture. One that cannot be read has NaN and -1.

    Attributes:
        vector: Its place in the map's space, at unit length.
        unit: Its nearest unit on the map.
        cluster: That unit's cluster, or -1 for a picture that is unlike all known ones.
        novelty: Its distance from the nearest known picture, on a scale on which more than 1 is unlike them.
    """

    vector: Tensor
    unit: Tensor
    cluster: Tensor
    novelty: Tensor


class ImageClusterer(Learner):
    """Groups pictures by their features, on a SOM whose metric is learned from the pictures themselves.

    It is fitted on a folder, or on a list of paths, Pillow images or arrays. A picture that cannot be read is
    named in a warning and gets cluster -1, and so does a new one that is unlike all known ones.

    Args:
        n_clusters: By default the map chooses their number, from 2 to 30.
        features: "edges", "paper", or the name of a `timm` model.
        shape: Of the map. By default a square of about 10 sqrt(pictures) units.

    Attributes:
        known: The vectors of the training pictures, in the order of `names`.
        som: The map.
        unit_clusters: The cluster of each of its units.
    """

    def __init__(
        self, n_clusters: int | None = None, features: str = "edges", shape: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        self.n_clusters = count("n_clusters", n_clusters)
        self.features = features
        built_in = EXTRACTORS.get(str(features))
        self.extractor: Any = built_in() if built_in else TimmFeatures(features)
        self.som = SOM(shape, epochs=20, final_radius=0.3)
        self.shape = self.som.shape
        self.centre = empty()
        self.metric = frozen()
        self.known = empty()
        self.known_lengths = empty()  # before they were made 1
        self.reach = empty()
        self.file_names = empty(torch.uint8)
        self.unit_clusters = empty(torch.long)

    @property
    def n_features(self) -> int:
        return len(self.centre) if len(self.unit_clusters) else 0

    @property
    def names(self) -> list[str]:
        """The training pictures' paths below their common folder, or their positions if they were no files."""
        return decode(self.file_names) or []

    def read(self, inputs: Any) -> Data:
        if isinstance(inputs, Data):
            return inputs
        if isinstance(inputs, str | os.PathLike) and Path(inputs).is_dir():
            inputs = list_images(inputs)
        if _is_one_picture(inputs):
            shown = getattr(inputs, "shape", inputs)
            raise InputError(f"give a folder or a list of pictures, not {shown!s:.80}")
        pictures = [Path(picture) if isinstance(picture, str | os.PathLike) else picture for picture in inputs]
        if not pictures:
            raise InputError("there are no pictures")
        data = Data.of_items(pictures)
        return data.to(pictures[0].device) if isinstance(pictures[0], Tensor) else data

    def steps(self, data: Data, state: State) -> Steps:
        if isinstance(self.extractor, TimmFeatures) and self.extractor.network is None:
            self.extractor.download()
            self.extractor.to(self.centre)
        yield from self._describe(data, state)
        readable = state["features"][:, 0].isfinite()
        if not readable.any():
            raise InputError(f"none of the {len(data)} pictures can be read")
        # There is one short row for each picture now, so every process goes on with all of them.
        features = Data.of(state["features"][readable]).seeded(data.seed)
        n_distinct = len(features[:].unique(dim=0))
        if self.n_clusters and self.n_clusters > n_distinct:
            raise InputError(f"{self.n_clusters} clusters need as many different pictures, and there are {n_distinct}")

        sample = features[features.draw(SAMPLE)]
        if not len(self.centre):  # a warm start keeps the space that its map lies in
            centre = features[:].mean(0)
            self.keep(centre=centre, metric=neighbour_whitening(sample - centre, state["disturbances"]))
        known = self._project(state["features"])
        self.keep(known=normalize(known), known_lengths=known.norm(dim=1), file_names=encode(_names(data[:])))
        self.keep(reach=strangers.reach(known[readable], self._project(sample)))

        vectors = features.map(lambda block: normalize(self._project(block)))
        self.som.shape = self.shape or _square(len(vectors), self.n_clusters or 1)
        yield from self.som.learn(vectors, state.setdefault("som", {}))
        self.keep(unit_clusters=self.som.clusters(self.n_clusters))

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """Decoded images (batch, channels, H, W) in [0, 1] to unit vectors in the map's space."""
        self.check()
        return normalize(self._project(self.extractor(images)))

    def embed(self, pictures: Any) -> Tensor:
        """The vectors of whatever `fit` takes. An unreadable picture has a row of NaN."""
        return self.assign(pictures).vector

    def predict(self, pictures: Any) -> Tensor:
        """Each picture's cluster, numbered from the largest, or -1."""
        return self.assign(pictures).cluster

    def assign(self, pictures: Any) -> Placed:
        """Each picture's vector, unit, cluster and novelty."""
        self.check()
        data = self.read(pictures)
        with torch.no_grad(), modes.full_precision():
            projected = self._project(stream.extract(self.extractor, data[:], self.centre))
            known = self.known * self.known_lengths[:, None]
            novelty = strangers.distances(projected, known[self._readable]) / self.reach
        vectors = normalize(projected)
        units, clusters = self.place(vectors)
        placed = vectors, units, clusters.masked_fill(novelty > 1, -1), novelty
        return Placed(*(values.to(data.device) for values in placed))

    def place(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The unit of each of `embed`'s vectors, and that unit's cluster."""
        units = self.som.predict(vectors)
        clusters = self.unit_clusters.to(units.device)[units]
        return units, clusters.where(units >= 0, -1)

    def similar(self, vectors: Tensor, k: int = 5) -> tuple[Tensor, Tensor]:
        """The cosines to the `k` most similar training pictures, and their positions in `names`."""
        self.check()
        (positions,) = self._readable.nonzero(as_tuple=True)
        known = self.known[positions]
        best = [(block @ known.T).topk(min(k, len(known))) for block in strangers.in_blocks(vectors, known)]
        cosines = torch.cat([each.values for each in best])
        nearest = positions[torch.cat([each.indices for each in best])]
        return cosines.to(vectors.device), nearest.where(cosines.isfinite(), -1).to(vectors.device)

    def measures(self, data: Data) -> dict[str, float]:
        placed = self.assign(data)
        cosines, _ = self.similar(placed.vector, k=1)
        return {
            "quantization_error": float(self.som.distance(placed.vector).nanmean()),
            "similarity": float(cosines.nanmean()),
            "share_unassigned": float((placed.cluster < 0).float().mean()),
        }

    def views(self, data: Data) -> dict[str, View]:
        if not self.fitted or len(self.known) != len(data):
            return {}
        rows = data.draw(SHOWN_PICTURES)
        rows = rows[self._readable.cpu()[rows]]
        vectors, names = self.known[rows], self.names
        _, clusters = self.place(vectors)
        labels = [f"{cluster}: {names[row]}" for cluster, row in zip(clusters.tolist(), rows.tolist(), strict=True)]
        return {"pictures": Embedding(vectors, labels, stream.thumbnails(data[rows], SHOWN_SIDE) / 255)}

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        if "known" in tensors and "reach" not in tensors:  # format 1 gave every picture a cluster
            known = tensors["known"]
            tensors.update(known_lengths=known.new_ones(len(known)), reach=known.new_tensor(torch.inf))

    @property
    def _readable(self) -> Tensor:
        return self.known[:, 0].isfinite()

    def _describe(self, data: Data, state: State) -> Steps:
        """Fill `state["features"]`. Each step takes pictures from all over the folder, so from every share."""
        if "features" not in state:
            unread = stream.describe(self.extractor, [None], self.centre)
            state.update(features=unread.repeat(len(data), 1), described=0)
        n_steps = math.ceil(len(data) / PICTURES_PER_STEP)
        for step in range(state["described"], n_steps):
            rows = torch.arange(step, len(data), n_steps)
            chosen = data.select(rows).in_batches(stream.batch_size(self.device))
            is_first = step == 0  # a sample is enough to learn what a worse camera changes
            blank = self.centre.new_zeros(len(rows), state["features"].shape[1])
            features = partial(self._features, blank=blank, disturbing=data if is_first else None)
            found, disturbed = (each.to(blank) for each in chosen.reduce(features, range(len(rows))))
            if is_first:
                state["disturbances"] = (disturbed - found)[found[:, 0].isfinite()]
            state["features"][rows] = found
            state["described"] = step + 1
            yield {"share_done": (step + 1) / n_steps}

    def _features(self, pictures: list[Any], rows: range, blank: Tensor, disturbing: Data | None) -> list[Tensor]:
        """Two copies of `blank`, with the features of the pictures and of disturbed copies in their `rows`."""
        found, disturbed = blank.clone(), blank.clone()
        if not pictures:  # another process has them all
            return [found, disturbed]
        images = stream.decode(pictures, self.extractor.grey, self.extractor.longest)
        found[rows.start : rows.stop] = stream.describe(self.extractor, images, blank)
        if disturbing is not None:
            pairs = zip(images, rows, strict=True)
            copies = [None if image is None else disturb(image, disturbing.generator(1, row)) for image, row in pairs]
            disturbed[rows.start : rows.stop] = stream.describe(self.extractor, copies, blank)
        return [found, disturbed]

    def _project(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.metric.T


def _is_one_picture(inputs: Any) -> bool:
    if isinstance(inputs, str | os.PathLike | Image):
        return True
    shape: Any = getattr(inputs, "shape", ())
    has_channels = len(shape) == 3 and min(shape[0], shape[2]) <= MOST_CHANNELS
    return len(shape) == 2 or has_channels


def _square(n_pictures: int, n_clusters: int) -> tuple[int, int]:
    n_units = min(UNITS_PER_ROOT * math.sqrt(n_pictures), MOST_UNITS)
    side = math.ceil(math.sqrt(max(n_units, UNITS_PER_CLUSTER * n_clusters)))
    return side, side


def _names(pictures: list[Any]) -> list[str]:
    """A model file may be passed on, so it does not say where on the disk the pictures were."""
    if not all(isinstance(picture, str | os.PathLike) for picture in pictures):
        return [str(position) for position in range(len(pictures))]
    paths = [Path(picture).absolute() for picture in pictures]
    folder = os.path.commonpath({str(path.parent) for path in paths})  # type: ignore[arg-type]
    return [printable_path(path.relative_to(folder)) for path in paths]
