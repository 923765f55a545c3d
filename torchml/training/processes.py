"""Choosing devices, and launching Lightning's DDP on them."""

import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch.multiprocessing import ProcessRaisedException

from torchml.checks import count, one_of
from torchml.errors import InputError
from torchml.training.checkpoints import handle_signals
from torchml.training.module import Training

LIGHTNING = ("pytorch_lightning", "lightning_fabric")


class Launched(DDPStrategy):
    """DDP in processes that `fit` starts itself, so that the user's script does not run again in each."""

    def setup_environment(self) -> None:
        if self._start_method == "fork":
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        for name in LIGHTNING:  # a spawned process has not inherited the quiet of `fit`
            logging.getLogger(name).setLevel(logging.ERROR)
            warnings.filterwarnings("ignore", module=name)
        super().setup_environment()
        if not self.is_global_zero:
            warnings.simplefilter("ignore")  # the first process gives the same ones


def options(accelerator: str, devices: int | list[int]) -> dict[str, Any]:
    """The `Trainer`'s arguments for these devices, or for those that `torchrun` has started."""
    one_of("accelerator", accelerator, ("auto", "cpu", "cuda", "gpu"))
    n_devices = len(devices) if isinstance(devices, list) else count("devices", devices)
    n_gpus = torch.cuda.device_count() if accelerator != "cpu" and torch.cuda.is_available() else 0
    if accelerator in ("cuda", "gpu") and not n_gpus:
        raise InputError("no CUDA device is available: use the accelerator 'cpu' or 'auto'")
    if n_devices > n_gpus > 0:
        raise InputError(f"{n_devices} devices were asked for, but there are {n_gpus} CUDA devices")
    chosen: dict[str, Any] = {"accelerator": "cuda" if n_gpus else "cpu", "devices": devices}
    if TorchElasticEnvironment.detect():
        local, world = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
        return chosen | {"strategy": "ddp", "devices": local, "num_nodes": world // local}
    if n_devices > 1:
        # A fork shares the data and needs no imports, but CUDA does not survive one.
        forks = sys.platform == "linux" and not n_gpus and not torch.cuda.is_initialized()
        chosen["strategy"] = Launched(start_method="fork" if forks else "spawn")
    return chosen


def run(trainer: Trainer, training: Training, checkpoint: Path | None) -> None:
    """`trainer.fit`, passing signals on to the processes that it starts, and their errors back."""
    launcher = trainer.strategy.launcher
    if launcher is not None:
        handle_signals(lambda number, frame: launcher.kill(number))
    try:
        trainer.fit(training, ckpt_path=checkpoint)
    except ProcessRaisedException as error:
        kind, _, message = str(error).strip().splitlines()[-1].partition(": ")
        if kind.endswith("InputError"):
            raise InputError(message) from error
        if kind == "OSError":
            raise OSError(message) from error
        raise
    except SystemExit:
        if trainer.interrupted:  # Lightning turns a KeyboardInterrupt into an exit
            raise KeyboardInterrupt from None
        raise
