"""A run's folder. The run owns what it wrote there and nothing else, and publishes all of its results or none."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from torchml.errors import InputError
from torchml.files.journal import (
    JOURNAL,
    METRICS,
    WORK_PREFIX,
    Journal,
    finished_files,
    move,
    only_copies,
    remove_empty_folders,
)
from torchml.files.logs import CHECKPOINT, is_checkpoint, logs_in

LOCK = ".torchml-lock"


class FolderBusyError(InputError):
    """Another run holds the folder's lock."""


class RunFolder:
    """Results gather in a hidden folder, and nothing of an earlier run changes until `publish`.

    Args:
        path: The folder, which may hold the user's own files.
        inputs: The files and folders that the run reads.
        overwrite: Replace the run that is there.
        resume: Go on with the interrupted run that is there.
    """

    def __init__(self, path: Path, inputs: Sequence[Path] = (), overwrite: bool = False, resume: bool = False) -> None:
        self.path, self.inputs = path, inputs
        self.overwrite, self.resume = overwrite, resume

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder for one run. If the block fails, only a checkpoint and its logs remain of it."""
        with _created(self.path), _locked(self.path):
            unfinished = self._recover()
            self._finished = finished_files(self.path)
            self._check_permission(unfinished)
            self._check_copies()
            earlier = unfinished or Journal()
            self._check_inputs(self._finished | set(earlier.logs))

            self._work = WORK_PREFIX + secrets.token_hex(4)
            self._used: dict[str, str] = {}
            self._journal = Journal(self._work, logs=earlier.logs)
            if self.resume:
                self._journal.log_dirs = dict(earlier.log_dirs)
            self._journal.present = sorted(self._logs_in(self._journal.log_dirs.values()))
            try:
                self._journal.write(self.path)
                self.staging.mkdir(parents=True)
                yield
            except BaseException as error:
                self._abandon(unfinished, interrupted=not isinstance(error, Exception))
                raise

    @property
    def staging(self) -> Path:
        """Where the results are written, under the names that they will have."""
        return self.path / self._work / "new"

    @property
    def has_logs(self) -> bool:
        return bool(self._used)

    def has_checkpoint(self) -> bool:
        return self._journal.has_checkpoint(self.path)

    def require_free(self, name: str) -> None:
        if obstacle := self._obstacle(name):
            raise InputError(f"{obstacle} exists, and no run of torchml wrote it: move it away, or give another --out")

    def spare_name(self, name: str) -> str:
        """For a file that no program looks for by name: `name`, or another if the user has a file called so."""
        return f"torchml-{name}" if self._obstacle(name) else name

    def log_dir(self, home: str) -> Path:
        """The folder for a fit's logs: `home`, or a new one in it while anything else is there."""
        if home not in self._used:
            self.require_free(f"{home}/*")
            log_dir = self._journal.checkpointed(self.path, home) or self._free_log_dir(home)
            self._used[home] = self._journal.log_dirs[home] = log_dir
            self._journal.write(self.path)
        return self.path / self._used[home]

    def publish(self, write_metrics: Callable[[Path, dict[str, list[str]]], None]) -> None:
        """Put the results and logs in place of the earlier run's. The metrics list them, and so come last."""
        staging = self.staging
        results = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
        for name in [*results, METRICS]:
            self.require_free(name)
        checkpoints = set(filter(is_checkpoint, self._current_logs()))  # they stay until the results stand
        logs = self._current_logs() - checkpoints
        outdated = (self._finished | set(self._journal.logs) | checkpoints) - logs
        places = self._places_of(logs, outdated)
        write_metrics(staging / METRICS, {"results": results, "logs": sorted(places.values())})

        leaving = sorted((name for name in outdated if (self.path / name).exists()), key=lambda name: name != METRICS)
        moves = [(name, f"{self._work}/old/{number}") for number, name in enumerate(leaving)]
        moves += [(name, place) for name, place in places.items() if name != place]
        moves += [(f"{self._work}/new/{name}", name) for name in [*results, METRICS]]
        self._make(moves)

        self._advance(Journal(self._work))  # from here on, the results stand
        self._journal.remove_work(self.path)
        remove_empty_folders(self.path, [*leaving, *places])
        (self.path / JOURNAL).unlink()

    def _obstacle(self, name: str) -> Path | None:
        """What the user has under this name, or in place of one of its folders."""
        for candidate in [Path(name), *Path(name).parents[:-1]]:
            path = self.path / candidate
            # Files behind a link lie outside the folder, where no later run would remove or resume them.
            may_enter = candidate != Path(name) and path.is_dir() and not path.is_symlink()
            if os.path.lexists(path) and not may_enter and candidate.as_posix() not in self._finished:
                return path
        return None

    def _advance(self, journal: Journal) -> None:
        journal.write(self.path)
        self._journal = journal

    def _make(self, moves: list[tuple[str, str]]) -> None:
        self._advance(replace(self._journal, moves=moves))
        for source, target in moves:
            try:
                move(self.path, source, target)
            except PermissionError as error:
                name = target if source.startswith(self._work) else source
                raise InputError(
                    f"{self.path / name} cannot be replaced, so the folder is left as it was: "
                    "close the program that has it open, or give another --out"
                ) from error

    def _recover(self) -> Journal | None:
        """The journal of an unfinished run, after clearing up for it if it was killed."""
        for half_written in self.path.glob(f".{JOURNAL}.*.partial"):
            half_written.unlink()
        journal = Journal.read(self.path, self.resume)
        if journal and journal.work:
            journal.undo_moves(self.path)
            journal.remove_work(self.path)
            journal = self._at_rest(journal)
            journal.write(self.path)
        return journal

    def _at_rest(self, journal: Journal) -> Journal:
        logs = set(journal.logs) | journal.new_logs(self.path)
        return Journal(log_dirs=journal.log_dirs, logs=sorted(name for name in logs if (self.path / name).exists()))

    def _abandon(self, earlier: Journal | None, interrupted: bool) -> None:
        journal = self._journal
        journal.undo_moves(self.path)
        journal.remove_work(self.path)
        if journal.has_checkpoint(self.path):
            self._at_rest(journal).write(self.path)
            return
        logs = journal.new_logs(self.path)
        for name in logs:
            with suppress(OSError):
                (self.path / name).unlink()
        remove_empty_folders(self.path, [*logs, *(f"{log_dir}/{CHECKPOINT}" for log_dir in self._used.values())])
        if earlier:
            earlier.write(self.path)
        elif interrupted and self._finished:
            Journal().write(self.path)  # it was told to overwrite, which holds for its --resume
        else:
            (self.path / JOURNAL).unlink(missing_ok=True)

    def _check_permission(self, unfinished: Journal | None) -> None:
        if self.overwrite or (self.resume and unfinished):
            return
        if unfinished and unfinished.has_checkpoint(self.path):
            raise InputError(
                f"{self.path} holds an interrupted run: repeat its command with --resume, "
                "or give --overwrite or another --out"
            )
        if self._finished:
            raise InputError(f"{self.path} holds a finished run's results: give another --out, or --overwrite")

    def _check_copies(self) -> None:
        if names := only_copies(self.path):
            raise InputError(
                f"{self.path / names[0]} is one of {len(names):,} sorted files whose originals are gone or differ, and "
                "they would be lost: move them out of the run's folder, or give another --out"
            )

    def _check_inputs(self, replaced: set[str]) -> None:
        """Refuse to replace a file that is an input, or lies in one. Links and spelling do not hide that."""
        inputs = {_identity(path): path for path in self.inputs if path.exists()}
        for name in sorted(replaced):
            if (self.path / name).is_symlink():  # the link goes, and what it leads to stays
                continue
            for place in [Path(name), *Path(name).parents]:
                if (self.path / place).exists() and (found := inputs.get(_identity(self.path / place))):
                    raise InputError(
                        f"{found} is an input, and would be replaced with the run in {self.path}: give another --out"
                    )

    def _free_log_dir(self, home: str) -> str:
        if not any((self.path / home).glob("*")):
            return home
        others = (f"{home}/torchml-{number}" for number in count(2))
        return next(log_dir for log_dir in others if not os.path.lexists(self.path / log_dir))

    def _logs_in(self, log_dirs: Iterable[str]) -> set[str]:
        return {name for log_dir in log_dirs for name in logs_in(self.path, log_dir)}

    def _current_logs(self) -> set[str]:
        """What this run has logged, in this attempt and in those that it resumed."""
        the_users = set(self._journal.present or ()) - set(self._journal.logs)
        return self._logs_in(self._used.values()) - the_users

    def _places_of(self, logs: set[str], outdated: set[str]) -> dict[str, str]:
        """Where each log ends up: in its home, unless the user has logs there."""
        places = {name: name for name in logs}
        for home, log_dir in self._used.items():
            if logs_in(self.path, home) <= outdated:
                places |= {name: home + name.removeprefix(log_dir) for name in logs & logs_in(self.path, log_dir)}
        return places


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Create the folder, and take it away again if it stays empty."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give --out a folder")
    created = [path for path in [folder, *folder.parents] if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when a process dies, so a killed run never blocks the next."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise FolderBusyError(f"another run is writing to {folder}: give another --out") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes no open file, and there the library removes it
            (folder / LOCK).unlink()
        lock.release()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
