"""Multichannel recordings as a table, a .npy or sound files, and results in the same format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.arrays import write_array
from torchml.files.formats import format_of
from torchml.files.names import listed
from torchml.files.options import Reading
from torchml.files.results import write_table
from torchml.files.rows import Rows, read_rows
from torchml.files.sounds import FLAC_CHANNELS, FULL_SCALE, Sound, read_sounds, write_sound

SOUNDS = (".wav", ".flac")


@dataclass
class Recording(Rows):
    rate: float | None = None
    subtype: str | None = None  # of a sound file's samples
    n_files: int = 1

    @property
    def suffix(self) -> str:
        form = format_of(self.path)
        if form == ".flac" and (len(self.names) > FLAC_CHANNELS or self.subtype in ("PCM_32", "FLOAT", "DOUBLE")):
            return ".wav"
        return {"": ".txt", ".xlsm": ".xlsx", ".json": ".jsonl"}.get(form, form)

    def describe(self) -> str:
        if self.subtype is None:
            return super().describe()
        source = self.path if self.n_files == 1 else f"{self.n_files} files"
        read = f"Read {len(self.values):,} samples at {self.rate:g} Hz from {source}"
        return f"{read}\n  used ({len(self.names)}): {listed(self.names)}"

    def write(self, path: Path, blocks: Iterable[np.ndarray], names: Sequence[str] | None = None) -> None:
        """Write new signals called `names`, or else new values for the recording's own channels."""
        if self.subtype is not None:
            self._write_sound(path, np.concatenate(list(blocks)), are_new=names is not None)
        elif self.table is None:
            write_array(path, blocks, len(self.values))
        else:
            has_header = self.table.has_header or self.suffix == ".csv"
            write_table(path, self._frames(blocks, names), has_header)

    def _frames(self, blocks: Iterable[np.ndarray], names: Sequence[str] | None) -> Iterable[pd.DataFrame]:
        assert self.table is not None
        start = 0
        for block in blocks:
            results = dict(zip(names or self.names, block.T, strict=True))
            frame = self.table.beside(results, slice(start, start + len(block)), without=self.names)
            yield frame if names else frame[self.table.names]
            start += len(block)

    def _write_sound(self, path: Path, signals: np.ndarray, are_new: bool) -> None:
        if are_new:  # sources have no loudness of their own
            peaks = np.nanmax(np.abs(signals), axis=0)
            signals *= FULL_SCALE / np.maximum(peaks, np.finfo(np.float32).tiny)
        files = {path: signals}
        if self.n_files > 1:
            files |= {path.with_stem(f"{path.stem}_{n}"): signal for n, signal in enumerate(signals.T)}
        for target, samples in files.items():
            write_sound(target, Sound(samples, int(self.rate or 0), str(self.subtype)))


def read_recording(paths: Sequence[Path], reading: Reading, columns: Sequence[str] | None = None) -> Recording:
    """Read one file, or a sound file for each microphone. `columns` are those that a model was trained on."""
    if all(path.suffix.lower() in SOUNDS for path in paths):
        return _read_sounds(paths, columns)
    if len(paths) > 1:
        raise InputError("several files are for sound, one for each microphone: give one table or .npy")
    return Recording(**vars(read_rows(paths[0], reading, columns, gaps=True, keep_empty=True)))


def _read_sounds(paths: Sequence[Path], columns: Sequence[str] | None) -> Recording:
    if columns and sorted(columns) == sorted(path.stem for path in paths):
        paths = sorted(paths, key=lambda path: columns.index(path.stem))
    values, rate, subtype = read_sounds(list(paths))
    names = [path.stem for path in paths]
    if len(set(names)) != values.shape[1]:
        names = [f"column_{position}" for position in range(values.shape[1])]
    if columns and len(columns) != len(names):
        raise InputError(f"the sound has {len(names)} channels, and the model was trained on {len(columns)}")
    return Recording(paths[0], values, names, None, rate, subtype, len(paths))
