"""Multichannel recordings as a table, a .npy or sound files, and results in the same format."""

import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from torchml.errors import InputError
from torchml.files.atomic import atomic
from torchml.files.options import Reading
from torchml.files.results import write_array, write_table
from torchml.files.rows import Rows, read_rows
from torchml.files.table import format_of, listed
from torchml.limits import require_memory

SOUNDS = (".wav", ".flac")
FULL_SCALE = 0.99


@dataclass
class Recording(Rows):
    rate: float | None = None
    subtype: str | None = None  # of a sound file's samples
    n_files: int = 1

    @property
    def suffix(self) -> str:
        form = format_of(self.path)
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
        import soundfile

        # Sources have no loudness of their own. Channels keep theirs unless they would clip.
        peaks = np.abs(signals).max(axis=0 if are_new else None)
        if are_new or peaks > 1:
            signals *= FULL_SCALE / np.maximum(peaks, np.finfo(np.float32).tiny)
        subtype = self.subtype if self.subtype in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE") else "PCM_16"
        files = {path: signals}
        if self.n_files > 1:
            files |= {path.with_stem(f"{path.stem}_{n}"): signal for n, signal in enumerate(signals.T)}
        for target, samples in files.items():
            encoded = io.BytesIO()  # libsndfile does not say why a write failed
            soundfile.write(encoded, samples, int(self.rate or 0), subtype, format=self.suffix[1:])
            with atomic(target) as temporary:
                temporary.write_bytes(encoded.getbuffer())


def read_recording(paths: Sequence[Path], reading: Reading, columns: Sequence[str] | None = None) -> Recording:
    """Read one file, or a sound file for each microphone. `columns` are those that a model was trained on."""
    if all(path.suffix.lower() in SOUNDS for path in paths):
        return _read_sounds(paths, columns)
    if len(paths) > 1:
        raise InputError("several files are for sound, one for each microphone: give one table or .npy")
    return Recording(**vars(read_rows(paths[0], reading, columns)))


def _read_sounds(paths: Sequence[Path], columns: Sequence[str] | None) -> Recording:
    import soundfile

    if columns and sorted(columns) == sorted(path.stem for path in paths):
        paths = sorted(paths, key=lambda path: columns.index(path.stem))
    sounds, rates = [], []
    for path in paths:
        try:
            with path.open("rb") as file, soundfile.SoundFile(file) as sound:
                require_memory(16 * sound.frames * sound.channels * len(paths), str(path), "cut it shorter")
                sounds.append(sound.read(dtype="float32", always_2d=True))
                rates.append(sound.samplerate)
                subtype = sound.subtype
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path} is not a sound file ({error.error_string}): save it as wav") from error
        if not len(sounds[-1]):
            raise InputError(f"{path} has no samples")
        if rates[-1] != rates[0]:
            raise InputError(f"{paths[0]} has {rates[0]} Hz and {path} has {rates[-1]} Hz: resample one")
    shortest, longest = min(map(len, sounds)), max(map(len, sounds))
    if shortest < longest:
        warnings.warn(f"the files have {shortest:,} to {longest:,} samples: cut to the shortest", stacklevel=2)
    values = np.hstack([sound[:shortest] for sound in sounds])
    names = [path.stem for path in paths]
    if len(set(names)) != values.shape[1]:
        names = [f"column_{position}" for position in range(values.shape[1])]
    if columns and len(columns) != len(names):
        raise InputError(f"the sound has {len(names)} channels, and the model was trained on {len(columns)}")
    return Recording(paths[0], values, names, None, rates[0], subtype, len(paths))
