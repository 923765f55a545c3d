"""Grouping pictures on a self-organizing map (Chamundeswari, Varma and Satyanarayana 2018)."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize

from torchml.checks import count
from torchml.data import Data, block_values
from torchml.errors import InputError
from torchml.files.images import list_images, printable_path
from torchml.learned import decode, empty, encode, frozen
from torchml.learner import Embedding, Learner, State, Steps, View
from torchml.som.som import SOM
from torchml.vision.edges import EdgeFeatures
from torchml.vision.metric import disturb, neighbour_whitening
from torchml.vision.paper import PaperFeatures
from torchml.vision.pretrained import TimmFeatures
from torchml.vision.stream import batches, describe, extract, thumbnails

PICTURES_PER_STEP = 256
SAMPLE = 2000  # pictures, for the work that compares all pairs
MOST_CLUSTERS = 30  # that are tried when no number is given


class ImageClusterer(Learner):
    """Features, a metric learned from the pictures themselves, a SOM, and clusters of its units.

    It is fitted on a folder, or on a list of paths, Pillow images or arrays. A picture that cannot be read is
    named in a warning and gets cluster -1.

    Args:
        n_clusters: By default, the number from 2 to 30 with the best silhouette.
        features: "edges", "paper", or the name of a `timm` model.
        shape: Of the map. By default a square of about 10 sqrt(pictures) units.

    After fitting, `known` has the vectors of the training pictures, `names` their files, and
    `unit_clusters` the cluster of each unit of `som`.
    """

    def __init__(
        self, n_clusters: int | None = None, features: str = "edges", shape: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        self.n_clusters = count("n_clusters", n_clusters)
        self.features = features
        own = {"edges": EdgeFeatures, "paper": PaperFeatures}.get(str(features))
        self.extractor: Any = own() if own else TimmFeatures(features)
        self.som = SOM(shape, epochs=20, final_radius=0.3)
        self.shape = self.som.shape
        self.centre = empty()
        self.metric = frozen()
        self.known = empty()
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
        if isinstance(inputs, str | os.PathLike) and Path(inputs).is_dir():
            inputs = list_images(inputs)
        shape: Any = getattr(inputs, "shape", ())
        one_array = len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)
        if one_array or isinstance(inputs, str | os.PathLike | Image):
            raise InputError(f"give a folder or a list of pictures, not {shape or inputs!s:.80}")
        if not (pictures := list(inputs)):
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
        if (self.n_clusters or 1) > (n_distinct := len(features[:].unique(dim=0))):
            raise InputError(f"{self.n_clusters} clusters need as many different pictures, and there are {n_distinct}")
        if not len(self.centre):  # a warm start keeps the space that its map lies in
            centre = features[:].mean(0)
            metric = neighbour_whitening(features[features.draw(SAMPLE)] - centre, state["disturbances"])
            self.keep(centre=centre, metric=metric)
        self.keep(known=self._project(state["features"]), file_names=encode(_names(data[:])))

        vectors = features.map(self._project)
        side = math.ceil(max(min(10 * len(vectors) ** 0.5, 900), 4 * (self.n_clusters or 1)) ** 0.5)
        self.som.shape = self.shape or (side, side)
        yield from self.som.learn(vectors, state.setdefault("som", {}))
        self.keep(unit_clusters=self.som.clusters(self.n_clusters or self._best_count(vectors[vectors.draw(SAMPLE)])))

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """Decoded images (batch, channels, H, W) in [0, 1] to unit vectors in the map's space."""
        self.check()
        return self._project(self.extractor(images))

    @torch.no_grad()
    def embed(self, pictures: Any) -> Tensor:
        """The vectors of whatever `fit` takes. An unreadable picture has a row of NaN."""
        self.check()
        data = self.read(pictures)
        return self._project(extract(self.extractor, data[:], self.centre)).to(data.device)

    def predict(self, pictures: Any) -> Tensor:
        """Each picture's cluster, numbered from the largest."""
        return self.place(self.embed(pictures))[1]

    def place(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The unit and the cluster of each of `embed`'s vectors."""
        units = self.som.predict(vectors)
        return units, self.unit_clusters.to(units.device)[units].where(units >= 0, -1)

    def similar(self, vectors: Tensor, k: int = 5) -> tuple[Tensor, Tensor]:
        """The cosines to the `k` most similar training pictures, and their positions in `names`."""
        self.check()
        (readable,) = self.known[:, 0].isfinite().nonzero(as_tuple=True)
        known = self.known[readable]
        blocks = vectors.to(known).split(max(8 * block_values(known.device) // len(known), 1))
        cosines, nearest = zip(*((block @ known.T).topk(min(k, len(known))) for block in blocks), strict=True)
        return torch.cat(cosines), readable[torch.cat(nearest)].where(torch.cat(cosines).isfinite(), -1)

    def views(self, data: Data) -> dict[str, View]:
        if not self.fitted or len(self.known) != len(data):
            return {}
        rows = data.draw(1024)
        rows = rows[self.known[rows, 0].isfinite().cpu()]
        vectors, names = self.known[rows], self.names
        clusters = self.place(vectors)[1].tolist()
        labels = [f"{cluster}: {names[row]}" for cluster, row in zip(clusters, rows.tolist(), strict=True)]
        return {"pictures": Embedding(vectors, labels, thumbnails(data[rows], 48) / 255)}

    def _describe(self, data: Data, state: State) -> Steps:
        """Fill `state["features"]`. Each step takes pictures from all over the folder, so from every share."""
        n_steps, extractor = math.ceil(len(data) / PICTURES_PER_STEP), self.extractor
        if "features" not in state:
            state.update(features=describe(extractor, [None], self.centre).repeat(len(data), 1), described=0)
        for step in range(state["described"], n_steps):
            rows = torch.arange(step, len(data), n_steps)
            (own,) = ((rows >= data.share.start) & (rows < data.share.stop)).nonzero(as_tuple=True)
            found, disturbed = self.centre.new_zeros(2, len(rows), state["features"].shape[1])
            for images in batches(data[rows[own]], extractor.grey, extractor.longest, self.centre.is_cuda):
                these, own = own[: len(images)], own[len(images) :]
                found[these] = describe(extractor, images, self.centre)
                if step == 0:  # a sample is enough to learn what a worse camera changes
                    pairs = zip(images, these.tolist(), strict=True)
                    copies = [None if image is None else disturb(image, data.generator(1, n)) for image, n in pairs]
                    disturbed[these] = describe(extractor, copies, self.centre)
            found, disturbed = data.processes.total(found, disturbed)
            if step == 0:
                state["disturbances"] = (disturbed - found)[found[:, 0].isfinite()]
            state["features"][rows] = found
            state["described"] = step + 1
            yield {"share_read": (step + 1) / n_steps}

    def _project(self, features: Tensor) -> Tensor:
        return normalize((features - self.centre) @ self.metric.T, dim=-1)

    def _best_count(self, vectors: Tensor) -> int:
        from sklearn.metrics import silhouette_score

        units, distances = self.som.predict(vectors), torch.cdist(vectors, vectors).fill_diagonal_(0).cpu().numpy()
        most = min(MOST_CLUSTERS, len(units.unique()), int((self.som.shares > 0).sum()), len(vectors) - 1)

        def silhouette(k: int) -> float:
            clusters = self.som.clusters(k)[units].cpu()
            return silhouette_score(distances, clusters, metric="precomputed") if clusters.diff().any() else -1

        return max(range(2, most + 1), key=silhouette, default=1)


def _names(pictures: list[Any]) -> list[str]:
    """A model file may be passed on, so it does not say where on the disk the pictures were."""
    if not all(isinstance(picture, str | os.PathLike) for picture in pictures):
        return [str(position) for position in range(len(pictures))]
    paths = [Path(picture).absolute() for picture in pictures]
    folder = os.path.commonpath({str(path.parent) for path in paths})  # type: ignore[arg-type]
    return [printable_path(path.relative_to(folder)) for path in paths]
