"""Fuzzy ARTMAP (Carpenter, Grossberg, Markuzon, Reynolds and Rosen 1992)."""

import math
from collections.abc import Sequence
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

    A row `a`, scaled to [0, 1], is complement coded as `I = (a, 1 - a)`. It picks the category `w` of the highest
    choice `T = |I ^ w| / (alpha + |w|)` among those whose match `|I ^ w| / |I|` reaches the vigilance, where `^` is
    the elementwise minimum. A category of another class raises the vigilance above its match, and the
    search goes on. The winner becomes `beta (I ^ w) + (1 - beta) w`.

    `m(x)` gives a logit for each of `classes`: `-log(1 - T)` of its best category.

    Args:
        vigilance: rho, from 0 to 1. Higher values make more and smaller boxes.
        choice: alpha. Higher values favour small boxes.
        learning_rate: beta. At 1, a box grows at once to hold the row.
        epochs: Passes over the rows.
        shuffle: The result depends on the order of the rows, so by default the seed decides it.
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
        self.low = empty()
        self.span = empty()
        self.weights = frozen()  # (categories, 2 features)
        self.members = empty(torch.bool)  # (classes, categories): the map field
        self.class_names = empty(torch.uint8)

    @property
    def n_features(self) -> int:
        return len(self.low)

    @property
    def classes(self) -> list[Any]:
        """The labels that it has learned, in the order of its logits."""
        return decode(self.class_names) or []

    def complement_code(self, x: Tensor) -> Tensor:
        """`(a, 1 - a)`, where `a` is `x` scaled to the range of the training rows."""
        a = ((x - self.low) / self.span).clamp(0, 1).to(self.low.dtype)
        return torch.cat([a, 1 - a], dim=-1)

    def forward(self, x: Tensor) -> Tensor:
        """A logit for each of `classes`."""
        self.check(x)
        logits = -self._distances(x).log()
        return logits[..., None, :].masked_fill(~self.members, -math.inf).amax(-1)

    def predict(self, inputs: Any) -> Tensor | np.ndarray:
        """Each row's label: a tensor if the labels were numbers, and otherwise an array."""
        self.check()
        data = self.read(inputs).in_batches(1 + block_values(self.low.device) // self.weights.numel())
        owners = self._owners()
        numbers = self.evaluate(lambda x: owners[self._distances(x).argmin(-1)], data)
        if any(isinstance(name, str) for name in self.classes):
            return np.array(self.classes, dtype=object)[numbers.cpu().numpy()]
        return torch.from_numpy(np.array(self.classes)).to(numbers.device)[numbers]

    def _distances(self, x: Tensor) -> Tensor:
        """1 - T. Inside nested boxes T itself differs by less than float32 can hold."""
        shortfall = (self.weights.T.contiguous() - self.complement_code(x)[..., None]).relu_().sum(-2)
        return (self.choice + shortfall) / (self.choice + self.weights.sum(1))

    def measures(self, data: Data) -> dict[str, float]:
        if data.labels is None:
            return {}
        guesses = self.predict(data)
        guesses = guesses.cpu().numpy() if isinstance(guesses, Tensor) else guesses
        return {"accuracy": float(np.mean(guesses == data.labels))}

    def steps(self, data: Data, state: State) -> Steps:
        names, numbers = number_classes(data.labels)
        if not self.fitted:
            self._fit_ranges(data)
        known = list(dict.fromkeys(self.classes + names))  # a warm start may bring new classes
        classes = torch.tensor([known.index(name) for name in names])[numbers]
        owners = self._owners().tolist() if len(self.weights) else []
        steps_an_epoch = math.ceil(len(data) / ROWS_A_STEP)
        parts: Sequence[Tensor] = ()
        for step in range(state.get("step", 0), self.epochs * steps_an_epoch):
            epoch, part = divmod(step, steps_an_epoch)
            if part == 0 or not parts:
                parts = self._order(data, epoch).split(ROWS_A_STEP)
            ascending, places = parts[part].sort()
            coded = self.complement_code(data[ascending])[places.argsort()]
            weights = self._present(coded.cpu().double().numpy(), classes[parts[part]].tolist(), owners)
            members = torch.arange(len(known))[:, None] == torch.tensor(owners)
            self.keep(weights=weights, members=members, class_names=encode(known))
            state["step"] = step + 1
            yield {"categories": len(owners)}

    def _fit_ranges(self, data: Data) -> None:
        extremes = torch.cat([torch.stack(block.aminmax(dim=0)) for block in data.blocks()])
        low, high = extremes.aminmax(dim=0)
        self.keep(low=low, span=torch.where(high > low, high - low, 1), weights=torch.empty(0, 2 * len(low)))

    def _owners(self) -> Tensor:
        """Each category's class."""
        return self.members.byte().argmax(0)

    def _order(self, data: Data, epoch: int) -> Tensor:
        return torch.randperm(len(data), generator=data.generator(epoch)) if self.shuffle else torch.arange(len(data))

    def _present(self, rows: np.ndarray, classes: list[int], owners: list[int]) -> Tensor:
        """The weights after learning these rows. The classes of new categories are added to `owners`.

        Every row waits for the one before it, so the cost of a call counts most, and NumPy's is the least.
        """
        store = np.concatenate([self.weights.detach().cpu().double().numpy(), np.empty_like(rows)])
        ones = np.ones(store.shape[1])  # a product with them is quicker than a sum along short rows
        sizes = np.zeros(len(store))
        sizes[: len(owners)] = store[: len(owners)] @ ones
        for coded, label in zip(rows, classes, strict=True):
            overlaps = np.minimum(coded, store[: len(owners)]) @ ones
            winner = self._resonating(overlaps, sizes[: len(owners)], owners, label) if owners else None
            if winner is None:
                winner = len(owners)
                owners.append(label)
                store[winner] = coded
            else:
                shrunk = np.minimum(coded, store[winner])
                store[winner] = self.learning_rate * shrunk + (1 - self.learning_rate) * store[winner]
            sizes[winner] = store[winner] @ ones
        return torch.from_numpy(store[: len(owners)])

    def _resonating(self, overlaps: np.ndarray, sizes: np.ndarray, owners: list[int], label: int) -> int | None:
        """The category of class `label` that the search ends at, or None if the row needs a new one."""
        norm = len(self.low)  # |I|, for any row
        unused = norm / (self.choice + 2 * norm)  # the choice of a category whose weights are still all 1
        choices = overlaps / (self.choice + sizes)
        vigilance = self.vigilance
        while True:
            choices[overlaps < vigilance * norm] = 0
            best = int(choices.argmax())
            if choices[best] < unused:
                return None
            if owners[best] == label:
                return best
            vigilance = overlaps[best] / norm + TRACKING
