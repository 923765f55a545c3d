"""Finding the pictures in a folder, and decoding one as a viewer shows it."""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageStat, UnidentifiedImageError
from torch import Tensor

from torchml.errors import InputError
from torchml.files.journal import finished_files, holds_a_run
from torchml.limits import require_memory

Picture = str | os.PathLike | Image.Image | np.ndarray | Tensor

# Pillow knows more formats, but some of those (EPS) are decoded by running another program.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "AVIF", "JPEG2000")
# HEIC cannot be decoded; it is listed so that such photographs are reported, not passed over.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
}
PALE = 0.85 * 255
# What undoes each EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def list_images(folder: str | os.PathLike) -> list[Path]:
    """The picture files under `folder`, sorted. Hidden files and the figures of earlier runs are left out."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give the folder that holds the pictures")
    paths, visited = [], set()
    for parent, children, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        is_run = here != folder and ({"model.safetensors", "metrics.json"} <= set(names) or holds_a_run(here))
        if is_run or here.resolve() in visited:
            children.clear()
            continue
        visited.add(here.resolve())
        children[:] = sorted(name for name in children if not name.startswith("."))
        paths += [here / name for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES]
    results = {folder / name for name in finished_files(folder)}  # of a run that was written among the pictures
    paths = [path for path in paths if path not in results]
    if not paths:
        raise InputError(f"{folder} holds no pictures: give a folder of JPEG, PNG, TIFF or similar files")
    return sorted(paths)


def printable_path(path: Path) -> str:
    """The path with forward slashes, and with escapes for bytes that are not UTF-8, as old archives have."""
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def read_image(picture: Picture, *, grey: bool = False, longest: int | None = None) -> Tensor:
    """A picture as float32 in [0, 1], of shape (3, height, width), or (1, height, width) if `grey`.

    It is turned upright by its EXIF tag and laid on white where it is transparent, or on black if it is nearly
    white itself. Grey pictures keep all of their 16 or 32 bits. Files of more than 178 million pixels, Pillow's
    limit, are refused.

    Args:
        picture: A path, a Pillow image, or an array with its channels first or last.
        grey: Whether to keep the luminance alone.
        longest: A larger picture is shrunk until its longer side has this many pixels.
    """
    name = picture if isinstance(picture, str | os.PathLike) else "a picture"
    try:
        if isinstance(picture, str | os.PathLike):
            with Image.open(picture, formats=FORMATS) as image:
                # A JPEG can be decoded straight to grey, and at a fraction of its size.
                image.draft("L" if grey else None, (2 * longest, 2 * longest) if longest else None)
                return _render(image, grey, longest)
        return _render(picture if isinstance(picture, Image.Image) else _from_array(picture), grey, longest)
    except UnidentifiedImageError:
        raise InputError(f"{name} is damaged or in an unknown format: save it as JPEG or PNG") from None
    except (Image.DecompressionBombError, MemoryError) as error:
        raise InputError(f"{name} has too many pixels: shrink it ({error!r})") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise InputError(f"{name} cannot be read: {error}") from None


def _render(image: Image.Image, grey: bool, longest: int | None) -> Tensor:
    require_memory(16 * image.width * image.height, f"decoding {image.width} x {image.height}", "shrink it")
    image = _upright(image)
    if deep := image.mode.startswith(("I", "F")):
        image = Image.fromarray(_unit_range(np.asarray(image)))
    elif image.has_transparency_data:
        image = _on_ground(image.convert("RGBA"))
    if not deep and image.mode != "L":
        image = image.convert("RGB")
        image = image.convert("L") if grey else image
    if longest and max(image.size) > longest:
        width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.array(image, dtype=np.float32))
    pixels /= 1 if deep else 255
    return torch.from_numpy(pixels).permute(2, 0, 1).expand(1 if grey else 3, -1, -1)


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the tags anew, and fails if a camera has mistyped any of them."""
    image.load()  # a TIFF is turned as it loads, and loses its tag
    turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _on_ground(layer: Image.Image) -> Image.Image:
    """On white, or on black if what is drawn would hardly show on white."""
    opacity = layer.getchannel("A")
    drawn = ImageStat.Stat(layer.convert("L"), opacity)
    is_pale = drawn.count[0] > 0 and drawn.mean[0] > PALE
    image = Image.new("RGB", layer.size, "black" if is_pale else "white")
    image.paste(layer, mask=opacity)
    return image


def _unit_range(values: np.ndarray) -> np.ndarray:
    """Values in [0, 1]: divided by the usual white of their type or, if they lie outside of that, stretched."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise InputError("it has pixels that are NaN or infinite; replace them")
    whites = (1,) if values.dtype.kind == "f" else (65535,) if values.dtype.str[1:] == "u2" else (1, 255, 65535)
    if low >= 0 and high <= whites[-1]:
        low, high = 0, min(white for white in whites if white >= high)
    return (values.astype(np.float32) - low) / (high - low or 1)


def _from_array(array: np.ndarray | Tensor) -> Image.Image:
    values = array.numpy(force=True) if isinstance(array, Tensor) else np.asarray(array)
    if values.ndim == 3 and values.shape[0] <= 4 and (isinstance(array, Tensor) or values.shape[2] > 4):
        values = values.transpose(1, 2, 0)
    if values.ndim not in (2, 3) or not values.size or np.atleast_3d(values).shape[2] > 4:
        raise InputError(f"its shape is {values.shape}; give height x width, with at most 4 channels")
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.dtype != np.uint8:
        values = _unit_range(values)
        if values.ndim == 3:  # Pillow holds colour in 8 bits only
            values = (values * 255).round().astype(np.uint8)
    return Image.fromarray(values)
