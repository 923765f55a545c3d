"""Tiny learners that show what training does, whatever the methods do."""

import torch

from torchml.learner import Learner, empty


class Sums(Learner):
    """Adds up the rows once in each of three steps."""

    def __init__(self):
        super().__init__()
        self.total = empty()

    @property
    def n_features(self):
        return len(self.total)

    def steps(self, data, state):
        while state.setdefault("done", 0) < 3:
            (total,) = data.reduce(lambda x: (x.T @ torch.ones(len(x)),))
            self.keep(total=total + (self.total if self.fitted else 0))
            state["done"] += 1
            yield {"done": state["done"]}

    def views(self, data):
        return {"note": "*not bold* <b>"}


class Walker(Learner):
    """Takes steps of 1 from 0, so its distance to left-out rows falls and then rises."""

    takes_labels = takes_weights = True

    def __init__(self, n_steps=12):
        super().__init__()
        self.n_steps = n_steps
        self.place = empty()

    @property
    def n_features(self):
        return len(self.place)

    def forward(self, x):
        return x

    def steps(self, data, state):
        while state.setdefault("done", 0) < self.n_steps:
            state["done"] += 1
            self.keep(place=torch.full((data.n_features,), state["done"]))
            yield {"place": state["done"], "share_done": state["done"] / self.n_steps}

    def measures(self, data):
        distance = {"distance": (data[:].mean(0) - self.place).abs().mean().item()}
        return distance if data.labels is None else distance | {"label": data.labels.mean()}
