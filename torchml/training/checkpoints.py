"""Checkpoints by the clock, and when the run is told to stop."""

import io
import pickle
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO

from torchml.errors import CheckpointError, InputError
from torchml.files.atomic import atomic

NAME = "checkpoint.ckpt"
SIGNALS = (signal.SIGINT, signal.SIGTERM)


class WholeFiles(TorchCheckpointIO):
    """A checkpoint appears whole or not at all, and loading one runs no code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # so that a full disk is an OSError, not torch's RuntimeError
        torch.save(checkpoint, content)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError) as error:
            raise CheckpointError(f"{path} is damaged or not a checkpoint") from error


class Checkpoints(Callback):
    """Saves every `seconds`. On Ctrl-C or SIGTERM it lets the step end, saves, and stops every process.

    An ended fit leaves no checkpoint, unless it has taken `keep_after` seconds or had one already.
    """

    def __init__(self, path: Path | None, seconds: float, keep_after: float | None = None) -> None:
        self.path = path
        self.seconds = seconds
        self.keep_after = keep_after
        self.received = c_int(0)  # the signal. Processes that `fit` starts put one here that they share.
        self.last_saved = 0.0
        self._has_saved = False

    def on_train_start(self, trainer: Trainer, training: Any) -> None:
        training.signal = 0
        self.last_saved = time.monotonic()
        self._has_saved = trainer.ckpt_path is not None
        self._is_alone = trainer.world_size == 1
        handle_signals(self._receive)  # in place of Lightning's, which stop in the middle of a step

    def _receive(self, number: int, frame: Any) -> None:
        is_second_ctrl_c = self.received.value == number == signal.SIGINT
        if is_second_ctrl_c and self._is_alone:
            raise KeyboardInterrupt
        self.received.value = number

    def on_train_batch_end(self, trainer: Trainer, training: Any, *args: Any) -> None:
        self._save_or_stop(trainer, training, self._is_due(training))

    def on_train_end(self, trainer: Trainer, training: Any) -> None:
        if not training.signal:  # one may have come while the last figures were drawn
            self._save_or_stop(trainer, training, is_due=not training.ended)  # as after `max_steps` or `max_time`
        is_done = training.ended and not training.signal
        if is_done and self.path and self.keep_after is None and trainer.is_global_zero:
            self.path.unlink(missing_ok=True)

    def _is_due(self, training: Any) -> bool:
        unsaved_seconds = time.monotonic() - self.last_saved
        if not training.ended:
            return unsaved_seconds >= self.seconds
        return self.keep_after is not None and (self._has_saved or unsaved_seconds >= self.keep_after)

    def _save_or_stop(self, trainer: Trainer, training: Any, is_due: bool) -> None:
        received = self.received.value
        if not self._is_alone:
            received, is_due = _agreed(training, received, is_due)
        training.signal = received
        if self.path and (received or is_due):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.last_saved = time.monotonic()
            self._has_saved = True
        if received:
            trainer.should_stop = True


def _agreed(training: Any, received: int, is_due: bool) -> tuple[int, bool]:
    """What any process has seen. All must decide alike, or some wait for ever."""
    own_votes = torch.tensor([received == signal.SIGINT, received == signal.SIGTERM, is_due], device=training.device)
    (votes,) = training.data.processes.total(own_votes.double())
    interrupted, terminated, due = votes.bool().tolist()
    if terminated:
        return int(signal.SIGTERM), due
    return (int(signal.SIGINT) if interrupted else 0), due


def to_resume(resume: Any, own: Path | None) -> Path | None:
    """The checkpoint that `fit`'s argument `resume` stands for, where `own` is that of its `log_dir`."""
    if resume is True:
        if own is None:
            raise InputError("resume=True needs the log_dir of the run to go on from")
        return own if own.exists() else None  # it was stopped before its first checkpoint
    if not resume:
        return None
    path = Path(resume, NAME) if Path(resume).is_dir() else Path(resume)
    if not path.exists():
        raise InputError(f"there is no checkpoint at {path}: start again without resuming")
    return path


def handle_signals(handler: Any) -> None:
    """Set the handler of Ctrl-C and SIGTERM. Only the main thread can."""
    if threading.current_thread() is threading.main_thread():
        for number in SIGNALS:
            signal.signal(number, handler)


@contextmanager
def signal_handlers_restored() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in SIGNALS}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if handler is not None:  # one that was not set from Python cannot be put back
                    signal.signal(number, handler)
