"""Fuzzy ARTMAP (Carpenter, Grossberg, Markuzon, Reynolds and Rosen 1992)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.checks import count, positive
from torchml.data import Data, block_values
from torchml.errors import InputError
from torchml.learned import decode, empty, encode, frozen
from torchml.learner import Learner, State, Steps
from torchml.selection.classes import number_classes

ROWS_A_STEP = 2000
TRACKING = 1e-6  # how far above a wrong category's match the vigilance is raised


class FuzzyARTMAP(Learner):
    """A classifier that covers each class with boxes, growing them one row at a time.

    A row a, scaled to [0, 1], is complement coded as I = (a, 1 - a). It picks the category w of the highest
    choice T = |I ^ w| / (alpha + |w|) among those whose match |I ^ w| / |I| reaches the vigilance, where ^ is
    the elementwise minimum. A category of another class raises the vigilance above its match, and the
    search goes on. The winner learns w <- beta (I ^ w) + (1 - beta) w.

    Args:
        vigilance: rho, from 0 to 1. Higher values make more and smaller boxes.
        choice: alpha.
        learning_rate: beta.
        epochs: Passes over the rows.
        shuffle: The result depends on the order of the rows, so by default the seed decides it.

    `m(x)` gives a logit for each of `classes`: -log(1 - T) of its best category.
    """

    takes_labels = True
    needs_labels = True
    splits = False

    def __init__(
        self,
        vigilance: float = 0.75,
        choice: float = 0.001,
        learning_rate: float = 1.0,
        epochs: int = 1,
        shuffle: bool = True,
    ) -> None:
        super().__init__()
        if not 0 <= vigilance <= 1:
            raise InputError(f"vigilance must be from 0 to 1, not {vigilance!r}")
        self.vigilance = float(vigilance)
        self.choice = positive("choice", choice)
        self.learning_rate = positive("learning_rate", learning_rate, at_most=1)
        self.epochs = count("epochs", epochs)
        self.shuffle = shuffle
        self.low, self.span = empty(), empty()
        self.weights = frozen()  # (categories, 2 features)
        self.members = empty(torch.bool)  # (classes, categories): the map field
        self.class_names = empty(torch.uint8)

    @property
    def n_features(self) -> int:
        return len(self.low)

    @property
    def classes(self) -> list[Any]:
        return decode(self.class_names) or []

    def complement_code(self, x: Tensor) -> Tensor:
        a = ((x - self.low) / self.span).clamp(0, 1).to(self.low.dtype)
        return torch.cat([a, 1 - a], dim=-1)

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        logits = -self._distances(x).log()
        return logits[..., None, :].masked_fill(~self.members, -math.inf).amax(-1)

    def predict(self, inputs: Any) -> Tensor | np.ndarray:
        """Each row's label: a tensor if the labels were numbers, and otherwise an array."""
        self.check()
        data = self.read(inputs).in_batches(1 + block_values(self.low.device) // self.weights.numel())
        owners = self.members.byte().argmax(0)
        numbers = self.evaluate(lambda x: owners[self._distances(x).argmin(-1)], data)
        if any(isinstance(name, str) for name in self.classes):
            return np.array(self.classes, dtype=object)[numbers.cpu().numpy()]
        return torch.from_numpy(np.array(self.classes)).to(numbers.device)[numbers]

    def _distances(self, x: Tensor) -> Tensor:
        """1 - T. Inside nested boxes T itself differs by less than float32 can hold."""
        shortfall = (self.weights.T.contiguous() - self.complement_code(x)[..., None]).relu_().sum(-2)
        return (self.choice + shortfall) / (self.choice + self.weights.sum(1))

    def steps(self, data: Data, state: State) -> Steps:
        names, classes = number_classes(data.labels)
        if not self.fitted:
            low = torch.stack([block.amin(0) for block in data.blocks()]).amin(0)
            span = torch.stack([block.amax(0) for block in data.blocks()]).amax(0) - low
            self.keep(low=low, span=span.where(span > 0, 1), weights=torch.empty(0, 2 * len(low)))
        known = list(dict.fromkeys(self.classes + names))  # a warm start may bring new classes
        classes = torch.tensor([known.index(name) for name in names])[classes]
        owners = self.members.byte().argmax(0).tolist() if len(self.weights) else []
        steps_an_epoch, order = math.ceil(len(data) / ROWS_A_STEP), None
        for step in range(state.get("step", 0), self.epochs * steps_an_epoch):
            epoch, part = divmod(step, steps_an_epoch)
            if part == 0 or order is None:
                order = self._order(data, epoch)
            rows = order[part * ROWS_A_STEP :][:ROWS_A_STEP]
            ascending, places = rows.sort()
            coded = self.complement_code(data[ascending])[places.argsort()]
            # Every row waits for the one before it, so a GPU would only add its latency.
            weights = self._present(coded.cpu().double(), classes[rows].tolist(), owners)
            members = torch.arange(len(known))[:, None] == torch.tensor(owners)
            self.keep(weights=weights, members=members, class_names=encode(known))
            state["step"] = step + 1
            yield {"categories": len(owners)}

    def _order(self, data: Data, epoch: int) -> Tensor:
        return torch.randperm(len(data), generator=data.generator(epoch)) if self.shuffle else torch.arange(len(data))

    @torch.no_grad()
    def _present(self, rows: Tensor, classes: list[int], owners: list[int]) -> Tensor:
        """The weights after learning these rows. The classes of new categories are added to `owners`."""
        store = torch.cat([self.weights.cpu().double(), torch.empty_like(rows)])
        sizes, norm = store.sum(1) + self.choice, self.n_features
        unused = norm / (self.choice + 2 * norm)  # the choice of a category whose weights are still all 1
        for coded, label in zip(rows, classes, strict=True):
            overlaps = torch.minimum(coded, store[: len(owners)]).sum(1)
            choices = overlaps / sizes[: len(owners)]
            winner, vigilance = len(owners), self.vigilance
            while owners:
                choice, best = choices.masked_fill_(overlaps < vigilance * norm, 0).max(0)
                if choice.item() < unused:
                    break
                if owners[best] == label:
                    winner = int(best)
                    break
                vigilance = overlaps[best].item() / norm + TRACKING
            w = store[winner]
            if winner == len(owners):
                owners.append(label)
                w.copy_(coded)
            else:
                w.lerp_(torch.minimum(coded, w), self.learning_rate)
            sizes[winner] = w.sum() + self.choice
        return store[: len(owners)]
