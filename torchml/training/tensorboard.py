"""A run's hyperparameters, figures, texts and embeddings in TensorBoard."""

import html
import time
import zlib
from contextlib import redirect_stdout
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from lightning_utilities import apply_to_collection
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from torchml import modes
from torchml.learner import Embedding, Figure, View, Watcher

DRAWING_SHARE = 0.04  # of a run's time
FREE_SECONDS = 0.5  # for drawing, so that a short run shows its course too
MOST_STEPS_BETWEEN = 20  # figures are drawn at steps 1, 2, 4, ..., where most changes, and then this far apart
QUEUED_EVENTS = 1000  # a step's numbers do not wait for the disk


def logger_for(log_dir: Path, goes_on: bool) -> TensorBoardLogger:
    """Each run has curves of its own: in `log_dir`, then in its run-2, run-3 and so on. A resumed one goes on."""
    latest = folder = log_dir
    for number in count(2):
        if not any(folder.glob("*tfevents*")):
            break
        latest, folder = folder, log_dir / f"run-{number}"
    return TensorBoardLogger(latest if goes_on else folder, "", "", default_hp_metric=False, max_queue=QUEUED_EVENTS)


class Views(Callback):
    """Shows the learners' views as often as the time for drawing allows, and at the end."""

    def __init__(self, watcher: Watcher | None) -> None:
        self.watcher = watcher
        self.started = 0.0
        self.seconds_drawing = 0.0
        self.next_step = 0

    def on_train_start(self, trainer: Trainer, training: Any) -> None:
        self.started = time.monotonic()
        if trainer.is_global_zero:
            _write_settings(trainer, training.settings)

    def on_train_batch_end(self, trainer: Trainer, training: Any, *args: Any) -> None:
        if training.ended or not trainer.is_global_zero:
            return
        step = trainer.global_step
        if self.watcher:
            with modes.learning():
                numbers = self.watcher.numbers(step)
            trainer.loggers[0].log_metrics(_tagged(training.learner_name, numbers), step - 1)
        seconds_allowed = max(FREE_SECONDS, DRAWING_SHARE * (time.monotonic() - self.started))
        is_due = step >= self.next_step and training.share_done != 1  # a finished learner is drawn at the end
        if is_due and self.seconds_drawing < seconds_allowed:
            self._show(trainer, training, (Figure,))
            self.next_step = step + min(step, MOST_STEPS_BETWEEN)

    def on_train_end(self, trainer: Trainer, training: Any) -> None:
        if trainer.is_global_zero:
            self._show(trainer, training, (Figure, Embedding, str))

    def _show(self, trainer: Trainer, training: Any, kinds: tuple[type, ...]) -> None:
        started = time.monotonic()
        with modes.learning():
            views = training.pipeline.views(training.data)
            if self.watcher:
                views |= _tagged(training.learner_name, self.watcher.views())
        for name, view in views.items():
            if type(view) in kinds:
                _write(_writer(trainer), name, view, trainer.global_step)
        self.seconds_drawing += time.monotonic() - started


def _tagged(learner_name: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{learner_name}/{name}": value for name, value in values.items()}


def _writer(trainer: Trainer) -> Any:
    return trainer.loggers[0].experiment  # type: ignore[attr-defined]


def _write_settings(trainer: Trainer, settings: dict[str, Any]) -> None:
    """The settings alone. The HParams page then finds its columns in all runs, and not in the first one only."""
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb  # a fit without a log_dir does not wait for it

    folder = Path(_writer(trainer).log_dir).absolute()
    name = next(part for part in reversed(folder.parts) if part != "tensorboard")  # a command's is its run's name
    trial = f"{name} {zlib.crc32(bytes(folder)):08x}"  # runs of one name would be averaged
    _writer(trainer).file_writer.add_summary(hparams_pb(settings, trial_id=trial))


def _write(writer: Any, name: str, view: View, step: int) -> None:
    view = apply_to_collection(view, Tensor, lambda tensor: tensor.detach().cpu(), allow_frozen=True)
    if isinstance(view, Figure):
        module, function = view.plot.split(".")
        draw = getattr(import_module(f"torchml.plots.{module}"), function)
        canvas = draw(**view.arguments).canvas
        canvas.draw()
        writer.add_image(name, np.asarray(canvas.buffer_rgba())[..., :3], step, dataformats="HWC")
    elif isinstance(view, Embedding):
        # The projector reads one label a line, and skips blank lines.
        labels = None if view.labels is None else [" ".join(str(label).split()) or "-" for label in view.labels]
        with redirect_stdout(None):  # it prints a remark if an earlier run ended at this step
            writer.add_embedding(view.vectors, labels, view.thumbnails, step, name.replace("/", " "))
    else:
        writer.add_text(name, f"<pre>{html.escape(view)}</pre>", step)  # or it is read as Markdown
