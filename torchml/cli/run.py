"""A command's run: its settings, and the folder where its results appear."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from torchml.reports import Report

CHECKPOINT = Path("tensorboard", "checkpoint.ckpt")
METRICS = "metrics.json"
MODEL = "model.safetensors"


@dataclass
class Run:
    """Results gather in a hidden folder and move into `out` together, so a failed run spoils nothing."""

    out: Path | None = None
    overwrite: bool = False
    accelerator: str = "auto"
    devices: int = 1
    seed: int = 0
    resume: bool = False
    metrics: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def start(self, command: str) -> Iterator["Run"]:
        self.command = command
        self.folder = Path(self.out) if self.out else self._default_folder()
        self.log_dir = self.folder / CHECKPOINT.parent
        if not is_first_process():
            with tempfile.TemporaryDirectory() as unused:
                self._staging = Path(unused)
                yield self
            return

        self._refuse_to_overwrite()
        created = [folder for folder in [self.log_dir, self.folder, *self.folder.parents] if not folder.exists()]
        earlier_logs = set(self.log_dir.rglob("*"))
        self._staging = self.folder / ".partial"
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(parents=True)
        try:
            yield self
            self._publish(earlier_logs)
        except BaseException:
            if not (self.folder / CHECKPOINT).exists():
                _remove(set(self.log_dir.rglob("*")) - earlier_logs)
            raise
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
            _remove(created)
        say(f"Results are in {self.folder}")
        if self.log_dir.exists() and command != "apply":
            say(f"See the training with: {tensorboard_command(self.log_dir)}")

    def fit(self, model: Any, data: Any, **options: Any) -> Any:
        """`torchml.fit` with this run's settings."""
        from torchml.training.fit import fit

        settings: dict[str, Any] = {"seed": self.seed, "accelerator": self.accelerator, "devices": self.devices}
        settings |= {"log_dir": self.log_dir, "resume": self.resume} | options
        return fit(model, data, **settings)

    def path(self, name: str) -> Path:
        """Where to write the result that will be `name` in the run's folder."""
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, report: "Report") -> None:
        """Save a report's files, keep its metrics, and print its findings."""
        if is_first_process():
            report.save(self._staging)
            self.metrics.update(report.metrics)
            say(str(report))

    def save_model(self, model: Any, **notes: Any) -> None:
        from torchml.files.models import save

        if is_first_process():
            save(model, self.path(MODEL), command=self.command, **notes)

    def save_csv(self, name: str, frames: "DataFrame | Iterable[DataFrame]") -> None:
        from torchml.files.results import write_csv

        if is_first_process():
            write_csv(self.path(name), frames)

    def save_figure(self, name: str, figure: "Figure") -> None:
        from torchml.plots import save

        if is_first_process():
            save(figure, self.path(name))

    def _default_folder(self) -> Path:
        """The first free one of runs/ica, runs/ica-2, ..., or the last one used, to resume or overwrite."""
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise InputError("several processes must agree on a folder: give --out")
        folders, last = numbered_folders(self.command), None
        while (folder := next(folders)).exists():
            last = folder
        return last if last and (self.resume or self.overwrite) else folder

    def _refuse_to_overwrite(self) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file: give --out a folder")
        interrupted = (self.folder / CHECKPOINT).exists()
        if self.overwrite or (interrupted and self.resume):
            return
        if interrupted:
            raise InputError(f"{self.folder} holds an interrupted run: give --resume, --overwrite or another --out")
        if (self.folder / METRICS).exists() or (self.folder / MODEL).exists():
            raise InputError(f"{self.folder} holds a finished run's results: give another --out, or --overwrite")

    def _publish(self, earlier_logs: set[Path]) -> None:
        from torchml.files.results import write_json

        names = sorted(p.relative_to(self._staging).as_posix() for p in self._staging.rglob("*") if p.is_file())
        write_json(self.path(METRICS), {"command": self.command, **self.metrics, "results": names})
        if not self.overwrite and (taken := [name for name in names if (self.folder / name).exists()]):
            raise InputError(f"{self.folder / taken[0]} exists already: give another --out, or --overwrite")
        outdated = self._earlier_results()
        for name in [*names, METRICS]:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).replace(self.folder / name)
        _remove(outdated - {self.folder / name for name in names})
        if not self.resume and self.command != "apply":
            _remove(path for path in earlier_logs if "tfevents" in path.name)

    def _earlier_results(self) -> set[Path]:
        """What an earlier run of this command wrote here. Other files in the folder are the user's."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            earlier = json.loads((self.folder / METRICS).read_text())
            if earlier["command"] == self.command:
                paths = {self.folder / name for name in earlier["results"]}
                return {path for path in paths if path.resolve().is_relative_to(self.folder.resolve())}
        return set()


def numbered_folders(command: str) -> Iterator[Path]:
    return (Path("runs", command + (f"-{n}" if n > 1 else "")) for n in count(1))


def tensorboard_command(folder: Path) -> str:
    """With its path if it is not on PATH, as in an environment that was not activated."""
    beside = shutil.which("tensorboard", path=Path(sys.executable).parent)
    program = beside if beside and not shutil.which("tensorboard") else "tensorboard"
    return shlex.join([program, "--logdir", str(folder)])


def _remove(paths: Iterable[Path]) -> None:
    """Remove these files, and those of these folders that are then empty."""
    for path in sorted(paths, reverse=True):
        with suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()
