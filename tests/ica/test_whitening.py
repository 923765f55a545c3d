import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

import torchml
from tests.harness import NumericContract
from tests.ica.signals import fitted, mixture


class TestWhitening(NumericContract):
    method = "forward"
    test_a_saved_model_answers_alike_in_a_fresh_process = None  # test_saved.py starts one process for all the ICAs

    def make(self):
        return torchml.Whitening()

    def inputs(self):
        return mixture()[0]


@pytest.mark.parametrize("shape", [(200, 6), (20, 50), (400, 131)])
def test_pca_agrees_with_scikit_learn(shape):
    x = np.random.default_rng(0).normal(size=shape) * np.linspace(1, 5, shape[1]) + 3
    model, peer = torchml.fit(torchml.Whitening(4), x), PCA(4, whiten=True, svd_solver="full").fit(x)
    expected = peer.transform(x) * np.sqrt(len(x) / (len(x) - 1))
    np.testing.assert_allclose(model(torch.tensor(x)), expected, atol=1e-8)
    np.testing.assert_allclose(model.explained, peer.explained_variance_ratio_)
    np.testing.assert_allclose(model.axes.abs(), abs(peer.components_), atol=1e-8)


def test_zca_is_the_inverse_root_of_the_covariance():
    x = mixture(dtype=torch.float64)[0]
    values, vectors = torch.linalg.eigh(x.T.cov(correction=0))
    matrix = torchml.fit(torchml.Whitening(method="zca"), x).matrix
    torch.testing.assert_close(matrix.data, vectors / values.sqrt() @ vectors.T)


@given(st.integers(0, 999), st.integers(1, 5), st.integers(0, 3), st.booleans(), st.sampled_from(["pca", "zca"]))
def test_rank_whiteness_and_round_trip_at_any_scale(seed, rank, extra, center, method):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, rank)) @ np.linalg.qr(rng.normal(size=(rank + extra, rank)))[0].T
    x = torch.tensor(x * 10.0 ** rng.integers(-4, 5, rank + extra))
    model = torchml.fit(torchml.Whitening(method=method, center=center), x)
    z = model(x)
    assert model.rank == rank
    torch.testing.assert_close(torch.linalg.eigvalsh(z.T @ z / len(z))[-rank:], torch.ones(rank).double())
    assert ((model.inverse(z) - x).abs() / x.std(0)).max() < 1e-6


def test_weights_count_as_repeats():
    x, repeats = mixture(n_rows=60, dtype=torch.float64)[0], torch.arange(60) % 3
    weighted = torchml.fit(torchml.Whitening(), x, weights=repeats)
    torch.testing.assert_close(weighted(x), torchml.fit(torchml.Whitening(), x.repeat_interleave(repeats, 0))(x))


def test_a_covariance_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        torchml.Whitening()._solve(torchml.data.Data.of(torch.zeros(1).expand(10**6, 10**6)))


def test_high_pass_removes_drift_and_keeps_phase():
    time = torch.arange(4000.0) / 100
    fast = torch.sin(2 * torch.pi * 3 * time)[:, None]
    x = fast + 5 * torch.sin(2 * torch.pi * 0.2 * time)[:, None] + 1000
    high_pass = torchml.HighPass(1, rate=100)
    assert (high_pass(x) - fast)[200:-200].abs().max() < 0.02
    data = torchml.data.Data.of([x, x[:50]]).map(high_pass, high_pass.context)
    pieces = torch.cat([data[start : start + 333] for start in range(0, 4050, 333)])
    torch.testing.assert_close(pieces, torch.cat([high_pass(x), high_pass(x[:50])]), atol=1e-4, rtol=0)


def referenced(n_channels=16):
    """Microvolts, referenced to their average."""
    x = 10 * mixture("l" * n_channels, dtype=torch.float64)[0]
    x = x + 2 * x[:, :1]  # as on a scalp, the channels have much in common
    return x - x.mean(1, keepdim=True)


@pytest.mark.parametrize(
    "rounded",
    [
        lambda x: x.round(decimals=1),
        lambda x: x.round(decimals=1).float(),
        lambda x: x.round().short(),
        lambda x: (10 * x).short(),
        lambda x: (x / 0.0298).round() * 0.0298e-6,
    ],
    ids=["decimal", "float32", "int16", "truncated", "converter"],
)
@pytest.mark.parametrize("n_channels", [5, 16])
def test_rounding_is_not_a_direction(rounded, n_channels):
    x = referenced(n_channels)
    assert fitted(torchml.Whitening(), rounded(x)).rank == n_channels - 1
    assert fitted(torchml.Whitening(), rounded(x + x.flip(0)[:, :1] / 5)).rank == n_channels


def test_a_filter_does_not_hide_the_rounding_of_an_average_reference():
    assert fitted(torchml.Whitening(), torchml.HighPass(1, rate=128)(referenced().round(decimals=1))).rank == 15


def test_counts_flags_and_weak_sources_are_not_rounding():
    rng = np.random.default_rng(0)
    assert fitted(torchml.Whitening(), rng.poisson([0.02, 0.1, 1, 50], (3000, 4))).rank == 4
    x = rng.laplace(size=(3000, 16)) * np.logspace(0, -5, 16) @ rng.normal(size=(16, 16))
    assert fitted(torchml.Whitening(), x).rank == 16
