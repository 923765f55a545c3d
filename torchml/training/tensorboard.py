"""A run's hyperparameters, figures, texts and embeddings in TensorBoard."""

import html
import time
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning import Callback, Trainer
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from torchml.learner import Embedding, Figure, View, Watcher

DRAWING_SHARE = 0.04  # of a run's time
FREE_SECONDS = 0.5  # for drawing, so that a short run shows its course too


class Views(Callback):
    """Shows the learners' views as often as the time for drawing allows, and at the end."""

    def __init__(self, watcher: Watcher | None) -> None:
        self.watcher = watcher

    def on_train_start(self, trainer: Trainer, training: Any) -> None:
        self.started, self.spent, self.next_step = time.monotonic(), 0.0, 0
        self.last_reports: dict[str, float] = {}

    def on_train_batch_end(self, trainer: Trainer, training: Any, *args: Any) -> None:
        self.last_reports |= training.report
        if self.watcher and trainer.is_global_zero and not training.ended:
            with torch.no_grad():
                trainer.loggers[0].log_metrics(self.watcher.numbers(trainer.global_step), trainer.global_step - 1)
        allowed = max(FREE_SECONDS, DRAWING_SHARE * (time.monotonic() - self.started))
        if self.spent < allowed and trainer.global_step >= self.next_step and not training.ended:
            self._show(trainer, training, (Figure,))
            self.next_step = trainer.global_step + min(trainer.global_step, 20)

    def on_train_end(self, trainer: Trainer, training: Any) -> None:
        self._show(trainer, training, (Figure, Embedding, str))
        if trainer.is_global_zero:
            for summary in hparams(training.settings, self.last_reports):
                _writer(trainer)._get_file_writer().add_summary(summary)

    def _show(self, trainer: Trainer, training: Any, kinds: tuple[type, ...]) -> None:
        if trainer.is_global_zero:
            started = time.monotonic()
            with torch.no_grad():
                views = training.pipeline.views(training.data) | (self.watcher.views() if self.watcher else {})
            for name, view in views.items():
                if type(view) in kinds:
                    _write(_writer(trainer), name, view, trainer.global_step)
            self.spent += time.monotonic() - started


def _writer(trainer: Trainer) -> SummaryWriter:
    return trainer.loggers[0].experiment  # type: ignore[attr-defined]


def _write(writer: SummaryWriter, name: str, view: View, step: int) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    view = apply_to_collection(view, Tensor, lambda tensor: tensor.detach().cpu(), allow_frozen=True)
    if isinstance(view, Figure):
        module, function = view.plot.split(".")
        canvas = FigureCanvasAgg(getattr(import_module(f"torchml.plots.{module}"), function)(**view.arguments))
        canvas.draw()
        writer.add_image(name, np.asarray(canvas.buffer_rgba())[..., :3], step, dataformats="HWC")
    elif isinstance(view, Embedding):
        # The projector reads one label a line, and skips blank lines.
        labels = None if view.labels is None else [" ".join(str(label).split()) or "-" for label in view.labels]
        with redirect_stdout(None):  # it prints a remark if an earlier run ended at this step
            writer.add_embedding(view.vectors, labels, view.thumbnails, step, name)
    else:
        writer.add_text(name, f"<pre>{html.escape(view)}</pre>", step)  # or it is read as Markdown
