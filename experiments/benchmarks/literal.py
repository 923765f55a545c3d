"""Batched forms against the papers' own loops in NumPy: `python -m experiments.benchmarks.literal`."""

import numpy as np

import torchml
from experiments.benchmarks.harness import compare
from tests.selection.literal import LiteralARTMAP, circle_in_a_square
from tests.som.literal import recurrent_winners


def recurrent() -> None:
    x = np.random.default_rng(0).normal(size=(100_000, 8)).astype(np.float32)
    model = torchml.fit(torchml.RecurrentSOM((10, 10), leak=0.3), x)
    weights = model.weights.numpy()
    expected = recurrent_winners(x.astype(float), weights.astype(float), 0.3)
    contenders = {
        "torchml": lambda _: model.predict(x).numpy(),
        "the recurrence": lambda _: recurrent_winners(x, weights, 0.3),
    }
    compare("RSOM, 100,000 x 8, 10 x 10", contenders, lambda found: {"alike": np.equal(found, expected).mean().item()})


def artmap() -> None:
    (x, labels), (new, truth) = circle_in_a_square(10_000, 0), circle_in_a_square(2000, 1)
    ours, literal = torchml.fit(torchml.FuzzyARTMAP(shuffle=False), x, labels=labels), LiteralARTMAP(x, labels)
    contenders = {"torchml": lambda _: ours.predict(new).numpy(), "the loop": lambda _: literal.predict(new)}
    compare("Fuzzy ARTMAP, 2,000 predictions", contenders, lambda found: {"accuracy": np.mean(found == truth)})


if __name__ == "__main__":
    recurrent()
    artmap()
