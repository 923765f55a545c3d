"""Which files of a TensorBoard folder a fit writes. Users keep logs of their own in such folders too."""

import zipfile
from pathlib import Path

TENSORBOARD = "tensorboard"
CHECKPOINT = "checkpoint.ckpt"

_PROJECTOR = "[0-9][0-9][0-9][0-9][0-9]*/**"  # a folder for each step, and below it one for each tag
_CHECKPOINTS = (CHECKPOINT, f".{CHECKPOINT}.*.partial")
LOGS = (
    *_CHECKPOINTS,
    "events.out.tfevents.*",
    "hparams.yaml",
    "projector_config.pbtxt",
    f"{_PROJECTOR}/tensors.tsv",
    f"{_PROJECTOR}/metadata.tsv",
    f"{_PROJECTOR}/sprite.png",
)


def logs_in(folder: Path, log_dir: str) -> set[str]:
    """The files in `log_dir` that a fit might have written. Both it and they are named from `folder`."""
    paths = (path for pattern in LOGS for path in (folder / log_dir).glob(pattern))
    return {path.relative_to(folder).as_posix() for path in paths}


def is_checkpoint(name: str) -> bool:
    return any(map(Path(name).match, _CHECKPOINTS))


def is_format1(checkpoint: Path) -> bool:
    """Whether version 0.1.0 wrote this file."""
    return has_setting(checkpoint, "the data's checksum")


def has_setting(checkpoint: Path, name: str) -> bool:
    """Whether a checkpoint has a setting of this name, such as "SOM.epochs", told without unpickling anything."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return name.encode() in archive.read("archive/data.pkl")
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
