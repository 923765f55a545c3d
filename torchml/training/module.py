"""The one Lightning module, which advances any learner's steps."""

import time
import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from itertools import count as count_up
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from torchml import modes
from torchml.checks import count
from torchml.errors import CheckpointError, InputError
from torchml.learner import State, Steps
from torchml.pipeline import Pipeline
from torchml.processes import Processes
from torchml.training import identity
from torchml.training.annotations import annotate

CHECKPOINT_VERSION = 2


class Training(LightningModule):
    """A model and its data, for a `Trainer` of your own: `Trainer(...).fit(Training(model, data))`.

    The whole run is one epoch, which ends when the method does. The arguments are those of `torchml.fit`.
    The model is not touched until training starts.
    """

    pipeline: Pipeline
    seconds_per_step = 0.0  # a step of Lightning's takes as many of the method's as fit in this, and at least one

    def __init__(
        self,
        model: nn.Module,
        data: Any,
        *,
        labels: Any = None,
        weights: Any = None,
        dim: int | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        warm_start: bool = False,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        # Lightning counts a step only when an optimiser takes one, and DDP wants a trainable parameter.
        self.placeholder = nn.Parameter(torch.zeros(()))
        # Outside the module tree, so that DDP does not overwrite its buffers, nor Lightning cast or move it.
        vars(self)["pipeline"] = _stages(model, dim, warm_start)
        self._starts_afresh = not warm_start
        self._fine_tuned = [learner for learner in self.pipeline.learners if _is_open(learner)]

        reader = self.pipeline if warm_start else self.pipeline.unfitted()
        with modes.learning():
            given = reader.read(data)
            given.check_scale()
        given = annotate(given, self.pipeline.learners, labels, weights)
        self.given = given.seeded(seed).in_batches(count("batch_size", batch_size) or given.batch_size)
        self.data = self.given  # this process's view of them, on its device

        self.state: State = {}
        self.report: dict[str, float] = {}  # the numbers of the latest step
        self.share_done: float | None = None  # of the present learner's work, if it can tell
        self.steps_taken = 0
        self.ended = False
        self.signal = 0  # that interrupted the run
        self._steps: Steps | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters, as primitives."""
        return identity.settings(self.pipeline, self.given)

    @property
    def learner_name(self) -> str:
        """Of the learner that took the latest step."""
        position = max(map(int, self.state), default=0)
        return self.pipeline.named_stages()[position][0]

    def check_processes(self, n_processes: int) -> None:
        for learner in self.pipeline.learners:
            if n_processes > 1 and not learner.splits:
                raise InputError(f"{type(learner).__name__} cannot be split over processes: use one device")

    def release_data(self) -> None:
        """A `Trainer` is in a cycle with its module, which would hold the data until Python next collects cycles."""
        del self.given, self.data
        self.state = {}
        self._steps = None

    # Lightning's hooks

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.placeholder])

    def train_dataloader(self) -> Iterator[int]:
        # It only counts steps. Lightning's sampler would shuffle the rows and pad the shares with duplicates.
        return count_up()

    def on_train_start(self) -> None:
        self.data = self.given.to(self.trainer.strategy.root_device)
        if self.trainer.world_size > 1:
            self._share_rows()
        with modes.learning():
            if self._starts_afresh:
                for learner in self.pipeline.learners:
                    learner.reset()
            self.pipeline.to(self.data.device, self.data.dtype)
        self._starts_afresh = False
        self.state = apply_to_collection(self.state, Tensor, lambda tensor: tensor.to(self.data.device))
        self._steps = self.pipeline.learn(self.data, self.state)

    def training_step(self, step: int) -> None:
        until = time.monotonic() + self.seconds_per_step
        with modes.learning():
            self._advance()
            while not self.ended and time.monotonic() < until:
                self._advance()
        self.optimizers().step()  # type: ignore[union-attr]
        self.record(self.learner_name, self.report)
        if self.ended:
            self.trainer.should_stop = True

    def _advance(self) -> None:
        assert self._steps is not None
        report = next(self._steps, None)
        self.ended = report is None
        self.report = dict(report or {})
        self.share_done = self.report.pop("share_done", None)
        self.steps_taken += 1

    def on_train_end(self) -> None:
        self._steps = None  # frees the working copy
        if self._has_stopped_early():
            self.wrap_up()
        self._hand_back()

    def _has_stopped_early(self) -> bool:
        stoppers = self.trainer.early_stopping_callbacks
        if not stoppers or self.signal:
            return False
        has_stopped = any(stopper.stopping_reason_message for stopper in stoppers)
        return self.trainer.strategy.reduce_boolean_decision(has_stopped, all=False)

    def wrap_up(self) -> None:
        """Make the model as it stands ready for use, as by ordering an ICA's sources or clustering a map's units."""
        last = self.pipeline.learners[-1]
        position = str(list(self.pipeline).index(last))
        state = deepcopy(self.state)  # a later checkpoint can still go on from where the run stopped
        if self.ended or not last.fitted or not last.cut_short(state[position]):
            return
        with modes.learning(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*did not converge")
            for _ in self.pipeline.learn(self.data, state):
                pass

    def record(self, learner_name: str, numbers: dict[str, float]) -> None:
        """Loggers get a learner's numbers as "learner/name". Callbacks can monitor the name alone too."""
        tagged = {f"{learner_name}/{name}": value for name, value in numbers.items()}
        for logger in self.loggers:  # `log_dict` would repeat a number at the steps that do not report it
            logger.log_metrics(tagged, self.global_step - 1)
        if self.trainer.early_stopping_callback or self.trainer.checkpoint_callback:
            monitored = {name: float(value) for name, value in (numbers | tagged).items()}
            self.log_dict(monitored, logger=False)

    # Checkpoints

    def progress(self) -> dict[str, Any]:
        """All that the run has learned so far."""
        return {"model": self.pipeline.state_dict(), "state": self.state, "ended": self.ended, "signal": self.signal}

    def take_up(self, progress: dict[str, Any]) -> None:
        """Stand where `progress()` was taken."""
        self.pipeline.to(self.given.dtype)
        self.pipeline.load_state_dict(progress["model"])
        self._hand_back()
        self.state = progress["state"]
        self.ended = progress["ended"]
        self.signal = progress["signal"]
        self._starts_afresh = False

    def get_extra_state(self) -> dict[str, Any]:
        return {"version": CHECKPOINT_VERSION, "run": self.settings, "inputs": self._fingerprints, **self.progress()}

    def set_extra_state(self, saved: dict[str, Any]) -> None:
        if saved["version"] > CHECKPOINT_VERSION:
            raise InputError(f"the checkpoint has format {saved['version']}, which is newer: upgrade torchml")
        if saved["version"] == 1:
            self._take_up_format_1(saved)
            return
        identity.check_settings(saved["run"], self.settings)
        identity.check_fingerprints(saved["inputs"], self._fingerprints)
        self.take_up(saved)

    def _take_up_format_1(self, saved: dict[str, Any]) -> None:
        identity.check_settings(saved["run"], self.settings | identity.format_1_checksum(self.given))
        saved_classes = {name.partition(".")[0] for name in saved["run"] if "." in name}
        if not saved_classes <= {type(stage).__name__ for stage in self.pipeline}:
            raise CheckpointError(f"the checkpoint is of another run: it fitted {', '.join(sorted(saved_classes))}")
        self.take_up(saved)
        for position, state in self.state.items():
            self.pipeline[int(position)].migrate_state(state)  # type: ignore[operator]

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        """Only a run that writes or reads a checkpoint pays for these."""
        return identity.fingerprints(self.pipeline, self.given)

    def _hand_back(self) -> None:
        """The model goes to the data's device. If it was open to fine-tuning, so are the parts that it gained."""
        self.pipeline.to(self.given.device)
        for learner in self._fine_tuned:
            learner.requires_grad_()

    # Several processes

    def _share_rows(self) -> None:
        self.check_processes(self.trainer.world_size)
        strategy = self.trainer.strategy
        own = identity.quick_fingerprint(self.pipeline, self.given)
        if not strategy.reduce_boolean_decision(own == strategy.broadcast(own)):
            raise InputError(
                "the processes were given different data or settings: give each of them all the rows, "
                "and it will work on its own share"
            )
        self.data = self.data.split(Processes(self.global_rank, self.trainer.world_size, self._all_sum))

    def _all_sum(self, sums: Tensor) -> Tensor:
        return self.trainer.strategy.reduce(sums, reduce_op="sum")  # it averages unless told otherwise


def _stages(model: nn.Module, dim: int | None, warm_start: bool) -> Pipeline:
    pipeline = Pipeline.of(model)
    if not pipeline.learners:
        raise InputError(f"there is nothing to fit in a {type(model).__name__}: it is not a torchml learner")
    for learner in pipeline.learners:
        if warm_start and learner.fitted and not learner.warm_starts:
            raise InputError(f"{type(learner).__name__} cannot go on from a fitted model: drop warm_start")
    return pipeline if dim is None else pipeline.with_features_on(dim)


def _is_open(learner: nn.Module) -> bool:
    parameters = list(learner.parameters())
    return bool(parameters) and all(parameter.requires_grad for parameter in parameters)
