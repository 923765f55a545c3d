"""The one Lightning module, which advances any learner's steps."""

from collections.abc import Iterator
from itertools import count as count_up
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from torchml import modes
from torchml.checks import count
from torchml.data import Data
from torchml.errors import CheckpointError, InputError
from torchml.learner import State, Steps
from torchml.pipeline import Pipeline
from torchml.processes import Processes
from torchml.training.annotations import annotate

CHECKPOINT_VERSION = 2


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
            raise InputError(f"there is nothing to fit in a {type(model).__name__}: it is not a torchml learner")
        for learner in self.pipeline.learners:
            if warm_start and learner.fitted and not learner.warm_starts:
                raise InputError(f"{type(learner).__name__} cannot go on from a fitted model: drop warm_start")
        # The model is not touched until training starts.
        self._starts_afresh = not warm_start
        self._fine_tuned = [number for number, learner in enumerate(self.pipeline.learners) if _is_open(learner)]
        given = self._read(data, warm_start)
        given = annotate(given, self.pipeline.learners, labels, weights)
        self.given = given.seeded(seed).in_batches(count("batch_size", batch_size) or given.batch_size)
        self.data = self.given
        self.state: State = {}
        self.report: dict[str, float] = {}
        self.ended = False
        self.signal = 0  # that interrupted the run
        self._steps: Steps | None = None

    def _read(self, data: Any, warm_start: bool) -> Data:
        reader = self.pipeline if warm_start else self.pipeline.unfitted()
        with modes.learning():
            return reader.read(data)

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
                raise InputError(f"{type(learner).__name__} cannot be split over processes: use one device")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.placeholder])

    def train_dataloader(self) -> Iterator[int]:
        # It only counts steps. Lightning's sampler would shuffle the rows and pad the shares with duplicates.
        return count_up()

    def on_train_start(self) -> None:
        n_processes, device = self.trainer.world_size, self.trainer.strategy.root_device
        self.check_processes(n_processes)
        self.data = self.given.to(device)
        if n_processes > 1:
            self.data = self.data.split(Processes(self.global_rank, n_processes, self._all_sum))
        with modes.learning():
            if self._starts_afresh:
                for learner in self.pipeline.learners:
                    learner.reset()
            self.pipeline.to(device, self.data.dtype)
        self._starts_afresh = False
        self.state = apply_to_collection(self.state, Tensor, lambda tensor: tensor.to(device))
        self._steps = self.pipeline.learn(self.data, self.state)

    def training_step(self, step: int) -> None:
        assert self._steps is not None
        with modes.learning():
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
        self._hand_back()

    def _hand_back(self) -> None:
        """The model goes to the data's device. If it was open to fine-tuning, so are the parts that it gained."""
        self.pipeline.to(self.given.device)
        for number in self._fine_tuned:
            self.pipeline.learners[number].requires_grad_()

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
            raise InputError(f"the checkpoint has format {saved['version']}, which is newer: upgrade torchml")
        for name, value in self._identity().items():
            if (was := saved["run"].get(name)) != value:
                raise CheckpointError(f"the checkpoint is of another run: {name} was {was}, and is now {value}")
        self.pipeline.load_state_dict(saved["model"])
        self._hand_back()
        self.state = saved["state"]
        self.ended = saved["ended"]
        self.signal = saved["signal"]
        self._starts_afresh = False
        if saved["version"] == 1:
            for position, state in self.state.items():
                self.pipeline[int(position)].migrate_state(state)  # type: ignore[operator]

    def _identity(self) -> dict[str, Any]:
        rows = self.given.rows[(self.given.draw(16))]
        checksum = f"{rows.cpu().double().nansum():.6g}" if isinstance(rows, Tensor) else ""
        return self.settings | {"the data's checksum": checksum}

    def _all_sum(self, sums: Tensor) -> Tensor:
        return self.trainer.strategy.reduce(sums, reduce_op="sum")  # it averages unless told otherwise


def _is_open(learner: nn.Module) -> bool:
    parameters = list(learner.parameters())
    return bool(parameters) and all(parameter.requires_grad for parameter in parameters)
