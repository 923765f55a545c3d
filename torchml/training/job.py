"""One fit's `Trainer`: its options and callbacks, put together once for any process that takes part."""

import sys
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping

from torchml.errors import InputError
from torchml.learner import Watcher
from torchml.training import checkpoints, devices, validation
from torchml.training.module import Training
from torchml.training.progress import Progress
from torchml.training.tensorboard import Views, logger_for

UNWATCHED_STEP = 0.1  # seconds: Lightning's half millisecond for a step would outweigh those of a small fit
DEFAULTS = {"logger": False, "max_epochs": -1, "enable_model_summary": False, "enable_autolog_hparams": False}


class Job:
    """The arguments are those of `torchml.fit`. `given` are the caller's options for the `Trainer`."""

    def __init__(
        self,
        training: Training,
        log_dir: Path | None,
        resume: Any,
        checkpoint_seconds: float,
        keep_checkpoint_after: float | None,
        watcher: Watcher | None,
        given: dict[str, Any],
    ) -> None:
        if log_dir is not None and "logger" in given:
            raise InputError("give log_dir or logger, not both")
        self.training = training
        self.log_dir = log_dir
        self.watcher = watcher
        self.given = dict(given)
        self.callbacks: list[Callback] = _as_list(self.given.pop("callbacks", None))
        self.plugins = _as_list(self.given.pop("plugins", None))
        self.shows_progress = self.given.pop("enable_progress_bar", sys.stderr.isatty())
        path = log_dir / checkpoints.NAME if log_dir else None
        self.checkpoints = checkpoints.Checkpoints(path, checkpoint_seconds, keep_checkpoint_after)
        self.resumed = checkpoints.to_resume(resume, self.checkpoints.path)

    def run(self, placement: dict[str, Any]) -> None:
        """Train in this process. `placement` is from `devices.alone` or `devices.together`."""
        trainer = Trainer(**self._options(placement))
        is_watched = self.log_dir or self.given or self.callbacks or type(self.training) is not Training
        if not is_watched and trainer.world_size == 1:  # several processes must take the same steps
            self.training.seconds_per_step = UNWATCHED_STEP
        try:
            trainer.fit(self.training, ckpt_path=self.resumed)
        except SystemExit:
            if trainer.interrupted and self.training.signal == 0:  # Lightning turns a KeyboardInterrupt into an exit
                raise KeyboardInterrupt from None
            raise

    @property
    def stopped_early(self) -> bool:
        """Whether an `EarlyStopping` ended the run, which is what the caller asked for."""
        stoppers = [callback for callback in self.callbacks if isinstance(callback, EarlyStopping)]
        return any(stopper.stopping_reason_message for stopper in stoppers)

    def result(self) -> dict[str, Any]:
        """What another process needs to stand where this one ended."""
        return {"progress": self.training.progress(), "callbacks": [each.state_dict() for each in self.callbacks]}

    def take_up(self, result: dict[str, Any]) -> None:
        self.training.take_up(result["progress"])
        for callback, state in zip(self.callbacks, result["callbacks"], strict=True):
            callback.load_state_dict(state)

    def _options(self, placement: dict[str, Any]) -> dict[str, Any]:
        options: dict[str, Any] = DEFAULTS | placement
        options["default_root_dir"] = devices.root_folder()
        options["enable_checkpointing"] = any(isinstance(callback, Checkpoint) for callback in self.callbacks)
        if isinstance(self.training, validation.ValidatedTraining):
            options |= validation.TRAINER_OPTIONS
        callbacks = list(self.callbacks)
        if self.shows_progress:
            callbacks.append(Progress())
        if self.log_dir is not None:
            goes_on = self.resumed is not None and self.resumed.parent.resolve() == self.log_dir.resolve()
            options["logger"] = logger_for(self.log_dir, goes_on)
            callbacks.append(Views(self.watcher))
        callbacks.append(self.checkpoints)
        plugins = [checkpoints.WholeFiles(), *placement.get("plugins", []), *self.plugins]
        return options | self.given | {"callbacks": callbacks, "plugins": plugins, "enable_progress_bar": False}


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
