"""The recordings that `torchml ica` and `torchml apply` are given: whose each is, and how it is read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchml import files
from torchml.cli.run import MODEL
from torchml.cli.terminal import say
from torchml.errors import InputError
from torchml.files.options import Reading

EEG_ENDINGS = (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".fif.gz")
HEADERS = {".vmrk": ".vhdr", ".eeg": ".vhdr", ".dat": ".vhdr", ".fdt": ".set"}  # of the files that come in sets
SOUND_ENDINGS = (".wav", ".flac")


def is_eeg(path: Path) -> bool:
    return path.name.lower().endswith(EEG_ENDINGS)


def subjects(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of each subject, under the name of its folder. One subject alone has no name and no folder."""
    paths = list(dict.fromkeys(map(_header_of, paths)))
    if len(paths) == 1 or all(path.suffix.lower() in SOUND_ENDINGS for path in paths):
        return {"": paths}
    for path in paths:
        path.stat()  # a misspelt name is told before the first fit
    for names in zip(*map(_names_of, paths), strict=False):
        if len({name.lower() for name in names}) == len(names):
            return {name: [path] for name, path in zip(names, paths, strict=True)}
    raise InputError("two of the files differ only in their endings, so their results would share a folder: rename one")


def model_for(path: Path, model_path: Path) -> Path:
    """The run's one model or, if it has one for each subject, that of the recording at `path`."""
    if model_path.exists():
        return model_path
    for name in _names_of(path):
        if (own := model_path.parent / name / MODEL).exists():
            return own
    raise InputError(f"{model_path.parent} has no model for {path}: give the folder of its subject, which is in there")


def read(paths: list[Path], reading: Reading, columns: Sequence[str] | None = None, montage: str | None = None) -> Any:
    if is_eeg(paths[0]):
        recording: Any = files.read_eeg(paths[0], reading, columns, montage)
    elif montage:
        raise InputError(f"--montage is for EEG files: {', '.join(EEG_ENDINGS)}")
    else:
        recording = files.read_recording(paths, reading, columns)
    say(recording.describe())
    return recording


def _header_of(path: Path) -> Path:
    """The file that MNE opens, if `path` is the data or the markers beside it."""
    header = path.with_suffix(HEADERS.get(path.suffix.lower(), path.suffix)) if path.suffix else path
    return header if header.exists() else path


def _names_of(path: Path) -> list[str]:
    """For a/b/c.edf: c, b_c and a_b_c. Subjects often have files of one name, in folders of their own."""
    *folders, name = Path(os.path.normpath(path.absolute())).parts[1:]
    parts = [*folders, Path(name.removesuffix(".gz")).stem]
    return ["_".join(parts[first:]) for first in reversed(range(len(parts)))]
