"""A command's run: its settings, its fits, and the results that it hands to its folder."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import torchml
from torchml import files, reports
from torchml.cli.config import CONFIG, Config
from torchml.cli.terminal import WARNING, is_distributed, is_first_process, say, tensorboard_command, transcript
from torchml.errors import CheckpointError, InputError
from torchml.files.journal import METRICS, Journal
from torchml.files.logs import CHECKPOINT, TENSORBOARD
from torchml.files.options import DEFAULT, Reading

MODEL = "model.safetensors"
PAGE = "report.html"
WORTH_KEEPING = 2.0  # seconds of training. Less is soon repeated, and a checkpoint costs a reading of the data.


@dataclass
class Run:
    """What a command is given to fit and write with. Inside `start`, nothing is visible until all is written."""

    out: Path | None = None
    overwrite: bool = False
    accelerator: str = "auto"
    devices: int = 1
    seed: int = 0
    resume: bool = False
    config: Config = field(default_factory=Config)
    reading: Reading = DEFAULT  # which a saved model remembers
    metrics: dict[str, Any] = field(default_factory=dict)
    name: str = ""  # of a part

    @contextmanager
    def start(self, command: str) -> Iterator["Run"]:
        self.command = command
        self._parts: list[Run] = []
        self._owned: files.RunFolder | None = None
        if not is_first_process():
            with tempfile.TemporaryDirectory() as unused:
                self.folder, self._staging = next(self._folders()), Path(unused)
                yield self
            return

        with self._telling_how_to_resume(), self._opened() as owned, transcript() as said:
            self.folder, self._staging, self._owned = owned.path, owned.staging, owned
            page, config = owned.spare_name(PAGE), owned.spare_name(CONFIG)
            for name in [METRICS, page, config] if command == "apply" else [METRICS, page, config, MODEL]:
                owned.require_free(name)  # now, and not after an hour of training
            yield self
            self._finish(said, page, config)
            owned.publish(self._write_metrics)
        say(f"Results are in {self.folder}; open {page} there")
        if owned.has_logs:
            say(f"See the training with: {tensorboard_command(self.folder / TENSORBOARD)}")

    def part(self, name: str) -> "Run":
        """A run within this one, such as one subject's, with a subfolder of results and a checkpoint of its own."""
        part = replace(self, metrics={}, name=name)
        part.command, part.folder, part._owned = self.command, self.folder / name, self._owned
        part._staging = self._staging / name
        self._parts.append(part)
        return part

    def fit(self, model: Any, data: Any, validation: Any = None, **options: Any) -> Any:
        """`torchml.fit` with this run's settings, after the model has taken the user's arguments for it."""
        self.config.configure(model)
        settings: dict[str, Any] = {"seed": self.seed, "accelerator": self.accelerator, "devices": self.devices}
        settings |= {"distributed": is_distributed(), **options}
        if "log_dir" not in settings:
            settings["log_dir"], settings["resume"] = self._log_dir()
            settings["keep_checkpoint_after"] = WORTH_KEEPING  # publishing the results deletes it
        try:
            torchml.fit(model, data, validation=validation, **settings)
        except CheckpointError as error:
            remedy = "resume with the data and options of the interrupted run, or give --overwrite in place of --resume"
            raise InputError(f"{error.cause}: {remedy}") from error
        if is_first_process():
            model.to(self.device())  # `fit` hands it back on the data's device, and the results are yet to be computed
        if validation is not None and is_first_process():
            self._measure(model, validation)
        return model

    def resumed_checkpoint(self) -> Path | None:
        """The file from which `fit` will go on, if any."""
        if not self.resume:
            return None
        log_dir, _ = self._log_dir()
        return log_dir / CHECKPOINT if (log_dir / CHECKPOINT).exists() else None

    def device(self) -> str:
        """Where a trained model should work."""
        from torchml.accelerators import uses_cuda  # here, so that --help does not wait for torch

        return "cuda" if uses_cuda(self.accelerator) else "cpu"

    def path(self, name: str) -> Path:
        """Where to write the result that will be `name` in the run's folder."""
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, report: "reports.Report") -> None:
        """Save a report's files, keep its metrics, print its findings, and show it all in report.html."""
        if is_first_process():
            report.save_onto(self._page)
            self.metrics.update(report.metrics)
            for finding in report.findings:
                say(finding)

    def save_model(self, model: Any, **notes: Any) -> None:
        if is_first_process():
            files.save(model, self.path(MODEL), command=self.command, reading=self.reading.to_json(), **notes)

    def _measure(self, model: Any, validation: Any) -> None:
        measures = torchml.measure(model, validation, seed=self.seed)
        self.metrics.update({f"val_{name}": value for name, value in measures.items()})
        listed = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in measures.items())
        say(f"On the left-out data: {listed}")

    @cached_property
    def _page(self) -> "reports.Page":
        return reports.Page(self._staging)

    def _folders(self) -> Iterator[Path]:
        """The folders that this run may take, in order."""
        if self.out:
            return iter([Path(self.out)])
        if is_distributed():
            raise InputError("several processes must agree on a folder: give --out")
        used = list(takewhile(Path.exists, numbered_folders(self.command)))
        if self.resume:
            used = [folder for folder in used if Journal.read(folder, resuming=True)] or used
        if used and (self.resume or self.overwrite):
            return iter(used[-1:])
        return (folder for folder in numbered_folders(self.command) if not folder.exists())

    @contextmanager
    def _opened(self) -> Iterator["files.RunFolder"]:
        with ExitStack() as stack:
            for path in self._folders():
                folder = files.RunFolder(path, self.config.inputs, self.overwrite, self.resume)
                try:
                    stack.enter_context(folder.opened())
                    break
                except files.FolderBusyError:  # of two runs that start together, the second takes the next number
                    if self.out or self.resume or self.overwrite:
                        raise
            yield folder

    @contextmanager
    def _telling_how_to_resume(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._owned and self._owned.has_checkpoint():
                remedy = f"repeat the command with --resume and --out {self.folder}"
                if not isinstance(error, Exception):
                    say(f"Stopped. To go on, {remedy}", sys.stderr)
                elif not self.resume:
                    error.add_note(f"The training is saved: to go on from it, {remedy}")
            raise

    def _log_dir(self) -> tuple[Path, bool]:
        """The folder for this fit's logs, and whether to resume from it."""
        home = Path(TENSORBOARD, self.name).as_posix()
        if self._owned:
            return self._owned.log_dir(home), self.resume
        # The other processes write nothing there, and only look for the first one's checkpoint.
        root = next(self._folders())
        journal = Journal.read(root, resuming=True) if self.resume else None
        found = journal.checkpointed(root, home) if journal else None
        return root / (found or home), found is not None

    def _finish(self, said: list[str], page: str, config: str) -> None:
        for part in self._parts:
            part._write_page(PAGE)
            part._write_metrics(part.path(METRICS), {})
        if self.config.options:
            self.path(config).write_text(self.config.text(self.command, config), encoding="utf-8")
        findings = {finding for run in [self, *self._parts] for finding in run._page.findings}
        remarks = [line for line in said if line not in findings and not line.startswith(WARNING)]
        self._page.warnings = [line.removeprefix(WARNING) for line in dict.fromkeys(said) if line.startswith(WARNING)]
        self._page.background = {"What was read and done": "\n".join(remarks), "Options": self.config.summary()}
        self._write_page(page)

    def _write_metrics(self, path: Path, listed: dict[str, list[str]]) -> None:
        files.write_json(path, {"command": self.command, **self.metrics, **listed})

    def _write_page(self, name: str) -> None:
        page = self._page
        page.title = page.title or f"torchml {self.command} {self.name}".strip()
        page.metrics = self.metrics
        written = (path.relative_to(self._staging).as_posix() for path in self._staging.rglob("*") if path.is_file())
        page.files = [*written, METRICS]
        page.write(name)


def numbered_folders(command: str) -> Iterator[Path]:
    """runs/ica, runs/ica-2, runs/ica-3, ..."""
    yield Path("runs", command)
    for number in count(2):
        yield Path("runs", f"{command}-{number}")
