"""The one Lightning module, which advances any learner's steps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count as count_up
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from torchml.data import Data
from torchml.learner import State, Steps, count
from torchml.pipeline import Pipeline

CHECKPOINT_VERSION = 1


class Training(LightningModule):
    """A model and its data, for a `Trainer` of your own: `Trainer(...).fit(Training(model, data))`.

    The whole run is one epoch, which ends when the method does. The arguments are those of `torchml.fit`.
    """

    def __init__(
        self,
        model: nn.Module,
        data: Any,
        *,
        labels: Any = None,
        weights: Any = None,
        seed: int = 0,
        batch_size: int | None = None,
        warm_start: bool = False,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        # Lightning counts a step only when an optimiser takes one, and DDP wants a trainable parameter.
        self.placeholder = nn.Parameter(torch.zeros(()))
        # Outside the module tree, so that DDP does not overwrite its buffers, nor Lightning cast or move it.
        self.__dict__["pipeline"] = Pipeline.of(model)
        self.pipeline: Pipeline
        if not self.pipeline.learners:
            raise ValueError(f"there is nothing to fit in a {type(model).__name__}: it is not a torchml learner")
        for learner in self.pipeline.learners:
            if weights is not None and not learner.takes_weights:
                raise ValueError(f"{type(learner).__name__} takes no row weights: repeat or drop rows instead")
            if not warm_start:
                learner.reset()
        given = self.pipeline.read(data)
        self.given = replace(
            given,
            labels=_per_row("labels", labels, given),
            weights=_weights(weights, given),
            seed=int(seed),
            batch_size=count("batch_size", batch_size) or given.batch_size,
        )
        self.data = self.given
        self.state: State = {}
        self.report: dict[str, float] = {}
        self.ended = False
        self.signal = 0  # that interrupted the run
        self._steps: Steps | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters, as primitives."""
        settings: dict[str, Any] = {"seed": self.given.seed, "rows": len(self.given)}
        for learner in self.pipeline.learners:
            for name, value in learner.arguments.items():
                plain = isinstance(value, bool | int | float)
                settings[f"{type(learner).__name__}.{name}"] = value if plain else f"{value!s:.80}"
        return settings

    def check_processes(self, n_processes: int) -> None:
        for learner in self.pipeline.learners:
            if n_processes > 1 and not learner.splits:
                raise ValueError(f"{type(learner).__name__} cannot be split over processes: use one device")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.placeholder])

    def train_dataloader(self) -> Iterator[int]:
        # It only counts steps. Lightning's sampler would shuffle the rows and pad the shares with duplicates.
        return count_up()

    def on_train_start(self) -> None:
        n_processes, device = self.trainer.world_size, self.trainer.strategy.root_device
        self.check_processes(n_processes)
        self.data = replace(self.given, device=device)
        if n_processes > 1:
            self.data = self.data.split(self.global_rank, n_processes, self._all_sum)
        self.pipeline.to(device, self.data.dtype)
        self.state = apply_to_collection(self.state, Tensor, lambda tensor: tensor.to(device))
        self._steps = self.pipeline.learn(self.data, self.state)

    def training_step(self, step: int) -> None:
        assert self._steps is not None
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            report = next(self._steps, None)
        self.report = report or {}
        self.ended = report is None
        self.optimizers().step()  # type: ignore[union-attr]
        if self.ended:
            self.trainer.should_stop = True
        elif self.trainer.early_stopping_callback or self.trainer.checkpoint_callback:
            self.log_dict({name: float(value) for name, value in self.report.items()}, prog_bar=True, logger=False)
        for logger in self.loggers:  # `log_dict` would repeat a number at the steps that do not report it
            logger.log_metrics(self.report, self.global_step - 1)

    def on_train_end(self) -> None:
        self._steps = None  # frees the working copy
        self.pipeline.to(self.given.device)

    def get_extra_state(self) -> dict[str, Any]:
        """What a checkpoint holds, and a spawned run hands back."""
        return {
            "version": CHECKPOINT_VERSION,
            "run": self._identity(),
            "model": self.pipeline.state_dict(),
            "state": self.state,
            "ended": self.ended,
            "signal": self.signal,
        }

    def set_extra_state(self, saved: dict[str, Any]) -> None:
        if saved["version"] > CHECKPOINT_VERSION:
            raise ValueError(f"the checkpoint has format {saved['version']}, which is newer: upgrade torchml")
        for name, value in self._identity().items():
            if (was := saved["run"].get(name)) != value:
                raise ValueError(f"the checkpoint is of another run: {name} was {was}, and is now {value}")
        self.pipeline.load_state_dict(saved["model"])
        self.pipeline.to(self.given.device)
        self.state, self.ended, self.signal = saved["state"], saved["ended"], saved["signal"]

    def _identity(self) -> dict[str, Any]:
        rows = self.given.fetch(self.given.draw(16))
        checksum = f"{rows.cpu().double().nansum():.6g}" if isinstance(rows, Tensor) else ""
        return self.settings | {"the data's checksum": checksum}

    def _all_sum(self, sums: Tensor) -> Tensor:
        return self.trainer.strategy.reduce(sums, reduce_op="sum")  # it averages unless told otherwise


def _per_row(name: str, values: Any, data: Data) -> np.ndarray | None:
    if values is None:
        return None
    values = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    if values.shape != (len(data),):
        raise ValueError(f"{name} must have one value for each of the {len(data)} rows, not shape {values.shape}")
    return values


def _weights(values: Any, data: Data) -> Tensor | None:
    if (values := _per_row("weights", values, data)) is None:
        return None
    weights = torch.from_numpy(values.astype(np.float64))
    for (row,) in (~weights.isfinite() | (weights < 0)).nonzero()[:1].tolist():
        raise ValueError(f"weights must be finite and not negative, but row {row} has {weights[row].item()}")
    if not weights.any():
        raise ValueError("weights must not all be zero")
    return weights / weights.mean()
