"""Users' numeric inputs as arrays of shape (samples, features) that can be read in any order."""

import tempfile
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

Index = slice | Tensor
SPOOL_BYTES = 2**28  # a DataLoader's rows stay in memory up to this size


class Source:
    """One array, or several sequences end to end. Indexing gives float rows and never changes the input."""

    def __init__(self, inputs: Any) -> None:
        sequences = isinstance(inputs, list | tuple) and inputs and np.ndim(inputs[0]) > 0
        sequences = sequences and (hasattr(inputs[0], "shape") or np.ndim(inputs[0]) == 2)
        parts = [_matrix(part) for part in (inputs if sequences else [inputs])]
        widths = sorted({part.shape[1] for part in parts})
        if len(widths) > 1:
            raise ValueError(f"the sequences have different numbers of features: {widths}")
        first = inputs[0] if sequences else inputs
        self.columns = [str(name) for name in getattr(first, "columns", [])]
        self.lengths = tuple(len(part) for part in parts)
        self.on_disk = any(isinstance(part, np.memmap) for part in parts)
        self.device = parts[0].device if isinstance(parts[0], Tensor) else torch.device("cpu")
        double = any(part.dtype in (torch.float64, "<f8", ">f8") for part in parts)
        self.dtype = torch.float64 if double else torch.float32
        if len(parts) > 1 and not self.on_disk:
            parts = [torch.cat([self._rows(part, slice(None)) for part in parts])]
        self.parts = parts
        first = parts[0]
        contiguous = first.is_contiguous() if isinstance(first, Tensor) else first.flags.carray
        self.ready = contiguous and not self.on_disk and str(first.dtype).endswith(("float32", "float64"))

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process maps a file anew, and is not sent its contents."""
        return vars(self) | {"parts": [_Mapped(part) if _has_file(part) else part for part in self.parts]}

    def __getitem__(self, index: Index) -> Tensor:
        if len(self.parts) == 1:
            return self._rows(self.parts[0], index)
        if isinstance(index, slice):
            index = torch.arange(*index.indices(sum(self.lengths)))
        pieces = [
            self._rows(part, index[(index >= end - len(part)) & (index < end)] - (end - len(part)))
            for part, end in zip(self.parts, accumulate(self.lengths), strict=True)
        ]
        return torch.cat(pieces)

    def _rows(self, part: Any, index: Index) -> Tensor:
        if isinstance(part, Tensor):
            return take(part, index).to(self.dtype).contiguous()
        if isinstance(index, slice):
            rows = part[index]
        else:  # `take` is faster, but would first copy the whole of a strided array
            rows = part.take(index.numpy(), axis=0) if part.flags.c_contiguous else part[index.numpy()]
        dtype = np.float64 if self.dtype == torch.float64 else np.float32
        shareable = rows.flags.carray and min(rows.strides) >= 0
        return torch.from_numpy(np.array(rows, dtype, order="C", copy=None if shareable else True))


class _Mapped:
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
    return isinstance(part, np.memmap) and part.filename is not None and part.mode != "c"


def take(rows: Tensor, index: Index) -> Tensor:
    """`rows[index]`; `index_select` copies whole rows, where indexing goes value by value."""
    return rows[index] if isinstance(index, slice) else rows.index_select(0, index.to(rows.device))


def _matrix(part: Any) -> Any:
    if isinstance(part, DataLoader):
        part = _spool(part)
    elif hasattr(part, "iloc"):
        part = _numbers(part.to_frame() if part.ndim == 1 else part)
    elif isinstance(part, np.ma.MaskedArray):
        part = np.ma.filled(part.astype(np.result_type(part, np.float32)), np.nan)
    elif hasattr(part, "toarray") or getattr(part, "layout", torch.strided) != torch.strided:
        raise ValueError("the data is sparse: make it dense first")
    part = part.detach() if isinstance(part, Tensor) else np.asanyarray(part)
    if part.is_complex() if isinstance(part, Tensor) else part.dtype.kind not in "biuf":
        raise ValueError(f"the data must be real numbers, but its type is {part.dtype}")
    if part.ndim not in (1, 2):
        raise ValueError(f"the data must have shape (samples, features), not {tuple(part.shape)}")
    return part[:, None] if part.ndim == 1 else part


def _numbers(frame: Any) -> np.ndarray:
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} holds {dtype}, not numbers: drop or encode it")
    double = any(dtype.kind == "f" and dtype.itemsize == 8 for dtype in frame.dtypes)
    return frame.to_numpy(np.float64 if double else np.float32, na_value=np.nan)


def _spool(loader: Iterable[Any]) -> np.ndarray:
    """Read a loader once, into memory or, past `SPOOL_BYTES`, a nameless temporary file.

    Training makes many passes and draws samples. A loader is slow at the one and cannot do the other.
    """
    first = None
    with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as file, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # a shuffling loader gives the same order each time
        for batch in loader:
            rows = Source(batch[0] if isinstance(batch, list | tuple) else batch)[:].cpu().numpy()
            first = rows if first is None else first
            if rows.shape[1] != first.shape[1]:
                raise ValueError(f"the loader gave {first.shape[1]} features, then {rows.shape[1]}")
            file.write(rows.astype(first.dtype, copy=False).data)
        if first is None or not (size := file.tell()):
            raise ValueError("the loader gave no rows")
        file.seek(0)
        if size > SPOOL_BYTES:
            return np.memmap(file, first.dtype, "r").reshape(-1, first.shape[1])  # type: ignore[call-overload]
        return np.frombuffer(file.read(), first.dtype).reshape(-1, first.shape[1])
