import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchml
from tests.harness import NumericContract
from tests.selection.literal import LiteralARTMAP, circle_in_a_square


class TestFuzzyARTMAP(NumericContract):
    def make(self):
        return torchml.FuzzyARTMAP(epochs=2)

    def inputs(self):
        return torch.tensor(circle_in_a_square(200, 0)[0]).float()

    def options(self):
        return {"labels": circle_in_a_square(200, 0)[1]}

    def rows(self):
        return 0.9 * self.x[:6] + 0.04  # off the boxes' edges, where there is no derivative


@given(
    st.integers(0, 1000),
    st.integers(1, 6),
    st.sampled_from([0.0, 0.5, 0.75, 0.95]),
    st.sampled_from([1.0, 0.5]),
    st.integers(1, 2),
)
def test_it_agrees_with_the_literal_algorithm(seed, width, vigilance, beta, epochs):
    random = np.random.default_rng(seed)
    x, labels, new = random.normal(size=(60, width)), random.integers(3, size=60), random.normal(size=(40, width))
    model = torchml.FuzzyARTMAP(vigilance, learning_rate=beta, epochs=epochs, shuffle=False)
    torchml.fit(model, x, labels=labels)
    literal = LiteralARTMAP(x, labels, vigilance, beta=beta, epochs=epochs)
    np.testing.assert_allclose(model.weights, literal.weights, atol=1e-12)
    assert model.predict(new).tolist() == literal.predict(new).tolist() == model(torch.tensor(new)).argmax(1).tolist()


def test_circle_in_a_square_from_rows_sorted_by_class():
    x, labels = circle_in_a_square(10_000, 0)
    order = labels.argsort()
    model = torchml.fit(torchml.FuzzyARTMAP(), x[order].astype("f4"), labels=labels[order])
    new, truth = circle_in_a_square(10_000, 1)
    assert (model.predict(new).numpy() == truth).mean() >= 0.95


def test_named_classes_and_a_warm_start_with_new_ones():
    model = torchml.fit(torchml.FuzzyARTMAP(), [[0.0], [0.1], [0.9], [1.0]], labels=["low", "low", "high", "high"])
    torchml.fit(model, [[0.5], [0.05]], labels=["half", "low"], warm_start=True)
    assert model.predict([[-3.0], [0.52], [0.95]]).tolist() == ["low", "half", "high"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [(None, "labels"), ([1, 1, 1], "two classes"), ([0, np.nan, 1], "row 1"), (["a", "b", None], "row 2")],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        torchml.fit(torchml.FuzzyARTMAP(), torch.rand(3, 2), labels=labels)
