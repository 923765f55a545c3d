"""wav and FLAC files, read whole and written at their own scale."""

import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from torchml.errors import InputError
from torchml.files.atomic import atomic
from torchml.limits import require_memory

FULL_SCALE = 0.99
FLAC_CHANNELS = 8  # the most that the format holds
WAV_BYTES = 2**32 - 2**16  # a wav's header counts in 32 bits; RF64 is a wav with 64
OPEN_ENDED = 2**31 - 2**16  # a program that streams a wav states a size at least this large
BYTES_PER_VALUE = 16  # the sound, its sources and two working copies, in float32
SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}


class Sound(NamedTuple):
    samples: np.ndarray  # (samples, channels)
    rate: int
    subtype: str


def read_sounds(paths: list[Path]) -> Sound:
    """The channels of all the files, side by side."""
    first, *others = sounds = [_read(path, len(paths)) for path in paths]
    for path, sound in zip(paths[1:], others, strict=True):
        if sound.rate != first.rate:
            raise InputError(f"{paths[0]} has {first.rate} Hz and {path} has {sound.rate} Hz: resample one")
        if len(sound.samples) != len(first.samples):
            problem = f"{paths[0]} has {len(first.samples):,} samples and {path} has {len(sound.samples):,}"
            raise InputError(f"{problem}: cut them to the same stretch")
    finest = max((sound.subtype for sound in sounds), key=lambda subtype: SAMPLE_BYTES.get(subtype, 0))
    return Sound(np.hstack([sound.samples for sound in sounds]), first.rate, finest)


def _read(path: Path, n_files: int) -> Sound:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            if sound.format in ("WAV", "WAVEX", "RF64"):
                _require_whole(path, sound)
            require_memory(BYTES_PER_VALUE * sound.frames * sound.channels * n_files, str(path), "cut it shorter")
            samples = sound.read(dtype="float32", always_2d=True)
            if len(samples) < sound.frames:
                raise InputError(f"{path} is cut short: copy it again")
            if not len(samples):
                raise InputError(f"{path} has no samples")
            return Sound(samples, sound.samplerate, sound.subtype)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is not a sound file, or not whole ({error.error_string}): save it as wav") from error


def _require_whole(path: Path, sound: soundfile.SoundFile) -> None:
    """libsndfile reads as much as both the header and the file have, and tells of a difference only in its log."""
    size = path.stat().st_size
    if size > WAV_BYTES and sound.format != "RF64":
        raise InputError(f"{path} is above the 4 GB that a plain wav can count: save it as RF64 wav, or in parts")
    stated = re.search(r"^\s*(?:data|Data size) : (\d+)", sound.extra_info, re.M)
    if stated and size < int(stated[1]) and (int(stated[1]) < OPEN_ENDED or sound.format == "RF64"):
        raise InputError(f"{path} is cut short: copy it again, or save what is left of it as a new wav")


def write_sound(path: Path, sound: Sound) -> None:
    """Samples beyond full scale make a wav a float one. FLAC has no floats, so there they are turned down."""
    samples, form = np.nan_to_num(sound.samples), path.suffix[1:].upper()
    subtype = sound.subtype if sound.subtype in SAMPLE_BYTES else "PCM_16"
    peak = np.abs(samples).max()
    if peak > 1 and form == "FLAC":
        warnings.warn(f"{path.name} is turned down by {peak / FULL_SCALE:.3g}, or it would clip", stacklevel=2)
        samples *= FULL_SCALE / peak
    elif peak > 1 and subtype.startswith("PCM"):
        subtype = "FLOAT"
    if form == "WAV" and samples.size * SAMPLE_BYTES[subtype] > WAV_BYTES:
        form = "RF64"
    encoded = io.BytesIO()  # libsndfile does not say why a write failed
    soundfile.write(encoded, samples, sound.rate, subtype, format=form)
    with atomic(path) as temporary:
        temporary.write_bytes(encoded.getbuffer())
