"""A progress bar for runs whose length is not known in advance."""

from typing import Any

from pytorch_lightning import Callback, Trainer
from tqdm import tqdm


class Progress(Callback):
    def on_train_start(self, trainer: Trainer, training: Any) -> None:
        name = type(training.pipeline.learners[-1]).__name__
        self.bar = tqdm(
            desc=name,
            unit=" steps",
            initial=trainer.global_step,
            leave=False,
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_end(self, trainer: Trainer, training: Any, *args: Any) -> None:
        self.bar.set_postfix(training.report, refresh=False)
        self.bar.update()

    def on_train_end(self, *args: Any) -> None:
        self.bar.close()

    def on_exception(self, *args: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
