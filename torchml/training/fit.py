"""`torchml.fit`: one call that trains any learner."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import nn

from torchml.errors import InputError
from torchml.learned import restored_on_failure
from torchml.learner import Watcher
from torchml.training import checkpoints, processes
from torchml.training.module import Training
from torchml.training.progress import Progress

Model = TypeVar("Model", bound=nn.Module)


def fit(
    model: Model,
    data: Any,
    *,
    labels: Any = None,
    weights: Any = None,
    seed: int = 0,
    accelerator: str = "auto",
    devices: int | list[int] = 1,
    batch_size: int | None = None,
    log_dir: str | os.PathLike[str] | None = None,
    warm_start: bool = False,
    resume: bool | str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 30.0,
    watcher: Watcher | None = None,
    **trainer_options: Any,
) -> Model:
    """Train `model` on `data` and return it, on the data's device. If that fails, the model is left as it was.

    Args:
        model: A learner, or an `nn.Sequential` whose learners are fitted in order.
        data: (samples, features) as a tensor, array, DataFrame, memory map or DataLoader. A list of them is
            a set of sequences.
        labels: A class for each row, for the learners that use them.
        weights: A weight for each row.
        seed: The source of all randomness. The global generators are not touched.
        accelerator: "cpu", "cuda", or "auto" for CUDA if there is one.
        devices: How many processes share the rows.
        batch_size: Rows worked on at once. It bounds memory, and does not change the method.
        log_dir: A folder for TensorBoard and the checkpoint. Without it, nothing is written.
        warm_start: Go on from the fitted model instead of starting afresh.
        resume: A checkpoint, or its folder, to go on from. True means `log_dir`, if it has one.
        checkpoint_seconds: Time between checkpoints.
        watcher: Further numbers and views for TensorBoard.
        trainer_options: For Lightning's `Trainer`, such as `max_time` or `callbacks`.

    >>> import torchml
    >>> torchml.fit(torchml.Whitening(), torch.rand(100, 3)).n_features
    3
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torchml learner such as torchml.SOM(), not {model!r:.60}")
    checkpoint = Path(log_dir, checkpoints.NAME) if log_dir is not None else None
    resumed = _checkpoint_to_resume(resume, checkpoint)
    with _leaving_no_trace(), torch.inference_mode(False), restored_on_failure(model):
        options = _options(checkpoint, checkpoint_seconds, watcher, trainer_options)
        trainer = Trainer(**processes.options(accelerator, devices) | options)
        training = Training(
            model,
            data,
            labels=labels,
            weights=weights,
            seed=seed,
            batch_size=batch_size,
            warm_start=warm_start,
        )
        training.check_processes(trainer.world_size)
        processes.run(trainer, training, resumed)
        if training.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if training.signal:
            raise SystemExit(128 + training.signal)
    if not training.ended:
        warnings.warn("the Trainer stopped the fit before the method had ended", stacklevel=2)
    elif checkpoint and trainer.is_global_zero:
        checkpoint.unlink(missing_ok=True)
    return model


def _options(checkpoint: Path | None, seconds: float, watcher: Watcher | None, given: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {
        "logger": False,
        "max_epochs": -1,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
    }
    extra = given.get("callbacks") or []
    callbacks: list[Callback] = [extra] if isinstance(extra, Callback) else list(extra)
    options["enable_checkpointing"] = any(hasattr(callback, "best_model_path") for callback in callbacks)
    if given.get("enable_progress_bar", sys.stderr.isatty()):
        callbacks.append(Progress())
    if checkpoint:
        from torchml.training.tensorboard import Views

        if "logger" in given:
            raise InputError("give log_dir or logger, not both")
        options["logger"] = TensorBoardLogger(checkpoint.parent, "", "", default_hp_metric=False, max_queue=1000)
        callbacks.append(Views(watcher))
    callbacks.append(checkpoints.Checkpoints(checkpoint, seconds))
    plugins = [checkpoints.WholeFiles(), *given.get("plugins", [])]
    return options | given | {"callbacks": callbacks, "plugins": plugins, "enable_progress_bar": False}


def _checkpoint_to_resume(resume: Any, checkpoint: Path | None) -> Path | None:
    if resume is True:
        if checkpoint is None:
            raise InputError("resume=True needs the log_dir of the run to go on from")
        return checkpoint if checkpoint.exists() else None  # it was stopped before its first checkpoint
    if not resume:
        return None
    path = Path(resume, checkpoints.NAME) if Path(resume).is_dir() else Path(resume)
    if not path.exists():
        raise InputError(f"there is no checkpoint at {path}: start again without resuming")
    return path


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Silence advice that is not for users of `fit`, and undo what Lightning does to the process."""
    loggers = [logging.getLogger(name) for name in (*processes.LIGHTNING, "torch.utils.cpp_extension")]
    levels = [logger.level for logger in loggers]
    variables = {name: os.environ.get(name) for name in ("MASTER_ADDR", "MASTER_PORT", "PL_GLOBAL_SEED")}
    handlers = [signal.getsignal(number) for number in checkpoints.SIGNALS]
    os.environ.pop("PL_GLOBAL_SEED", None)  # or Lightning seeds the global generators again
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="|".join(processes.LIGHTNING))
            yield
    finally:
        checkpoints.handle_signals(*handlers)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        for name, value in variables.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
