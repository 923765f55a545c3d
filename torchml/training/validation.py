"""Measuring the learners on left-out rows while they train."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from torchml import modes
from torchml.data import Data
from torchml.errors import InputError
from torchml.learner import Learner
from torchml.pipeline import Pipeline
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
        self.left_out = _read(validation, self.pipeline.unfitted(), self.given.columns).seeded(self.given.seed)
        self._finished: set[str] = set()  # the learners whose final measures are logged

    def release_data(self) -> None:
        super().release_data()
        del self.left_out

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


def measure(model: nn.Module, validation: Any, *, dim: int | None = None, seed: int = 0) -> dict[str, float]:
    """The measures of a fitted model's last learner on left-out rows. The arguments are those of `fit`.

    >>> import torch, torchml
    >>> som = torchml.fit(torchml.SOM((3, 3)), torch.rand(100, 2))
    >>> list(torchml.measure(som, torch.rand(20, 2)))
    ['quantization_error', 'topographic_error']
    """
    pipeline = Pipeline.of(model) if dim is None else Pipeline.of(model).with_features_on(dim)
    for learner in pipeline.learners:
        learner.check()
    left_out = _read(validation, pipeline, pipeline.columns).seeded(seed).to(pipeline.device)
    with modes.learning():
        *_, (_, last, rows) = pipeline.inputs_of_learners(left_out)
        return last.measures(last.read(rows))


def _read(validation: Any, pipeline: Pipeline, columns: Sequence[str]) -> Data:
    takes_labels = any(learner.takes_labels for learner in pipeline.learners)
    has_labels = takes_labels and isinstance(validation, tuple) and len(validation) == 2
    rows, labels = validation if has_labels else (validation, None)
    try:
        with modes.learning():
            return annotate(pipeline.read(by_name(rows, columns)), pipeline.learners, labels, None)
    except InputError as error:  # or it would seem to be of the training rows
        raise InputError(f"in the validation data, {error}") from error
