"""Checkpoints by the clock, and when the run is told to stop."""

import io
import pickle
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO

from torchml.errors import CheckpointError
from torchml.files.atomic import atomic

NAME = "checkpoint.ckpt"
SIGNALS = (signal.SIGINT, signal.SIGTERM)


class WholeFiles(TorchCheckpointIO):
    """A checkpoint appears whole or not at all, and loading one runs no code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # so that a full disk is an OSError, not torch's RuntimeError
        torch.save(checkpoint, content)
        with atomic(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise CheckpointError(f"{path} is damaged or not a checkpoint") from error


class Checkpoints(Callback):
    """Saves every `seconds`. On Ctrl-C or SIGTERM it lets the step end, saves, and stops every process."""

    def __init__(self, path: Path | None, seconds: float) -> None:
        self.path, self.seconds = path, seconds
        self.received = 0
        self.last = 0.0

    def on_train_start(self, trainer: Trainer, training: Any) -> None:
        training.signal = 0
        self.last = time.monotonic()
        handle_signals(self._receive)  # in place of Lightning's, which stop in the middle of a step

    def _receive(self, number: int, frame: Any) -> None:
        if self.received == number == signal.SIGINT and not torch.distributed.is_initialized():
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self.received = number

    def on_train_batch_end(self, trainer: Trainer, training: Any, *args: Any) -> None:
        votes = [self.received == number for number in SIGNALS] + [time.monotonic() - self.last >= self.seconds]
        if trainer.world_size > 1:  # all must decide alike, or some wait for ever
            votes = training.data.processes.total(torch.tensor(votes, device=training.device).double())[0].tolist()
        training.signal = max(int(number) * bool(vote) for number, vote in zip(SIGNALS, votes, strict=False))
        if any(votes) and self.path and not training.ended:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.last = time.monotonic()
        trainer.should_stop |= bool(training.signal)

    def on_train_end(self, trainer: Trainer, training: Any) -> None:
        if self.path and not training.ended and not training.signal:  # stopped by max_steps or max_time
            trainer.save_checkpoint(self.path, weights_only=False)


def handle_signals(*handlers: Callable[[int, Any], None] | Any) -> list[Any]:
    """Set one handler for Ctrl-C and SIGTERM, or one for each. Returns those that they replace."""
    if threading.current_thread() is not threading.main_thread() or None in handlers:
        return []
    return [signal.signal(number, handler) for number, handler in zip(SIGNALS, handlers * 2, strict=False)]
