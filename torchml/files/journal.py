"""What a run has written in its folder, kept on disk so that a later run knows it from the user's files.

Files are named from the run's folder, with forward slashes.
"""

import filecmp
import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from torchml.errors import InputError
from torchml.files.atomic import atomic
from torchml.files.logs import CHECKPOINT, TENSORBOARD, is_format1, logs_in

METRICS = "metrics.json"
ORIGINALS = "originals"  # in the metrics: pairs of a result, and the user's file that it is a copy of or a link to
JOURNAL = ".torchml-unfinished.json"
WORK_PREFIX = ".torchml-work-"


def finished_files(folder: Path) -> set[str]:
    """The files of the run that finished in `folder`, as its metrics list them. Empty if there was none."""
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
        command, names = metrics["command"], {METRICS, *metrics["results"]}
        if "logs" in metrics:
            names |= set(metrics["logs"])
        elif command != "apply":  # version 0.1.0 did not list its logs
            names |= logs_in(folder, TENSORBOARD)
        return {name for name in names if _is_inside(folder, name) and (folder / name).is_file()}
    except (OSError, ValueError, LookupError, TypeError):  # absent, or the user's own
        return set()


def only_copies(folder: Path) -> list[str]:
    """The user's files that the run in `folder` copied, and of which no equal original is left."""
    results = finished_files(folder)
    pairs = json.loads((folder / METRICS).read_bytes()).get(ORIGINALS, []) if results else []
    return [name for name, original in pairs if name in results and not _is_spare(folder / name, Path(original))]


def _is_spare(copy: Path, original: Path) -> bool:
    if copy.is_symlink():
        return True
    return original.is_file() and original.resolve() != copy.resolve() and filecmp.cmp(copy, original)


def holds_a_run(folder: Path) -> bool:
    return (folder / JOURNAL).exists() or bool(finished_files(folder))


@dataclass
class Journal:
    """The state of a run that has not finished. Each step is written down before it is taken."""

    work: str | None = None  # the hidden folder where results gather
    log_dirs: dict[str, str] = field(default_factory=dict)  # where logs belong, and where they are for now
    logs: list[str] = field(default_factory=list)  # of earlier attempts
    present: list[str] | None = None  # during an attempt: the logs that were in `log_dirs` before it
    moves: list[tuple[str, str]] = field(default_factory=list)  # that publish the results

    @classmethod
    def read(cls, folder: Path, resuming: bool = False) -> Self | None:
        path = folder / JOURNAL
        if not path.exists():
            if resuming and is_format1(folder / TENSORBOARD / CHECKPOINT):  # version 0.1.0 kept no journal
                return cls(log_dirs={TENSORBOARD: TENSORBOARD}, logs=sorted(logs_in(folder, TENSORBOARD)))
            return None
        try:
            journal = cls(**json.loads(path.read_bytes()))
            journal._check(folder)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: delete it, or give another --out") from error
        return journal

    def write(self, folder: Path) -> None:
        with atomic(folder / JOURNAL) as temporary:
            temporary.write_text(json.dumps(asdict(self), indent=1))

    def checkpointed(self, folder: Path, home: str) -> str | None:
        """The folder with the checkpoint of the fit whose logs belong in `home`, if it has one."""
        log_dir = self.log_dirs.get(home)
        return log_dir if log_dir and (folder / log_dir / CHECKPOINT).exists() else None

    def has_checkpoint(self, folder: Path) -> bool:
        return any(self.checkpointed(folder, home) for home in self.log_dirs)

    def new_logs(self, folder: Path) -> set[str]:
        """What the latest attempt has logged."""
        if self.present is None:
            return set()
        return {name for log_dir in self.log_dirs.values() for name in logs_in(folder, log_dir)} - set(self.present)

    def undo_moves(self, folder: Path) -> None:
        """Take back as many of `moves` as were made."""
        if not self.moves:
            return
        for source, target in reversed(self.moves):
            if (folder / target).exists() and not (folder / source).exists():
                move(folder, target, source)
        remove_empty_folders(folder, [target for _, target in self.moves])
        self.moves = []
        self.write(folder)

    def remove_work(self, folder: Path) -> None:
        if self.work:
            shutil.rmtree(folder / self.work, ignore_errors=True)

    def _check(self, folder: Path) -> None:
        """A folder may come from somebody else, so its journal must not lead us out of it."""
        names = [*self.logs, *self.log_dirs.values(), *(name for pair in self.moves for name in pair)]
        if not all(_is_inside(folder, name) for name in names):
            raise ValueError("it names a file outside the folder")
        if self.work and not (self.work.startswith(WORK_PREFIX) and Path(self.work).name == self.work):
            raise ValueError("its work folder is not ours")


def move(folder: Path, source: str, target: str) -> None:
    (folder / target).parent.mkdir(parents=True, exist_ok=True)
    (folder / source).replace(folder / target)


def remove_empty_folders(folder: Path, names: Iterable[str]) -> None:
    """Remove the folders that these files were in, if nothing is left in them."""
    parents = {parent for name in names for parent in Path(name).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def _is_inside(folder: Path, name: str) -> bool:
    return (folder / name).parent.resolve().is_relative_to(folder.resolve()) and Path(name).name != ".."
