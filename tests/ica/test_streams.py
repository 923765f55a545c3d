"""NaturalGradientICA.partial_fit."""

import numpy as np
import pytest
import torch

import torchml
from tests.ica.signals import mixture
from torchml.ica.online import natural_gradient_step, stable_step

X, _, MIXING = mixture(n_rows=30_000)


def streamed(x, size=100, **options):
    model = torchml.NaturalGradientICA(**options)
    for batch in x.split(size):
        model.partial_fit(batch)
    return model


def test_online_learning_separates_a_stream():
    model = streamed((X + 5).repeat(5, 1), size=300, step_size=0.15)
    assert torchml.amari_distance(model.unmixing, MIXING) < 0.03
    torch.testing.assert_close(model.inverse(model(X)), X, atol=1e-4, rtol=0)


def test_on_an_ordinary_batch_the_stable_step_is_the_plain_rule():
    unmixing, signs = MIXING.inverse().float(), torch.tensor([1.0, 1, -1, -1])
    x = X[:200].clamp(-5, 5)
    expected = natural_gradient_step(unmixing, x, 0.01, signs)
    torch.testing.assert_close(stable_step(unmixing, x @ unmixing.T, 0.01, signs), expected)


@pytest.mark.parametrize(
    ("rows", "columns", "value"),
    [
        (5000, slice(None), 300.0),
        (5000, 0, 1e30),
        (3, slice(None), 2.0**31),
        (slice(500), slice(None), 0.0),
        (slice(2000, 9000), slice(None), 0.0),
        (slice(2000, 6000), 1, 0.0),
        (slice(50, 777), 2, torch.nan),
    ],
    ids=["spike", "huge", "wild-start", "zeros-first", "zeros", "dead-channel", "gap"],
)
def test_a_stream_recovers_from_a_fault(rows, columns, value):
    clean, _, mixing = mixture("llle", n_rows=70_000)
    x = clean.clone()
    x[rows, columns] = value
    model = streamed(x, size=200, step_size=0.3)
    assert torchml.amari_distance(model.unmixing, mixing) < 0.08
    assert model(clean).std(0).min() > 0.3 and model(clean).std(0).max() < 3


def test_a_quiet_start_and_a_huge_step_stay_bounded():
    assert streamed(torch.cat([X[:100] / 100, X]))(X).std(0).max() < 3
    assert streamed(X[:5000], step_size=1e6)(X).std(0).max() < 30


def test_rows_wait_until_there_are_enough_to_whiten():
    assert not streamed(X[:4], size=1).fitted
    assert streamed(X[:5], size=5)(X).shape == X.shape


def test_a_whitening_from_barely_enough_rows_is_done_again():
    x = X[:300].clone()
    x[:6, 3] = x[:6, 0]
    assert len(streamed(x[:6], size=6).unmixing) == 3
    in_halves = streamed(x[:12], size=6)
    torch.testing.assert_close(in_halves.state_dict(), streamed(x[:12], size=12).state_dict())
    settled = in_halves.whitening.matrix.clone()
    assert in_halves.partial_fit(x[12:]).whitening.matrix.equal(settled)


def test_a_real_eeg_from_a_cold_start(real_data):
    x = torchml.HighPass(1, rate=128)(torch.tensor(np.load(real_data / "signals/eeg.npy")))
    deviations = streamed(x, size=128)(x).std(0)
    assert deviations.min() > 0.3 and deviations.max() < 10
