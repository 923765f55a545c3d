"""Users' numeric inputs as rows that can be read in any order."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from torchml.channels import Channels, is_recording, read_channels
from torchml.errors import InputError
from torchml.loaders import Loaded, read_loader
from torchml.rows import CPU, Index, Rows, take

EXACT_IN_FLOAT32 = 2**24  # whole numbers up to this size
PICTURE_BLOCK = 2**21  # values in a block of pictures: a network makes many times as many from them


class Source(Rows):
    """One array, or several sequences end to end. Indexing gives float rows and never changes the input.

    Args:
        inputs: A tensor, array, DataFrame, Dataset, DataLoader, or MNE `Raw` or `Epochs`, or a list of them.
        any_shape: Whether a row may have several dimensions, as a picture has.
    """

    def __init__(self, inputs: Any, any_shape: bool = False) -> None:
        self.units: Sequence[float] = ()
        if is_recording(inputs):
            inputs = read_channels(inputs)
        if isinstance(inputs, Channels):
            given, self.columns, self.units = inputs
        else:
            given = list(inputs) if _is_list_of_sequences(inputs) else [inputs]
            self.columns = _column_names(given[0])
        if len(given) > 1 and len(set(self.columns)) == len(self.columns):
            given = [by_name(part, self.columns) for part in given]
        self.loaded: list[Loaded] = []
        parts = [self._array(part, any_shape) for part in given]
        shapes = sorted({tuple(part.shape[1:]) for part in parts})
        if len(shapes) > 1:
            raise InputError(f"the sequences have different numbers of features: {[shape[0] for shape in shapes]}")

        self.lengths = tuple(len(part) for part in parts)
        self.on_disk = any(isinstance(part, np.memmap) for part in parts)
        self.dtype = torch.float64 if any(map(_needs_float64, parts)) else torch.float32
        if len(parts) > 1 and not self.on_disk:
            parts = [torch.cat([self._rows(part, slice(None)) for part in parts])]
        self.parts = parts
        if len(shapes[0]) > 1:
            self.largest_block = max(PICTURE_BLOCK // max(math.prod(shapes[0]), 1), 1)

    @property
    def device(self) -> torch.device:
        return self.parts[0].device if isinstance(self.parts[0], Tensor) else CPU

    @property
    def held_on(self) -> torch.device | None:
        return self.device if not self.on_disk and _is_ready(self.parts[0]) else None

    @property
    def loader_labels(self) -> np.ndarray | None:
        """The y of a loader's (x, y)."""
        labels = [each.labels for each in self.loaded if each.labels is not None]
        return np.concatenate(labels) if len(labels) == len(self.lengths) else None

    @property
    def in_order(self) -> bool:
        """Whether the rows are in the caller's order, so that values for each row can be given beside them."""
        return all(each.in_order for each in self.loaded)

    def __getitem__(self, index: Index) -> Tensor:
        if len(self.parts) == 1:
            return self._rows(self.parts[0], index)
        if isinstance(index, slice):
            index = torch.arange(*index.indices(len(self)))
        pieces = []
        for part, end in zip(self.parts, self.ends, strict=True):
            start = end - len(part)
            inside = index[(index >= start) & (index < end)]
            pieces.append(self._rows(part, inside - start))
        return torch.cat(pieces)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process maps a file anew, and is not sent its contents."""
        parts = [_MappedFile(part) if _has_file(part) else part for part in self.parts]
        return vars(self) | {"parts": parts, "loaded": []}

    def _rows(self, part: Any, index: Index) -> Tensor:
        if isinstance(part, Tensor):
            return take(part, index).to(self.dtype).contiguous()
        if isinstance(index, slice):
            rows = part[index]
        elif part.flags.c_contiguous:
            rows = part.take(index.numpy(), axis=0)
        else:  # `take` is faster, but would first copy the whole of a strided array
            rows = part[index.numpy()]
        dtype = np.float64 if self.dtype == torch.float64 else np.float32
        shareable = rows.flags.carray and min(rows.strides) >= 0
        return torch.from_numpy(np.array(rows, dtype, order="C", copy=None if shareable else True))

    def _array(self, part: Any, any_shape: bool) -> Any:
        """A tensor or array of real numbers, with a row for each sample."""
        if isinstance(part, DataLoader | Dataset):
            self.loaded.append(read_loader(part, lambda batch: _loader_rows(batch, any_shape)))
            return self.loaded[-1].rows
        return _real_rows(part, any_shape)


def by_name(inputs: Any, names: Sequence[str]) -> Any:
    """A DataFrame or MNE recording, or each of a list of them, with just the columns `names`, in that order."""
    if not names:
        return inputs
    if is_recording(inputs):
        return read_channels(inputs, names)
    if isinstance(inputs, list | tuple) and inputs and _column_names(inputs[0]):
        return [by_name(frame, names) for frame in inputs]
    given = _column_names(inputs)
    if not given or given == list(names):
        return inputs
    positions = {name: position for position, name in enumerate(given)}
    if missing := [name for name in names if name not in positions]:
        raise InputError(f"the model was fitted on {len(names)} features, and the data lacks {missing}")
    return inputs.iloc[:, [positions[name] for name in names]]


def _column_names(part: Any) -> list[str]:
    is_frame = hasattr(part, "iloc") and hasattr(part, "columns")
    return [str(name) for name in part.columns] if is_frame else []


def _is_list_of_sequences(inputs: Any) -> bool:
    """A list of lists of numbers is one table, but a list of arrays is several sequences."""
    if not isinstance(inputs, list | tuple) or not inputs:
        return False
    first = inputs[0]
    return np.ndim(first) > 0 if hasattr(first, "shape") else np.ndim(first) == 2


def _real_rows(part: Any, any_shape: bool) -> Any:
    if hasattr(part, "iloc"):
        part = _frame_values(part.to_frame() if part.ndim == 1 else part)
    elif isinstance(part, np.ma.MaskedArray):
        part = np.ma.filled(part.astype(np.result_type(part, np.float32)), np.nan)
    elif hasattr(part, "toarray") or getattr(part, "layout", torch.strided) != torch.strided:
        raise InputError("the data is sparse: make it dense first")
    part = part.detach() if isinstance(part, Tensor) else _as_array(part)

    is_real = not part.is_complex() if isinstance(part, Tensor) else part.dtype.kind in "biuf"
    if not is_real:
        raise InputError(f"the data must be real numbers, but its type is {part.dtype}")
    if part.ndim == 0 or (part.ndim > 2 and not any_shape):
        remedy = ": to fit on pictures or feature maps, give the dim of their features" if part.ndim else ""
        raise InputError(f"the data must have shape (samples, features), not {tuple(part.shape)}{remedy}")
    return part[:, None] if part.ndim == 1 else part


def _as_array(part: Any) -> np.ndarray:
    try:
        array = np.asanyarray(part)
    except ValueError as error:
        raise InputError("the rows of the data have different lengths") from error
    if array.ndim == 0 and array.dtype.kind not in "biuf":
        kinds = "a tensor, array, DataFrame, Dataset or DataLoader"
        raise InputError(f"the data must be {kinds}, not a {type(part).__name__}")
    return array


def _loader_rows(batch: Any, any_shape: bool) -> np.ndarray:
    """One batch, in a type that holds every later batch too."""
    rows = _real_rows(batch, any_shape)
    if not isinstance(rows, Tensor):
        return rows
    return (rows.float() if rows.dtype == torch.bfloat16 else rows).cpu().numpy()


def _frame_values(frame: Any) -> np.ndarray:
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(f"column {name!r} holds {dtype}, not numbers: drop or encode it")
    has_float64 = any(dtype.kind == "f" and dtype.itemsize == 8 for dtype in frame.dtypes)
    if has_float64:
        return frame.to_numpy(np.float64, na_value=np.nan)
    whole_numbers = frame.iloc[:, [dtype.kind in "iu" for dtype in frame.dtypes]]
    is_large = whole_numbers.max().max() > EXACT_IN_FLOAT32 or whole_numbers.min().min() < -EXACT_IN_FLOAT32
    return frame.to_numpy(np.float64 if is_large else np.float32, na_value=np.nan)


def _needs_float64(part: Any) -> bool:
    """Whether the values are float64, or whole numbers that float32 would round."""
    is_float = part.is_floating_point() if isinstance(part, Tensor) else part.dtype.kind == "f"
    if is_float:
        return part.dtype.itemsize >= 8
    if part.dtype.itemsize < 4 or 0 in part.shape:
        return False
    if isinstance(part, Tensor) and not part.dtype.is_signed:  # torch has no extremes of wide unsigned types
        part = part.double()
    return max(-int(part.min()), int(part.max())) > EXACT_IN_FLOAT32


def _is_ready(part: Any) -> bool:
    """Whether blocks can be cut from it without a copy."""
    if isinstance(part, Tensor):
        return part.is_contiguous() and part.dtype in (torch.float32, torch.float64)
    return part.flags.carray and part.dtype in (np.float32, np.float64)


class _MappedFile:
    """Unpickles as the same view of the same file."""

    def __init__(self, part: np.memmap) -> None:
        whole: Any = part
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        offset = whole.offset + part.ctypes.data - whole.ctypes.data
        self.view = part.filename, part.shape, part.dtype, offset, part.strides

    def __reduce__(self) -> tuple[Any, ...]:
        return _map, self.view


def _map(path: str, shape: tuple[int, ...], dtype: np.dtype, offset: int, strides: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)


def _has_file(part: Any) -> bool:
    is_copy_on_write = getattr(part, "mode", None) == "c"
    return isinstance(part, np.memmap) and part.filename is not None and not is_copy_on_write
