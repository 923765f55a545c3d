"""A folder of pictures to cut patches from."""

import math
import warnings
from pathlib import Path

from torch import Tensor

from torchml.errors import InputError
from torchml.files.images import list_images, read_image

MOST_PIXELS = 2**27  # of all the pictures together: half a gigabyte


def read_scenes(folder: Path, smallest_side: int) -> list[Tensor]:
    """The pictures in grey, as (height, width). Where they would not fit in memory together, the middle of each."""
    paths = list_images(folder)
    side = max(math.isqrt(MOST_PIXELS // len(paths)), smallest_side)
    pictures = []
    for path in paths:
        try:
            (picture,) = read_image(path, grey=True)
        except InputError as error:
            warnings.warn(f"skipped: {error}", stacklevel=2)
            continue
        top, left = (max(length - side, 0) // 2 for length in picture.shape)
        pictures.append(picture[top : top + side, left : left + side].clone())
    return pictures
