"""Measuring the learners on left-out rows while they train."""

from typing import Any

from torch import nn

from torchml import modes
from torchml.errors import InputError
from torchml.learner import Learner
from torchml.sources import by_name
from torchml.training.annotations import annotate
from torchml.training.module import Training

PREFIX = "val_"
# A step is a batch of the one epoch, so validation must be counted in batches for callbacks to act on it.
TRAINER_OPTIONS = {"val_check_interval": 1, "check_val_every_n_epoch": None, "num_sanity_val_steps": 0}


class ValidatedTraining(Training):
    """Logs each learner's `measures` of `validation`, which is rows, or the pair (rows, labels).

    Lightning's validation loop, after which `EarlyStopping` and `ModelCheckpoint` act, runs only once the
    last learner has measures. Before that they would find nothing to monitor.
    """

    def __init__(self, model: nn.Module, data: Any, validation: Any, **options: Any) -> None:
        super().__init__(model, data, **options)
        if all(type(learner).measures is Learner.measures for learner in self.pipeline.learners):
            raise InputError(f"{type(self.pipeline.learners[-1]).__name__} has no measures: drop validation")
        rows, labels = validation if self._has_labels(validation) else (validation, None)
        with modes.learning():
            left_out = self.pipeline.unfitted().read(by_name(rows, self.given.columns))
        self.left_out = annotate(left_out, self.pipeline.learners, labels, None).seeded(self.given.seed)
        self._finished: set[str] = set()  # the learners whose final measures are logged

    def _has_labels(self, validation: Any) -> bool:
        takes_labels = any(learner.takes_labels for learner in self.pipeline.learners)
        return takes_labels and isinstance(validation, tuple) and len(validation) == 2

    def val_dataloader(self) -> list[int]:
        return [0]

    def validation_step(self, step: int) -> None:
        """`training_step` has done the measuring, so that it can tell whether there is anything to act on."""

    def training_step(self, step: int) -> None:
        super().training_step(step)
        is_due = self.ended or (step + 1) % self.trainer.val_check_batch == 0  # type: ignore[operator]
        self.trainer.limit_val_batches = 1 if is_due and self._measure() else 0

    def _measure(self) -> bool:
        """Log the measures of the learners that have changed. Returns whether the last one was among them."""
        names = [name for name, _ in self.pipeline.named_stages()]
        measures: dict[str, float] = {}
        with modes.learning():
            for position, learner, rows in self.pipeline.inputs_of_learners(self.left_out.to(self.data.device)):
                state, name = self.state.get(str(position)), names[position]
                if state is None or not learner.fitted:
                    return False
                if name in self._finished:
                    continue
                measures = learner.measures(learner.read(rows))
                self.record(name, {PREFIX + measure: value for measure, value in measures.items()})
                if state.get("ended"):
                    self._finished.add(name)
        return bool(measures)
