"""A progress bar for runs whose length may not be known in advance."""

from typing import Any

from pytorch_lightning import Callback, Trainer
from tqdm import tqdm

WITH_A_LENGTH = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"


class StepCounter(Callback):
    """The learner's steps in the last fit."""

    n_steps = 0

    def on_train_end(self, trainer: Trainer, training: Any) -> None:
        self.n_steps = training.steps_taken - 1  # the last only finds that the learner has ended


class Progress(Callback):
    """Counts a learner's steps or, if they report a `share_done`, shows that."""

    bar: tqdm | None = None
    steps_shown = 0
    showing: tuple[str, bool] | None = None

    def on_train_batch_end(self, trainer: Trainer, training: Any, *args: Any) -> None:
        if training.ended or not trainer.is_global_zero:
            return
        name = training.learner_name
        has_length = training.share_done is not None or self.showing == (name, True)
        if self.bar is None or self.showing != (name, has_length):
            self._close()
            style = {"total": 1.0, "bar_format": WITH_A_LENGTH} if has_length else {"unit": " steps"}
            self.bar = tqdm(desc=name, leave=False, **style)
            self.showing = (name, has_length)
        self.bar.set_postfix(training.report, refresh=False)
        if not has_length:
            self.bar.update(training.steps_taken - self.steps_shown)
        elif training.share_done is not None:
            self.bar.update(min(training.share_done, 1.0) - self.bar.n)
        self.steps_shown = training.steps_taken

    def on_train_end(self, *args: Any) -> None:
        self._close()

    def on_exception(self, *args: Any) -> None:
        self._close()

    def _close(self) -> None:
        if self.bar is not None:
            self.bar.close()
