"""`torchml.fit`: one call that trains any learner."""

import os
import signal
import warnings
from pathlib import Path
from typing import Any, TypeVar, Unpack

import torch
from torch import nn

from torchml.accelerators import uses_cuda
from torchml.errors import InputError
from torchml.learned import restored_on_failure
from torchml.learner import Watcher
from torchml.training import devices as placing
from torchml.training import workers
from torchml.training.checkpoints import signal_handlers_restored
from torchml.training.job import Job
from torchml.training.module import Training
from torchml.training.options import TrainerOptions, check_names
from torchml.training.quiet import leaving_no_trace
from torchml.training.validation import ValidatedTraining

Model = TypeVar("Model", bound=nn.Module)
SIGNAL_STATUS = 128  # shells report a process that signal n ended as 128 + n


def fit(
    model: Model,
    data: Any,
    *,
    labels: Any = None,
    weights: Any = None,
    validation: Any = None,
    dim: int | None = None,
    seed: int = 0,
    accelerator: str = "auto",
    devices: int | list[int] = 1,
    distributed: bool = False,
    batch_size: int | None = None,
    log_dir: str | os.PathLike[str] | None = None,
    warm_start: bool = False,
    resume: bool | str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 30.0,
    keep_checkpoint_after: float | None = None,
    watcher: Watcher | None = None,
    **trainer_options: Unpack[TrainerOptions],
) -> Model:
    """Train `model` on `data` and return it, on the data's device. If that fails, the model is left as it was.

    Args:
        model: A learner, or an `nn.Sequential` whose learners are fitted in order.
        data: (samples, features) as a tensor, array, DataFrame, memory map, Dataset or DataLoader. A list of
            them is a set of sequences. Samples may have any shape if earlier stages or `dim` make rows of them.
        labels: A class for each row, for the learners that use them. A loader's `(x, y)` gives them too.
        weights: A weight for each row.
        validation: Left-out rows, or the pair (rows, labels). Each learner's measures of them are logged
            after every step, as `val_<measure>`.
        dim: Where the features are in the first learner's input, such as 1 in (batch, channels, height,
            width). Every position along the other dimensions is a row.
        seed: The source of all randomness. The global generators are not touched.
        accelerator: "cpu", "cuda", or "auto" for CUDA if there is one.
        devices: How many processes to start and share the rows over, or a list of GPUs.
        distributed: Share the rows over the processes of the torchrun or srun job that this one is part of.
            Each must make the same call, with all the rows.
        batch_size: Rows worked on at once. It bounds memory, and does not change the method.
        log_dir: A folder for TensorBoard and the checkpoint. Without it, nothing is written.
        warm_start: Go on from the fitted model instead of starting afresh.
        resume: A checkpoint, or its folder, to go on from. True means `log_dir`, if it has one.
        checkpoint_seconds: Time between checkpoints.
        keep_checkpoint_after: A fit that takes this many seconds leaves a checkpoint of its end, from which
            `resume` gives the model without training. By default an ended fit leaves none.
        watcher: Further numbers and views for TensorBoard.
        trainer_options: For Lightning's `Trainer`, such as `max_time` or `callbacks`.

    >>> import torchml
    >>> torchml.fit(torchml.Whitening(), torch.rand(100, 3)).n_features
    3
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torchml learner such as torchml.SOM(), not {model!r:.60}")
    check_names(trainer_options, fit)
    options: dict[str, Any] = {"labels": labels, "weights": weights, "dim": dim, "seed": seed}
    options |= {"batch_size": batch_size, "warm_start": warm_start}
    kind = "cuda" if uses_cuda(accelerator) else "cpu"  # asked once: without a driver, asking is slow
    folder = None if log_dir is None else Path(log_dir)

    with torch.inference_mode(False), restored_on_failure(model):
        if validation is None:
            training = Training(model, data, **options)
        else:
            training = ValidatedTraining(model, data, validation, **options)
        job = Job(training, folder, resume, checkpoint_seconds, keep_checkpoint_after, watcher, dict(trainer_options))
        with leaving_no_trace, signal_handlers_restored(), placing.current_gpu_restored(kind):
            _run(job, kind, devices, distributed)
        if training.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if training.signal:
            raise SystemExit(SIGNAL_STATUS + training.signal)
    training.release_data()
    if not training.ended and not job.stopped_early:
        warnings.warn("the Trainer stopped the fit before the method had ended", stacklevel=2)
    return model


def _run(job: Job, accelerator: str, devices: int | list[int], distributed: bool) -> None:
    if distributed:
        job.run(placing.together(placing.join_job(accelerator)))
        return
    places = placing.choose(accelerator, devices, job.training.given.device)
    job.training.check_processes(len(places))
    if len(places) == 1:
        job.run(placing.alone(places[0]))
    else:
        workers.run(job, places)
