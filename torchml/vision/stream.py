"""From pictures to features a few at a time, so that memory does not grow with the folder."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from PIL.Image import DecompressionBombWarning
from torch import Tensor

from torchml.errors import InputError
from torchml.files.images import Picture, read_image
from torchml.vision.filters import resize

CPU_BATCH, CUDA_BATCH = 16, 128
Batch = list[Tensor | None]  # None stands for a picture that cannot be read


def batch_size(device: torch.device) -> int:
    return CUDA_BATCH if device.type == "cuda" else CPU_BATCH


def decode(pictures: Sequence[Picture], grey: bool, longest: int | None) -> Batch:
    """Decode the pictures in threads. One that cannot be read is named in a warning."""

    def attempt(picture: Picture) -> Tensor | InputError:
        try:
            return read_image(picture, grey=grey, longest=longest)
        except InputError as error:
            return error

    # Pillow warns from 89 million pixels, which phones reach. It still refuses twice as many.
    with (
        warnings.catch_warnings(action="ignore", category=DecompressionBombWarning),
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        outcomes = list(pool.map(attempt, pictures))
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            warnings.warn(f"skipped: {outcome}", stacklevel=2)
    return [None if isinstance(outcome, InputError) else outcome for outcome in outcomes]


def batches(pictures: Sequence[Picture], grey: bool, longest: int | None, size: int = CPU_BATCH) -> Iterator[Batch]:
    for start in range(0, len(pictures), size):
        yield decode(pictures[start : start + size], grey, longest)


def describe(extractor: Any, images: Batch, like: Tensor) -> Tensor:
    """A row of features for each image, NaN for None, in the device and type of `like`."""
    blank = like.new_zeros(1 if extractor.grey else 3, 8, 8)
    features = extractor([blank if image is None else image.to(like) for image in images])
    features[[image is None for image in images]] = torch.nan
    return features


@torch.no_grad()
def extract(extractor: Any, pictures: Sequence[Picture], like: Tensor | None = None) -> Tensor:
    """The features of paths or images, from `EdgeFeatures`, `PaperFeatures` or `TimmFeatures`."""
    like = torch.empty(0) if like is None else like
    decoded = batches(pictures, extractor.grey, extractor.longest, batch_size(like.device))
    return torch.cat([describe(extractor, images, like) for images in decoded])


def thumbnails(pictures: Sequence[Picture], side: int) -> Tensor:
    """(pictures, 3, side, side) as bytes, each centred on white."""
    tiles = torch.full((len(pictures), 3, side, side), 255, dtype=torch.uint8)
    images = (image for batch in batches(pictures, grey=False, longest=side) for image in batch)
    for tile, image in zip(tiles, images, strict=True):
        if image is None:
            continue
        longest = max(image.shape[1:])
        height, width = (max(1, length * side // longest) for length in image.shape[1:])
        (small,) = resize([image], (height, width))
        top, left = (side - height) // 2, (side - width) // 2
        tile[:, top : top + height, left : left + width] = (255 * small).round()
    return tiles
