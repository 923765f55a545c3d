"""Inputs that every ICA method must get right."""

import pytest
import torch

import torchml
from tests.ica.signals import fitted, mixture, worst_recovery

X, SOURCES, MIXING = mixture("lleu", n_rows=5000)
ONES = torch.ones(len(X), 1)
FIVE = torch.cat([X, X.sum(1, keepdim=True) / 3], dim=1) + 20
REFERENCED = FIVE - FIVE.mean(1, keepdim=True)


@pytest.fixture(params=["NaturalGradientICA", "FastICA", "AdaptiveICA", "LMICA"])
def make(request):
    return getattr(torchml, request.param)


@pytest.mark.parametrize(
    "x",
    [
        torch.cat([0.1 * ONES, X], dim=1),
        torch.cat([X, 7 * ONES], dim=1),
        torch.cat([X, X[:, 1:2]], dim=1),
        REFERENCED,
        REFERENCED.double(),
        X * torch.tensor([1e-4, 1, 1e4, 1]),
        X.double() * torch.tensor([1e-8, 1, 1e4, 1]),
        (X * 1000).short(),
    ],
    ids=[
        "constant-first",
        "constant-last",
        "repeated",
        "referenced",
        "referenced-cast",
        "scales",
        "scales-double",
        "int16",
    ],
)
def test_rank_recovery_and_round_trip(make, x):
    model = fitted(make(), x)
    found = model(x)
    assert found.shape[1] == 4
    assert worst_recovery(found, SOURCES) > 0.995
    assert ((model.inverse(found) - x).abs() <= 1e-5 * x.abs().amax(0)).all()


def test_sorted_rows(make):
    assert worst_recovery(fitted(make(), X[X[:, 0].argsort()])(X), SOURCES) > 0.995


def test_float32_far_from_zero(make):
    model = fitted(make(), X + 1e6)
    assert worst_recovery(model(X + 1e6), SOURCES) > 0.995


@pytest.mark.parametrize(
    ("x", "n_components", "rank"),
    [(REFERENCED, 5, 4), (X, 9, 4), (X[:1], None, 0), (X[:1].expand(50, 4), None, 0)],
)
def test_too_low_a_rank_is_an_error_that_gives_it(make, x, n_components, rank):
    with pytest.raises(ValueError, match=f"rank {rank}"):
        fitted(make(n_components=n_components), x)


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_a_transposed_recording_is_noticed(make):
    with pytest.raises(ValueError, match="transpose"):
        fitted(make(), X.T)
    assert fitted(make(n_components=2), X.T)(X.T).shape == (4, 2)


def test_order_sign_and_scale_are_fixed(make):
    model = fitted(make(), X)
    found = model(X)
    torch.testing.assert_close(found.var(0, correction=0), torch.ones(4), atol=1e-4, rtol=0)
    assert (found.pow(3).mean(0) > 0).all() and (model.explained.diff() <= 0).all()
    assert model.explained.sum().item() == pytest.approx(1, abs=1e-5)
    assert torchml.amari_distance(model.unmixing, MIXING) < 0.03


def test_removing_components(make):
    model = fitted(make(n_components=3), X)
    cleaned = model.remove(X, [0, 2])
    torch.testing.assert_close(model(cleaned), model(X) * torch.tensor([0, 1, 0]), atol=1e-4, rtol=0)
    torch.testing.assert_close(model.remove(X, []), X)
    with pytest.raises(ValueError, match="no component 3"):
        model.remove(X, [3])


def test_one_feature(make):
    assert fitted(make(), X[:, 0])(X[:, :1]).std().item() == pytest.approx(1, abs=1e-3)
